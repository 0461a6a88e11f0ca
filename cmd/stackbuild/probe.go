package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/site/probe"
)

const probeHelp = `Describe this node, or the compute nodes of a cluster, as a site block for a site file.

The command detects glibc, the CPU, the GPUs and their driver, the fabric, the container runtime, the scheduler,
the launcher, the MPI, Wi4MPI, libfabric and NCCL's network plugin. A comment explains each setting that it could
not find. Load the modules that jobs use before you run it.

A login node's hardware often differs from that of the compute nodes. With --srun or --qsub, the command runs a
short job in each Slurm partition or PBS queue, and describes those nodes instead.

If the file cannot be written, or only some of the partitions can be reached, the command prints what it found
and fails.`

const probeExamples = `  stackbuild probe
  stackbuild probe --srun a100 --srun h100 --srun-option=--account=ml -o topaz.hcl
  stackbuild probe --qsub debug --qsub-option='-A ml' --qsub-option='-l select=1:ngpus=4'`

type probeFlags struct {
	name       string
	output     string
	force      bool
	slurm, pbs probe.Jobs
}

// probeCommand defines `stackbuild probe`.
func (a *app) probeCommand() *cobra.Command {
	options := probeFlags{pbs: probe.Jobs{UsesPBS: true}}
	command := &cobra.Command{
		Use:     "probe",
		Short:   "Describe this node, or a cluster's compute nodes, as a site block",
		Long:    probeHelp,
		Example: probeExamples,
		Args:    probeArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			jobs := options.slurm
			if slices.ContainsFunc(qsubFlags, command.Flags().Changed) {
				jobs = options.pbs
			}
			return a.probe(command.Context(), options, jobs)
		},
	}

	flags := command.Flags()
	flags.StringVar(&options.name, "name", "",
		"give the site this `name` (default: Slurm's ClusterName, or the host's name without digits)")
	flags.StringVarP(&options.output, "output", "o", "-", "write the site to this `file`, or to standard output for -")
	flags.BoolVar(&options.force, "force", false, "replace the output file if it exists and differs")
	flags.StringArrayVar(&options.slurm.Partitions, "srun", nil,
		"probe a node of this Slurm `partition`, in a short job (repeatable)")
	flags.StringArrayVar(&options.slurm.Options, "srun-option", nil,
		"pass this `option` to srun, such as --account=ml (repeatable)")
	flags.DurationVar(&options.slurm.Wait, "srun-wait", 10*time.Minute,
		"give up on a job that waits in the queue for longer than this `duration`")
	flags.StringArrayVar(&options.pbs.Partitions, "qsub", nil,
		"probe a node of this PBS `queue`, in a short job (repeatable)")
	flags.StringArrayVar(&options.pbs.Options, "qsub-option", nil,
		"pass this `option` to qsub, such as '-A ml' (repeatable)")
	flags.DurationVar(&options.pbs.Wait, "qsub-wait", 10*time.Minute,
		"give up on a job that has not ended after this `duration`")
	return command
}

// The flags that submit jobs to each scheduler.
var (
	srunFlags = []string{"srun", "srun-option", "srun-wait"}
	qsubFlags = []string{"qsub", "qsub-option", "qsub-wait"}
)

func probeArgs(command *cobra.Command, args []string) error {
	given := command.Flags().Changed
	if slices.ContainsFunc(srunFlags, given) && slices.ContainsFunc(qsubFlags, given) {
		return errors.New("a cluster has one scheduler; use the --srun flags for Slurm, or the --qsub flags for PBS")
	}
	return cobra.NoArgs(command, args)
}

// probe prints a site that is incomplete or cannot be saved, since getting it may have cost a wait in the queue.
func (a *app) probe(ctx context.Context, options probeFlags, jobs probe.Jobs) error {
	jobs.Progress = a.stderr.Note
	site, err := probe.Run(ctx, options.name, jobs)
	if err != nil && len(site.Partitions) == 0 {
		return err
	}
	if err != nil || options.output == "-" {
		return errors.Join(err, a.showSite(site))
	}

	if err := site.Save(options.output, options.force); err != nil {
		return errors.Join(err, a.showSite(site))
	}
	if a.json {
		return a.showSite(site)
	}
	a.stderr.Note(fmt.Sprintf("%s describes the site %s", options.output, site.Name))
	return nil
}

func (a *app) showSite(site probe.Block) error {
	asText := func(out report.Stream, result probe.Report) { out.Text(string(result.Site.HCL())) }
	return show(a, probe.Report{Schema: schema.Version, Site: site}, asText)
}
