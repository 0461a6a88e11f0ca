package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/pipeline"
)

// commonFlags are those that several commands define, each with help of its own.
type commonFlags struct {
	Offline bool
	Strict  bool
}

func stackFileArgs(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a stack file, or a project's directory")
	}
	return nil
}

// addPlanningFlags adds the flags of the commands that plan stack files.
func (a *app) addPlanningFlags(command *cobra.Command, stacks *pipeline.Stacks) {
	stacks.Note = a.stderr.Note
	flags := command.Flags()
	flags.BoolVar(&a.options.Offline, "offline", false,
		"use only the lock, the built-in catalogue and the state directory")
	flags.BoolVar(&stacks.Locked, "locked", false, "fail if the lock does not match the stack, instead of updating it")
	flags.BoolVar(&stacks.Strict, "strict", false, "fail on warnings")
	addVarFlag(command, &stacks.Variables)
}

func addVarFlag(command *cobra.Command, variables *[]string) {
	command.Flags().StringArrayVar(variables, "var", nil,
		"set a variable of the stack file, as `NAME=VALUE` (repeatable)")
}

func addCellFlag(command *cobra.Command, globs *[]string) {
	command.Flags().StringArrayVar(globs, "cell", nil,
		"select only the cells whose names match this `glob` (repeatable)")
}

// builderFlags name the BuildKit daemons to use in place of the built-in engine.
type builderFlags struct {
	addresses []string
	tlsDir    string
}

func (f *builderFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.addresses, "builder", nil,
		"use the buildkitd at this `address` instead of the built-in engine (repeatable; default $BUILDKIT_HOST)")
	flags.StringVar(&f.tlsDir, "builder-tls", "", "connect to tcp builders with the certificates in this `directory`")
}

// remotes returns the distinct builders that the flags or $BUILDKIT_HOST name.
// The variable counts only for a command that has --builder, and --builder "" overrides it.
func (f *builderFlags) remotes(command *cobra.Command) []engine.Remote {
	addresses := f.addresses
	if addresses == nil && command.Flags().Lookup("builder") != nil {
		addresses = []string{os.Getenv("BUILDKIT_HOST")}
	}

	var remotes []engine.Remote
	for _, address := range addresses {
		remote := engine.Remote{Address: address, TLSDir: f.tlsDir}
		if address != "" && !slices.Contains(remotes, remote) {
			remotes = append(remotes, remote)
		}
	}
	return remotes
}
