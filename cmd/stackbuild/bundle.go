package main

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"stackbuild/internal/pipeline"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

// bundleCommand defines `stackbuild bundle`.
func (a *app) bundleCommand() *cobra.Command {
	var request pipeline.BundleRequest
	command := &cobra.Command{
		Use:   "bundle FILE|DIRECTORY...",
		Short: "Pack every locked input, and stackbuild itself, for a machine with no network",
		Long: `Pack every locked input, and stackbuild itself, into one tar file for a machine with no network.

The bundle holds the packages, the images and the local files that the cells are built from.
It first writes or updates the lock, if need be. Build from it with "stackbuild build --bundle".
A directory stands for its stackbuild.hcl, which is first written, as "stackbuild init" would, if there is none.`,
		Example: `  stackbuild bundle stacks/mxnet2-cpu.hcl
  stackbuild build --bundle mxnet2-cpu.bundle.tar`,
		Args: stackFileArgs,
		RunE: func(command *cobra.Command, paths []string) error {
			request.Stacks.Paths = paths
			if request.Path == "" {
				request.Path = defaultBundleName(paths[0])
			}

			result, err := callPipeline(a, command, pipeline.Bundle, request)
			if err != nil {
				return err
			}
			err = show(a, schema.Bundled(result), report.PrintBundle)
			return cmp.Or(err, result.Rejection)
		},
	}

	a.addPlanningFlags(command, &request.Stacks)
	addCellFlag(command, &request.Stacks.CellGlobs)
	command.Flags().StringVarP(&request.Path, "output", "o", "", "write this `file` (default NAME.bundle.tar)")
	return command
}

// defaultBundleName names a bundle after a stack file or a directory, even one that is given as ".".
func defaultBundleName(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return strings.TrimSuffix(filepath.Base(path), ".hcl") + ".bundle.tar"
}
