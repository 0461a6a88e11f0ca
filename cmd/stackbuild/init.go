package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/pipeline/scaffold"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

// initCommand defines `stackbuild init`.
func (a *app) initCommand() *cobra.Command {
	var request scaffold.Request
	var example string
	command := &cobra.Command{
		Use:   "init [TARGET]",
		Short: "Write a stack file from a project, an environment, an image, a wheel or an example",
		Long: `Write a stack file from a project, an environment, an image, a framework's wheel or a shipped example.

From a project's directory, it writes a stackbuild.hcl that refers to the project's own files. It does the same
for one such file: pip requirements, pyproject.toml, uv.lock, pylock.toml or a conda environment.yml. It runs
none of the project's code, and needs no network.

From an environment or an image, it keeps the framework, the Python, the MPI and the packages that were
installed on purpose. Comments in the file say what it had to change. With no TARGET, it uses the active
virtualenv or conda environment. It never replaces a file.

With --example, it writes a shipped stack with its lock, or a site file for a common kind of cluster. The sites
are drawn from public documentation, and were not run on those clusters.`,
		Example: `  stackbuild init --example mxnet2-cpu
  stackbuild init --example aws-efa
  stackbuild init .
  stackbuild init requirements/gpu.txt -o gpu.hcl
  stackbuild init ~/envs/train
  stackbuild init dist/mxnet-2.0.0b1-py3-none-linux_x86_64.whl`,
		Args: initArgs,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("example") {
				return a.initFromExample(example, request.Output)
			}
			request.Target = targetOf(args)
			return a.initFromTarget(command.Context(), request)
		},
	}

	addEnvFlag(command, &request.JobEnv)
	set := command.Flags()
	set.StringVar(&request.Name, "name", "",
		"give the stack this `name` (default: that of the project or the framework)")
	set.StringVarP(&request.Output, "output", "o", "",
		"write this `file`, or - for standard output (default: stackbuild.hcl in a project, otherwise NAME.hcl)")
	set.StringVar(&example, "example", "",
		"write the example of this `name`: one of "+scaffold.DescribeExamples())
	completeExample := cobra.FixedCompletions(scaffold.Examples(), cobra.ShellCompDirectiveNoFileComp)
	_ = command.RegisterFlagCompletionFunc("example", completeExample) // It fails only if there is no such flag.
	return command
}

func initArgs(command *cobra.Command, args []string) error {
	given := command.Flags().Changed
	if !given("example") {
		if len(args) > 1 || targetOf(args) == "" {
			return errors.New("name one project, file of dependencies, environment, image or wheel")
		}
		return nil
	}
	if len(args) > 0 || given("name") || given("env") {
		return errors.New("an example is written as it is, so --example takes no target, --name or --env")
	}
	return nil
}

func (a *app) initFromExample(name, output string) error {
	result, err := scaffold.WriteExample(name, output)
	if err != nil {
		return err
	}
	return a.showNewStack(result)
}

func (a *app) initFromTarget(ctx context.Context, request scaffold.Request) error {
	request.Access = a.access
	request.Scratch = a.home.scratchDir
	request.OnAudit = a.showAuditProgress
	result, err := scaffold.Write(ctx, request)
	if err != nil {
		return err
	}
	return a.showNewStack(result)
}

// showNewStack prints the remarks on standard error, so that with "-o -" standard output is only the stack.
func (a *app) showNewStack(result scaffold.Result) error {
	for _, remark := range result.Remarks {
		text := remark.Message
		if remark.Location != "" {
			text = remark.Location + ": " + text
		}
		if remark.Severity != abi.Note && remark.Fix != "" {
			text += "; " + remark.Fix
		}
		a.stderr.Note(text)
		result.Notes = append(result.Notes, text)
	}

	draft := schema.Init{
		Schema:   schema.Version,
		Path:     result.Path,
		Stack:    result.Text,
		IsSite:   result.IsSite,
		Notes:    result.Notes,
		Findings: result.Errors,
	}
	if err := show(a, draft, report.PrintInit); err != nil {
		return err
	}
	if len(result.Errors) > 0 {
		return errkind.Rejected("the stack cannot be built as it stands; `stackbuild plan` says why")
	}
	return nil
}
