package recipe

import (
	"slices"
	"strings"

	"stackbuild/internal/base/quote"
)

// StoppingAtFailures returns the recipe with test steps that exit at their first failure, as other steps do.
func (r Recipe) StoppingAtFailures() Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if step.IsTest {
			r.Steps[i].Command = append(slices.Clone(step.Command), "--stop")
		}
	}
	return r
}

// Only returns a recipe that runs one step, and the steps that it reads. It does not wait for the turn of other tests.
func (r Recipe) Only(name Name) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].Intermediate = step.Name != name
		if TestOf(step.Name) != "" {
			r.Steps[i].Mounts = nil
		}
	}
	return r
}

// StoppedBefore returns a recipe in which one step fails before it does anything, so that its root can be entered.
func (r Recipe) StoppedBefore(name Name) Recipe {
	r = r.Only(name)
	i := slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == name })
	r.Steps[i].Command = []string{"/bin/sh", "-c", "exit 1"}
	return r
}

// StepToExplore names the step that has the finished image for its root.
const StepToExplore = selfTestStep

// commandLine returns the step's command as one would type it.
func (s Step) commandLine() string {
	var words []string
	for _, word := range s.Command {
		words = append(words, quote.Shell(word))
	}
	return strings.Join(words, " ")
}

// A step's script may start a build with variables of its own. If that fails, scripts/debug_record.py leaves these.
const (
	takeEnvironment = "[ ! -f /out/debug-environment ] || . /out/debug-environment"
	takeHistory     = "[ ! -f /out/debug-history ] || history -r /out/debug-history"
)

// startShell starts Bash with its first argument for a start-up file. A user's base image may have no Bash.
const startShell = takeEnvironment + `
command -v bash >/dev/null || exec sh
printf %s "$1" >/dev/shm/debugrc
exec bash --rcfile /dev/shm/debugrc`

// DebugCommand returns what to start in the step's root to run a user's command, or else a shell.
func (s Step) DebugCommand(command []string) []string {
	if len(command) == 0 {
		return s.debugShell()
	}
	// Through a shell, a command that is missing gets the usual message and exit status.
	return append([]string{"/bin/sh", "-c", takeEnvironment + "\n" + `"$@"; exit`, "sh"}, command...)
}

// debugShell returns the command of a shell for the step's root. Its history has the user's own commands, then the
// step's, and last those with which the step started the build or the test that failed.
func (s Step) debugShell() []string {
	startUp := []string{`PS1='(debug) \w \$ '`, "unset HISTFILE"}
	for _, command := range append(slices.Clone(s.UserCommands), s.commandLine()) {
		startUp = append(startUp, "history -s -- "+quote.Shell(command))
	}
	startUp = append(startUp, takeHistory)
	return []string{"/bin/sh", "-c", startShell, "sh", strings.Join(startUp, "\n") + "\n"}
}
