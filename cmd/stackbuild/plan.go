package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/pipeline/shard"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

type planFlags struct {
	stacks pipeline.Stacks
	long   bool
	llb    bool
	format string
	shards int
}

// planCommand defines `stackbuild plan`.
func (a *app) planCommand() *cobra.Command {
	var flags planFlags
	command := &cobra.Command{
		Use:   "plan FILE|DIRECTORY...",
		Short: "Show the versions that each cell would use, and whether they fit together",
		Long: `Show the versions that each cell would use, why they were chosen, and whether they fit together.

It builds no image and writes no lock. It asks the package indexes only what the lock does not say.
A directory stands for its stackbuild.hcl, which is first written, as "stackbuild init" would, if there is none.
The exit status is 1 if every cell of a stack is refused.`,
		Example: `  stackbuild plan stacks/mxnet2-cpu.hcl
  stackbuild plan stacks/nightly.hcl --format github --shards 8`,
		Args: stackFileArgs,
		RunE: func(command *cobra.Command, paths []string) error {
			flags.stacks.Paths = paths
			return a.plan(command, flags)
		},
	}

	a.addPlanningFlags(command, &flags.stacks)
	addCellFlag(command, &flags.stacks.CellGlobs)
	set := command.Flags()
	set.BoolVar(&flags.long, "long", false, "print every cell in full, instead of a table")
	set.BoolVar(&flags.llb, "llb", false, "print each cell's BuildKit graph (LLB) as JSON, one operation to a line")
	set.StringVar(&flags.format, "format", "", "print a job matrix for this CI `service`: github or gitlab")
	set.IntVar(&flags.shards, "shards", 0,
		"with --format, make at most `N` jobs (default: one for each distinct compile of Horovod)")
	return command
}

// plan plans the cells, and prints them in the form that the flags ask for.
func (a *app) plan(command *cobra.Command, flags planFlags) error {
	if err := flags.checkJobMatrix(command.Flags().Changed); err != nil {
		return err
	}

	request := pipeline.PlanRequest{Stacks: flags.stacks, WithRecipes: flags.llb}
	result, err := callPipeline(a, command, pipeline.Plan, request)
	if err != nil {
		return err
	}

	switch {
	case flags.format != "":
		err = a.printJobMatrix(result, shard.Services[flags.format], flags.shards)
	case flags.llb:
		err = a.printLLB(command.Context(), result.Cells)
	case flags.long:
		err = show(a, schema.Planned(result.Cells), report.PrintDetails)
	default:
		err = show(a, schema.Planned(result.Cells), report.PrintPlan)
	}
	return cmp.Or(err, result.Rejection)
}

// checkJobMatrix checks --format and --shards. given reports whether a flag was on the command line.
func (f planFlags) checkJobMatrix(given func(flag string) bool) error {
	if !given("format") {
		if given("shards") {
			return errkind.Usage("--shards counts the jobs of a CI matrix; add --format github or --format gitlab")
		}
		return nil
	}

	service, known := shard.Services[f.format]
	if !known {
		return errkind.Usage("--format is github or gitlab, not %q; for JSON, use --json", f.format)
	}
	if given("json") || given("llb") || given("long") {
		return errkind.Usage("--format prints a job matrix alone, so it cannot go with --json, --llb or --long")
	}
	if given("shards") && (f.shards < 1 || f.shards > service.MaxJobs) {
		return errkind.Usage("a matrix on %s has 1 to %d jobs; give --shards in that range, not %d",
			f.format, service.MaxJobs, f.shards)
	}
	return nil
}

// printJobMatrix prints nothing on standard output for a rejected plan,
// so that a script that ignores the exit status still starts no jobs.
func (a *app) printJobMatrix(result pipeline.PlanResult, service shard.Service, shards int) error {
	if result.Rejection != nil {
		report.PrintPlan(a.stderr, schema.Planned(result.Cells))
		return result.Rejection
	}

	jobs := shard.Jobs(result.Cells, cmp.Or(shards, service.MaxJobs))
	if len(jobs) < shards {
		a.stderr.Note(fmt.Sprintf("the cells have work for only %d of the %d shards", len(jobs), shards))
	}
	return service.Write(a.stdout, jobs)
}

// printLLB prints the LLB of the accepted cells, and describes the refused ones on standard error.
func (a *app) printLLB(ctx context.Context, cells []pipeline.Cell) error {
	for _, cell := range cells {
		if cell.Build == nil {
			report.PrintDetails(a.stderr, schema.Planned([]pipeline.Cell{cell}))
			continue
		}
		if err := pipeline.WriteLLB(ctx, a.stdout, cell); err != nil {
			return err
		}
	}
	return nil
}
