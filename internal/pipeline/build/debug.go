package build

import (
	"context"
	"errors"
	"io"
	"time"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/pipeline/secrets"
	"stackbuild/internal/recipe"
)

// A Stop is the step in which a debugged build has stopped.
type Stop struct {
	Step recipe.Step
	// Failure is nil if nothing failed. Step has then not started.
	Failure error
	// Log is the path of the file that has the steps' output.
	Log string
}

// DebugOptions say where to stop, and what to do there.
type DebugOptions struct {
	// Test names the only test block to run, or is "".
	Test string
	// Before asks for a failed step's files as they were before it ran.
	Before bool
	// Prepare returns the process to run in the step's root.
	Prepare func(Stop) (buildkit.Process, error)
}

// Debug runs a cell's steps until one fails, and then runs a process in that step's root. If none fails, the process
// runs in the root of a test. Debug returns the exit status of the process, and makes no image.
func (f *Factory) Debug(ctx context.Context, builder *pool.Builder, spec Spec, options DebugOptions) (int, error) {
	j := f.newJob(builder, spec)
	logFile, err := j.createLog()
	if err != nil {
		return 0, err
	}
	defer logFile.Close()
	log := secrets.MaskLog(spec.Cell.Declared, logFile)

	j.begin("fetch and unpack packages")
	b, err := j.prepare(ctx, log)
	if err != nil {
		return 0, err
	}
	defer func() { b.outputs.Close() }()
	client, err := j.connect(ctx)
	if err != nil {
		return 0, err
	}
	j.shareLayers(client, b.layers)

	session := debugSession{
		job: j, options: options, state: b, hostLoopback: client.HostNetwork, log: log, logPath: logFile.Name(),
	}
	return session.run(ctx)
}

type debugSession struct {
	*job
	options      DebugOptions
	state        *buildState
	hostLoopback bool
	log          io.Writer
	logPath      string
}

func (s debugSession) run(ctx context.Context) (int, error) {
	whole := s.state.wholeRecipe
	// The shell's history has the command of the step as it ran.
	stopping := whole.StoppingAtFailures()
	atFailure := func(failure *buildkit.StepError) Stop {
		step, _ := stopping.Step(failure.Step)
		return Stop{Step: step, Failure: secrets.MaskError(s.spec.Cell.Declared, failure)}
	}

	// Narrowing runs these steps too, but could not enter one that fails.
	if whole.NarrowsByOutputs() {
		status, err := s.enter(ctx, whole.BeforeNarrowing(), atFailure)
		if !errors.Is(err, buildkit.ErrNoFailure) {
			return status, err
		}
	}
	err := s.narrow(ctx, s.state, s.log)
	if errors.Is(err, errOutputChanged) {
		// The builder's copies are in the cache now.
		s.state.forgetResults(s.scratchDir())
		err = s.narrow(ctx, s.state, s.log)
	}
	if err != nil {
		return 0, err
	}

	r, last := s.state.recipe, recipe.StepToExplore
	if s.options.Test != "" {
		last = recipe.UserTestStep(s.options.Test)
		r = r.Only(last)
	}
	status, err := s.enter(ctx, r, atFailure)
	if !errors.Is(err, buildkit.ErrNoFailure) {
		return status, err
	}

	// BuildKit keeps the root of a step only if that fails. In the whole recipe, that root lacks no layer.
	step, _ := stopping.Step(last)
	return s.enter(ctx, whole.StoppedBefore(last), func(*buildkit.StepError) Stop { return Stop{Step: step} })
}

// enter runs a recipe until a step fails, and then the session's process. stopOf describes that step.
func (s debugSession) enter(ctx context.Context, r recipe.Recipe, stopOf func(*buildkit.StepError) Stop) (int, error) {
	r = r.StoppingAtFailures()
	if s.hostLoopback {
		r = r.OnHostLoopback()
	}
	settings := buildkit.Job{Log: s.log, Ran: func(recipe.Name, time.Duration) {}}
	settings, err := s.completeJob(ctx, s.spec.Name(), r, s.state.layers, settings)
	if err != nil {
		return 0, err
	}
	client, err := s.builder.ConnectFor(ctx, r.Platform)
	if err != nil {
		return 0, err
	}

	prepare := func(failure *buildkit.StepError) (buildkit.Process, error) {
		stop := stopOf(failure)
		stop.Log = s.logPath
		return s.options.Prepare(stop)
	}
	return buildkit.Enter(ctx, client.Client, settings, buildkit.Visit{Before: s.options.Before, Prepare: prepare})
}
