// Stackbuild builds tested, reproducible container images of machine learning stacks for HPC clusters.
//
// Each command has a file here, which parses its flags, makes one call into internal/ and prints the result.
// root.go lists the commands and holds what they share.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/host/sandbox"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
)

// softMemoryLimit makes the garbage collector keep the process small, because login nodes cap each user's memory.
const softMemoryLimit = 180 << 20

// helperProcesses are the entry points that stackbuild runs by starting itself again, by the name that it is given.
var helperProcesses = map[string]func() error{
	engine.ProcessName:  engine.Main,
	sandbox.ProcessName: sandbox.Main,
	sandbox.WitnessName: sandbox.WitnessMain,
}

func main() {
	if helper, isHelper := helperProcesses[os.Args[0]]; isHelper {
		if err := helper(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(errkind.ExitEnvironment)
		}
		return
	}

	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// containerd's packages log conditions that they cope with, such as a disk without fs-verity.
	logrus.SetOutput(io.Discard)
	os.Exit(execute())
}

// execute runs the command line, prints any error, and returns the exit status.
func execute() int {
	ctx, stop := interruptibleContext()
	defer stop()

	a := &app{stdout: report.NewStream(os.Stdout), stderr: report.NewStream(os.Stderr)}
	command, err := a.rootCommand().ExecuteContextC(ctx)
	defer a.releaseHome(ctx)
	if err == nil {
		return 0
	}

	if exit, ok := errors.AsType[commandExit](err); ok {
		if exit.cause != nil {
			report.PrintError(a.stderr, exit.cause)
		}
		return exit.status
	}

	if !a.parsed {
		err = errkind.Usage("%v; see `%s --help`", err, command.CommandPath())
	} else if ctx.Err() != nil {
		// Whatever failed did so because of the interrupt.
		err = ctx.Err()
	}
	report.PrintError(a.stderr, err)
	if a.wantsJSON(command) && !a.hasShownResult {
		// If this cannot be written, the error on standard error and the exit status still tell.
		_ = schema.Write(a.stdout, schema.Failed(err))
	}
	return errkind.ExitStatus(err)
}

// wantsJSON also looks at a command line that could not be parsed as far as --json.
func (a *app) wantsJSON(command *cobra.Command) bool {
	if a.json || a.parsed {
		return a.json
	}
	return command.Flags().Lookup("json") != nil && slices.Contains(os.Args, "--json")
}

// interruptibleContext returns a context that the first signal cancels. A later signal kills the process,
// which ends what cannot be interrupted, such as the wait for a pipe's writer.
func interruptibleContext() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Listening for a hang-up that is being ignored would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}

	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// Signals are caught for one second more, because timeout(1) sends its signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, stop
}

// A commandExit ends stackbuild with a given status. Nothing is printed for it, except its cause if it has one.
type commandExit struct {
	status int
	cause  error
}

func (e commandExit) Error() string { return fmt.Sprintf("exit status %d", e.status) }
