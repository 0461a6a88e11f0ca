package main

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

// bareUpdate is the value that --update has when it is given without "=".
const bareUpdate = "*"

type lockFlags struct {
	stacks pipeline.Stacks
	update []string
	asOf   string
	check  bool
	dryRun bool
}

// lockCommand defines `stackbuild lock`.
func (a *app) lockCommand() *cobra.Command {
	var flags lockFlags
	command := &cobra.Command{
		Use:   "lock FILE|DIRECTORY...",
		Short: "Pin every input of NAME.hcl in NAME.lock.json",
		Long: `Pin every input of NAME.hcl, by its version and its hash, in NAME.lock.json.

A pin that still satisfies the stack stays as it is, unless --update moves it.
With --update, standard output is a Markdown summary of what moved, for use in a pull request.`,
		Example: `  stackbuild lock stacks/mxnet2-cpu.hcl
  stackbuild lock stacks/mxnet2-cpu.hcl --update numpy
  stackbuild lock stacks/mxnet2-cpu.hcl --update 'requests==2.31.0' --dry-run
  stackbuild lock . --as-of 2023-07-31`,
		Args: stackFileArgs,
		RunE: func(command *cobra.Command, args []string) error { return a.lock(command, args, flags) },
	}

	a.addPlanningFlags(command, &flags.stacks)
	set := command.Flags()
	set.StringArrayVar(&flags.update, "update", nil,
		"move every pin to the newest version that fits, "+
			"or only as many as it takes to move this `package`, given as NAME or NAME==VERSION (repeatable)")
	set.Lookup("update").NoOptDefVal = bareUpdate
	set.StringVar(&flags.asOf, "as-of", "",
		"resolve the Python packages again, as they were at the end of this `date` (UTC), such as 2023-07-31")
	set.BoolVar(&flags.dryRun, "dry-run", false, "say what --update or --as-of would move, and write nothing")
	set.BoolVar(&flags.check, "check", false,
		"report the pinned files that have been removed, yanked or replaced, and write nothing")
	return command
}

// lock checks which of its modes the flags ask for, runs that, and prints the result.
func (a *app) lock(command *cobra.Command, args []string, flags lockFlags) error {
	request, err := flags.request(args)
	if err != nil {
		return err
	}
	if err := flags.checkCombination(request, a.options.Offline); err != nil {
		return err
	}
	if flags.check {
		return a.checkLocks(command, request.Stacks)
	}

	result, err := callPipeline(a, command, pipeline.Lock, request)
	if err != nil {
		return err
	}

	if request.IsUpdate() {
		// Standard output gets only the Markdown, so that it can be the text of a pull request.
		update := schema.Updated(result)
		report.PrintLocks(a.stderr, update.Base)
		err = show(a, update, report.PrintUpdate)
	} else {
		err = show(a, schema.Locked(result), report.PrintLocks)
	}
	return cmp.Or(err, result.Rejection)
}

// checkCombination returns an error if the flags and arguments contradict each other.
func (f lockFlags) checkCombination(request pipeline.LockRequest, isOffline bool) error {
	updateFlag := "--update"
	if f.asOf != "" {
		updateFlag = "--as-of"
	}
	switch {
	case len(request.Stacks.Paths) == 0:
		return errkind.Usage("name a stack file; see `stackbuild lock --help`")
	case request.IsUpdate() && (request.Stacks.Locked || isOffline):
		return errkind.Usage(
			"%s asks the indexes and changes the lock, so it cannot go with --locked or --offline", updateFlag)
	case f.dryRun && !request.IsUpdate():
		return errkind.Usage("--dry-run goes with --update or --as-of; to see whether a lock matches, give --locked")
	case f.check && (request.IsUpdate() || isOffline):
		return errkind.Usage(
			"--check asks the indexes and changes nothing, so it cannot go with %s or --offline", updateFlag)
	}
	return nil
}

// request sorts the arguments into stack files and packages to update. An optional value must follow its flag
// with "=", so in "--update numpy" the flag is bare and the package's name arrives as an argument.
func (f lockFlags) request(args []string) (pipeline.LockRequest, error) {
	request := pipeline.LockRequest{Stacks: f.stacks, DryRun: f.dryRun}
	for _, value := range f.update {
		if value != bareUpdate {
			request.Update = append(request.Update, value)
		}
	}

	isBare := slices.Contains(f.update, bareUpdate)
	for i, arg := range args {
		// A project often has a directory with the name of a package, so a bare name is one only if it is first.
		if isBare && !isStackFile(arg) && !namesDirectory(arg, i == 0) {
			request.Update = append(request.Update, arg)
		} else {
			request.Stacks.Paths = append(request.Stacks.Paths, arg)
		}
	}
	request.UpdateAll = (isBare || f.asOf != "") && len(request.Update) == 0

	var err error
	request.Update, request.Versions, err = splitVersions(request.Update)
	if err != nil {
		return request, err
	}
	request.AsOf, err = parseAsOf(f.asOf)
	return request, err
}

// namedVersion matches NAME==VERSION, and conda's NAME=VERSION.
var namedVersion = regexp.MustCompile(`^\s*([\w.-]+)\s*==?\s*(\d[\w.+!-]*)\s*$`)

// splitVersions returns the names in the values of --update, and the versions that some of them give.
func splitVersions(values []string) (names []string, versions map[string]string, err error) {
	for _, value := range values {
		match := namedVersion.FindStringSubmatch(value)
		if match == nil && strings.ContainsAny(value, "=<>~") {
			return nil, nil, errkind.Usage(
				"--update %q is not one version; write NAME==VERSION, or put a range in the stack", value)
		}
		if match == nil {
			names = append(names, value)
			continue
		}

		name, wanted := version.PackageName(match[1]), match[2]
		if other := versions[name]; other != "" && other != wanted {
			return nil, nil, errkind.Usage("--update gives %s both %s and %s; choose one", name, other, wanted)
		}
		if versions == nil {
			versions = map[string]string{}
		}
		names = append(names, match[1])
		versions[name] = wanted
	}
	return names, versions, nil
}

// parseAsOf returns the end of a day, or a time as it is given. It returns the zero time for "".
func parseAsOf(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day.AddDate(0, 0, 1), nil
	}
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, errkind.Usage(
			"--as-of %q is not a date; write it as 2023-07-31 or 2023-07-31T12:00:00Z", text)
	}
	return moment, nil
}

// namesDirectory reports whether an argument is written as a path or, if mayBeBare is set, is a project's name.
func namesDirectory(arg string, mayBeBare bool) bool {
	isPath := strings.HasPrefix(arg, ".") || strings.Contains(arg, "/")
	return isPath || mayBeBare && pipeline.NamesStack(arg)
}

// isStackFile reports whether an argument ends in .hcl, or names a file that exists.
func isStackFile(arg string) bool {
	if strings.HasSuffix(arg, ".hcl") {
		return true
	}
	info, err := os.Stat(arg)
	return err == nil && !info.IsDir()
}

func (a *app) checkLocks(command *cobra.Command, stacks pipeline.Stacks) error {
	result, err := callPipeline(a, command, pipeline.CheckLocks, stacks)
	if err != nil {
		return err
	}
	err = show(a, schema.PinChecks{Schema: schema.Version, Locks: result.Checks}, report.PrintPinChecks)
	return cmp.Or(err, result.Rejection)
}
