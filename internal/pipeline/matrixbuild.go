package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/resources"
	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/pipeline/publish"
	"stackbuild/internal/pipeline/secrets"
	"stackbuild/internal/pipeline/shard"
	"stackbuild/internal/rules"
)

// errFailFast is the cause with which --fail-fast cancels the other cells.
var errFailFast = errors.New("another cell failed")

// A matrixBuild takes planned cells through the stages that each has for itself.
type matrixBuild struct {
	*session
	request   BuildRequest
	factory   *build.Factory
	publisher *publish.Publisher
}

func newMatrixBuild(s *session, request BuildRequest, publisher *publish.Publisher) *matrixBuild {
	options := build.Options{NoCache: request.NoCache, Strict: request.Stacks.Strict, Caches: request.Caches}
	return &matrixBuild{
		session:   s,
		request:   request,
		factory:   build.NewFactory(s.workspace, options, s.env.Progress),
		publisher: publisher,
	}
}

// run builds and publishes the accepted cells, several at once, and returns a result for every cell.
func (m *matrixBuild) run(ctx context.Context, cells []Cell) []Result {
	results := make([]Result, len(cells))
	for i, cell := range cells {
		results[i] = Result{Cell: cell, Status: Skipped}
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	jobs := cmp.Or(m.request.Jobs, len(m.env.Builders), resources.Allowed().Cells())
	queues := shard.Partition(cells, m.builders.Size())
	// Builders are told apart only if that can matter, because a cached cell needs no connection to any.
	hasOtherPlatform := slices.ContainsFunc(cells, func(cell Cell) bool { return cell.Declared.Platform != "" })
	m.builders.Run(queues, min(jobs, len(cells)), func(i int, scheduled *pool.Builder) bool {
		for {
			builder := scheduled
			if hasOtherPlatform {
				builder = m.builders.NativeFor(ctx, cells[i].Declared.Platform.Get(), scheduled)
			}
			var builderDied bool
			results[i], builderDied = m.runCell(ctx, cancel, builder, cells[i])
			// The pool knows only of the builder that it scheduled. Any other that died is now marked as lost.
			if !builderDied || builder == scheduled {
				return builderDied
			}
		}
	})
	return results
}

// runCell builds one cell, and decides what its failure means for the others. It calls cancelAll for --fail-fast.
func (m *matrixBuild) runCell(
	ctx context.Context, cancelAll context.CancelCauseFunc, builder *pool.Builder, cell Cell,
) (result Result, builderDied bool) {
	if ctx.Err() != nil || m.checkStrict(cell) != nil {
		return Result{Cell: cell, Status: Skipped}, false
	}
	defer m.env.Progress.Idle(cell.Declared.Name)

	result = m.buildWithTimeout(ctx, builder, cell)
	if result.Err == nil {
		return result, false
	}

	builderDied = pool.IsDown(result.Err)
	if builderDied {
		builder.MarkLost()
	}
	switch {
	case errors.Is(context.Cause(ctx), errFailFast):
		result.Status = Skipped
		result.Err = nil
	case builderDied && m.builders.AnyLeft():
		// The pool will try the cell again on another builder, so this is the only place that shows the error.
		m.env.Progress.Step(cell.Declared.Name, result.Err.Error(), -1)
	case m.request.FailFast:
		cancelAll(errFailFast)
	}
	return result, builderDied
}

// buildWithTimeout builds a cell within --timeout, and returns its result with the status and duration set.
func (m *matrixBuild) buildWithTimeout(ctx context.Context, builder *pool.Builder, cell Cell) Result {
	start := time.Now()
	cellCtx := ctx
	if m.request.Timeout > 0 {
		var cancel context.CancelFunc
		cellCtx, cancel = context.WithTimeout(ctx, m.request.Timeout)
		defer cancel()
	}

	result, err := m.buildWithRetry(cellCtx, builder, cell)
	err = secrets.MaskError(cell.Declared, err)
	if err != nil && errors.Is(cellCtx.Err(), context.DeadlineExceeded) {
		err = m.timeoutError(ctx, builder, result)
	}

	result.Duration = time.Since(start)
	switch {
	case err != nil:
		return result.failedWith(m.request.withDebugCommand(cell, result.Builder, err))
	case result.missedCache:
		result.Status = Built
	default:
		result.Status = Cached
	}
	return result
}

// timeoutError returns the error of a cell that ran out of time. It blames a remote builder that has stopped
// answering, which would otherwise use up the time of one cell after another.
func (m *matrixBuild) timeoutError(ctx context.Context, builder *pool.Builder, result Result) error {
	if result.missedCache && builder.IsRemote() {
		if err := builder.Check(ctx); err != nil {
			return err
		}
	}
	return errkind.Rejected("it did not finish in the %s that --timeout allows", m.request.Timeout)
}

// buildWithRetry builds a cell, and does so once more if the failure may have come from a corrupt stored layer.
func (m *matrixBuild) buildWithRetry(ctx context.Context, builder *pool.Builder, cell Cell) (Result, error) {
	droppedBefore := m.workspace.DroppedBlobs()
	result, err := m.buildAndPublish(ctx, builder, cell)
	if err == nil || errkind.ExitStatus(err) == errkind.ExitRejected {
		return result, err
	}

	// The totals are compared because another cell may already have dropped the blob that this one failed on.
	if m.workspace.DropCorruptBlobs(ctx) == droppedBefore {
		return result, err
	}
	m.env.Progress.Step(cell.Declared.Name, "a layer in the state directory was corrupt: start again", -1)
	return m.buildAndPublish(ctx, builder, cell)
}

// buildAndPublish lists the stages of one cell. If one fails, the result holds what the earlier stages found.
func (m *matrixBuild) buildAndPublish(ctx context.Context, builder *pool.Builder, cell Cell) (Result, error) {
	result := Result{Cell: cell}
	spec, err := build.SpecOf(cell)
	if err != nil {
		return result, err
	}
	result.InputHash = spec.InputHash

	artifact, err := m.findImage(ctx, spec)
	if err != nil {
		return result, err
	}
	if artifact == nil {
		m.noteCompiles(cell)
		attempt, err := m.factory.Make(ctx, builder, spec)
		result = result.withAttempt(attempt)
		if err != nil {
			return result, err
		}
		artifact = &attempt.Artifact
	} else {
		result.Findings = build.Supersede(cell.Findings, artifact.Findings)
		result.Tests = artifact.Tests
	}

	if err := m.factory.RecordLastBuild(spec, *artifact); err != nil {
		return result, err
	}
	if err := m.checkStrict(result.Cell); err != nil {
		return result, err
	}
	result.Manifest = build.ManifestOf(artifact.Image)

	if result.missedCache && len(m.request.Publish.Targets) > 0 {
		m.env.Progress.Step(spec.Name(), "publish", -1)
	}
	start := time.Now()
	result.Publication, err = m.publisher.Publish(ctx, cell, artifact.Image)
	result.Phases = append(result.Phases, build.Phase{Name: "publish", Duration: time.Since(start)})
	return result, err
}

// noteCompiles says which extensions are compiled and which take long. A build prints no other notes of the plan.
func (m *matrixBuild) noteCompiles(cell Cell) {
	for _, finding := range cell.Findings {
		if finding.Rule != rules.PrebuiltWheel.ID && finding.Rule != rules.LongCompile.ID || m.env.Note == nil {
			continue
		}
		note := cell.Declared.Name + ": " + finding.Message
		if finding.Fix != "" {
			note += "\n  fix: " + finding.Fix
		}
		m.env.Note(note)
	}
}

// findImage returns a cell's image from the state directory or from a target registry, or nil if it must be made.
func (m *matrixBuild) findImage(ctx context.Context, spec build.Spec) (*build.Artifact, error) {
	if m.request.NoCache {
		return nil, nil
	}

	artifact := m.factory.FindCached(spec)
	if artifact == nil {
		published, err := m.publisher.Find(ctx, spec.InputHash, spec.Matches)
		if err != nil || published == nil {
			return nil, err
		}
		manifest := build.ManifestOf(published)
		artifact = &build.Artifact{Image: published, Findings: manifest.Warnings, Tests: build.ResultsOf(manifest)}
	}

	if m.request.Stacks.Strict && build.UsedHostLoopback(artifact.Findings) {
		// That warning is about the machine that made the image, and this machine may do better.
		return nil, nil
	}
	return artifact, nil
}

func (m *matrixBuild) checkStrict(cell Cell) error {
	return build.CheckStrict(m.request.Stacks.Strict, cell.Declared.Name, cell.Findings)
}
