package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/report"
)

func (a *app) planCommand() *cobra.Command {
	var llb, long bool
	var format string
	var shards int
	command := &cobra.Command{
		Use:   "plan FILE...",
		Short: "Show each cell's choices, verdict and reasons",
		Args:  stackFileArgs,
		RunE: func(command *cobra.Command, paths []string) error {
			ctx := command.Context()
			service, err := chooseService(command, format, shards)
			if err != nil {
				return err
			}
			a.options.Measure = llb
			var cells []pipeline.Cell
			err = a.withPipeline(ctx, func(p *pipeline.Pipeline) (err error) {
				_, cells, err = a.planFiles(ctx, p, paths)
				return err
			})
			switch {
			case err != nil:
			case format != "":
				err = a.printJobs(service, cells, shards)
			case llb:
				err = a.printLLB(ctx, cells)
			case long:
				err = show(a, report.Planned(cells), report.Stream.Details)
			default:
				err = show(a, report.Planned(cells), report.Stream.Plan)
			}
			if err != nil {
				return err
			}
			return a.judge(cells)
		},
	}
	a.addPlanningFlags(command)
	a.addCellFlag(command)
	command.Flags().BoolVar(&long, "long", false, "print every cell in full, and not a table")
	command.Flags().BoolVar(&llb, "llb", false, "print each cell's LLB, one operation to a line")
	command.Flags().StringVar(&format, "format", "", "print a job matrix for this CI `service`: github or gitlab")
	command.Flags().IntVar(&shards, "shards", 0, "with --format, make at most `N` jobs (default: one for each compile)")
	return command
}

func (a *app) printLLB(ctx context.Context, cells []pipeline.Cell) error {
	if err := pipeline.Incomplete(cells); err != nil {
		return err
	}
	for _, cell := range cells {
		if cell.Build == nil {
			a.stderr.Details(report.Planned([]pipeline.Cell{cell}))
			continue
		}
		graph, err := buildkit.Graph(ctx, cell.Recipe().Masked(cell.Declared.Masker()), nil, false)
		if err != nil {
			return err
		}
		operations, err := buildkit.Operations(graph)
		if err != nil {
			return err
		}
		for _, operation := range operations {
			if err := json.NewEncoder(a.stdout).Encode(struct {
				Cell string
				buildkit.Operation
			}{cell.Declared.Name, operation}); err != nil {
				return err
			}
		}
	}
	return nil
}
