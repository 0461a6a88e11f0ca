package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/host/sandbox"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

// runCommand defines `stackbuild run`.
func (a *app) runCommand() *cobra.Command {
	var request pipeline.RunRequest
	var binds []string
	command := &cobra.Command{
		Use:   "run IMAGE|FILE|DIRECTORY [-- COMMAND...]",
		Short: "Run a command in an image, in the current directory",
		Long: `Run a command in an image, in the current directory. It needs no container runtime.

Given a stack file or a project's directory, it first builds the image if need be, and publishes it nowhere.
With no command, it runs the image's default one. The exit status is that of the command.

As under Apptainer, the command sees your home directory, /tmp and /var/tmp. It gets this shell's variables,
except those that the image sets and those that would shadow it, such as PYTHONPATH and LD_LIBRARY_PATH.`,
		Example: `  stackbuild run . -- python train.py
  stackbuild run stacks/mxnet2-cpu.hcl --bind /scratch,/datasets:/data:ro -- python train.py
  stackbuild run oci:images:mxnet2-cpu -- horovodrun -np 2 python train.py`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 || command.ArgsLenAtDash() == 0 {
				return errors.New("name an image, a stack file or a directory")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			var err error
			request.Command.Args = args[1:]
			request.Command.Binds, err = sandbox.ParseBinds(binds)
			if err != nil {
				return err
			}
			if err := setRunOperand(command, &request, args[0]); err != nil {
				return err
			}
			return a.run(command, request)
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put -- before the command if this is its flag", err)
	})

	flags := command.Flags()
	flags.StringArrayVarP(&request.Command.Env, "env", "e", nil,
		"set a variable, as `NAME=VALUE`, or pass NAME in from this shell (repeatable)")
	flags.StringArrayVarP(&binds, "bind", "B", nil,
		"mount a file or directory, as `SRC[:DST[:ro]]`, or several with commas between them (repeatable)")
	flags.BoolVar(&request.Command.Contain, "contain", false,
		"start with an empty home directory and /tmp, and pass in only the variables of the terminal and the job")
	a.addPlanningFlags(command, &request.Stacks)
	addCellFlag(command, &request.Stacks.CellGlobs)
	a.builders.addTo(command)
	return command
}

// setRunOperand puts the image or the stack file that an operand names into the request.
func setRunOperand(command *cobra.Command, request *pipeline.RunRequest, operand string) error {
	if pipeline.NeedsBuild(operand) {
		request.Stacks.Paths = []string{operand}
		return nil
	}

	for _, name := range []string{"cell", "var", "locked", "offline", "strict", "builder"} {
		if command.Flags().Changed(name) {
			return errkind.Usage("--%s is for a stack file or a project's directory, and not for an image", name)
		}
	}
	request.Image = operand
	return nil
}

// run prepares the image and runs the command in it.
func (a *app) run(command *cobra.Command, request pipeline.RunRequest) error {
	result, err := callPipeline(a, command, pipeline.PrepareRun, request)
	// Standard output belongs to the command.
	report.PrintBuild(a.stderr, schema.Built(result.Results))
	if err != nil {
		return err
	}

	// A job may run for days, so the rest of the state directory must be free to be pruned.
	job := result.Job
	if a.home.lock != nil {
		a.home.lock.NarrowToImage(job.Sandbox.RootFS)
	}
	for _, note := range job.Notes {
		a.stderr.Note(note)
	}

	status, err := sandbox.Run(job.Sandbox)
	if status != 0 {
		return commandExit{status: status, cause: err}
	}
	return err
}
