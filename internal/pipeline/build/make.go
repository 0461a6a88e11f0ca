package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/pipeline/secrets"
	"stackbuild/internal/recipe"
)

// rebuildSalt goes into the cache keys of a rebuild. Ignoring a cache still writes to it, so without
// a salt, a rebuild that went wrong would become the input of the next ordinary build.
const rebuildSalt = "verify"

// An Attempt describes one try at making an image. If it failed, the Image is nil and the rest says how far it got.
type Attempt struct {
	Artifact
	// Builder is the address of the builder, without any password. It is "" for the built-in engine.
	Builder string
	// Log is the path of the file that has the steps' output, if the attempt got as far as running them.
	Log    string
	Phases []Phase
	Work   []Work
}

// Make makes a cell's image and adds it to the cache. The Attempt is valid even if there is an error.
func (f *Factory) Make(ctx context.Context, builder *pool.Builder, spec Spec) (Attempt, error) {
	j := f.newJob(builder, spec)
	record, attempt, err := j.run(ctx)
	attempt.Phases = j.phases.finish()
	attempt.Work = f.explainWork(spec, j.recipe, j.work, err == nil)
	if err != nil {
		return attempt, err
	}

	record.Summary = summaryOf(j.recipe)
	attempt.summary = record.Summary
	if err := f.cacheImage(spec, record); err != nil {
		return attempt, err
	}
	attempt.Image, err = f.loadImage(record)
	return attempt, err
}

// Rebuild makes a cell's image in order to verify another copy of it. It shares no cached layer or step with Make,
// and does not cache the image, so that no later build publishes it.
//
// hostLoopback says whether the other copy was tested on the host's network. The new image's manifest records that
// in place of what this machine does, so that the two can match.
func (f *Factory) Rebuild(ctx context.Context, builder *pool.Builder, spec Spec, hostLoopback bool) (Attempt, error) {
	j := f.newJob(builder, spec)
	j.salt = rebuildSalt
	j.recordedHostLoopback = &hostLoopback
	record, attempt, err := j.run(ctx)
	if err != nil {
		return attempt, err
	}

	attempt.Image, err = f.workspace.Blobs.Load(record.Manifest)
	return attempt, err
}

// A job makes one image on one builder.
type job struct {
	*Factory
	builder *pool.Builder
	spec    Spec
	// salt, if set, gives the layers and steps cache keys of their own.
	salt string
	// recordedHostLoopback, if set, overrides whether the manifest says that the tests used the host's network.
	recordedHostLoopback *bool

	// recipe is the spec's, as far as the job has adapted it to the packages' files.
	recipe recipe.Recipe
	// lacksNamespaces is set once the builder has said that its tests use the host's network.
	lacksNamespaces atomic.Bool
	announceBuilder sync.Once

	phases *phaseTimer
	work   *workTimer
}

func (f *Factory) newJob(builder *pool.Builder, spec Spec) *job {
	return &job{Factory: f, builder: builder, spec: spec, recipe: spec.Recipe, phases: &phaseTimer{}, work: &workTimer{}}
}

// run goes through the phases, and leaves the image in the state directory.
func (j *job) run(ctx context.Context) (imageRecord, Attempt, error) {
	var attempt Attempt

	attempt.Builder = j.builder.Address()
	logFile, err := j.createLog()
	if err != nil {
		return imageRecord{}, attempt, err
	}
	defer logFile.Close()
	log := secrets.MaskLog(j.spec.Cell.Declared, logFile)

	j.begin("fetch and unpack packages")
	b, err := j.prepare(ctx, log)
	attempt.Findings = hostLoopbackFindings(j.lacksNamespaces.Load())
	if _, isStepFailure := errors.AsType[*buildkit.StepError](err); err == nil || isStepFailure {
		attempt.Log = logFile.Name()
	}
	if err != nil {
		return imageRecord{}, attempt, err
	}
	defer func() { b.outputs.Close() }()

	// This phase reports no progress of its own, because each step does.
	j.phases.begin("compile and test")
	err = j.runAllSteps(ctx, b, log)
	attempt.Findings = hostLoopbackFindings(j.lacksNamespaces.Load())
	if err != nil {
		return imageRecord{}, attempt, err
	}
	attempt.Tests, err = j.checkTests(ctx, b.recipe, b.outputs, strings.TrimSuffix(logFile.Name(), ".log")+"-outputs")
	if err != nil {
		return imageRecord{}, attempt, err
	}
	if err := j.writeCaches(ctx, b.recipe, b.layers); err != nil {
		return imageRecord{}, attempt, err
	}

	j.begin("audit and label")
	if err := j.storeOtherOutputs(ctx, b); err != nil {
		return imageRecord{}, attempt, err
	}
	contents, err := j.stackLayers(b)
	if err != nil {
		return imageRecord{}, attempt, err
	}
	audited, err := j.audit(ctx, b.recipe, contents, b.outputs, j.machineFindings(b.testedOnHostLoopback()))
	attempt.Findings = audited.findings
	if err != nil {
		return imageRecord{}, attempt, err
	}
	record, err := j.writeImage(ctx, b.recipe, contents, audited)
	record.Tests = attempt.Tests
	return record, attempt, err
}

// readsCache reports whether the job may take what an earlier command found out or made.
func (j *job) readsCache() bool {
	return !j.options.NoCache && j.salt == ""
}

func (j *job) begin(phase string) {
	j.phases.begin(phase)
	j.progress.Step(j.spec.Name(), phase, -1)
}

func (j *job) createLog() (*os.File, error) {
	timestamp := time.Now().UTC().Format("20060102T150405")
	return os.CreateTemp(j.workspace.Home.Logs(), fmt.Sprintf("%s-%s-*.log", j.spec.Name(), timestamp))
}

// machineFindings returns the findings about the build machine that the image's manifest records.
func (j *job) machineFindings(hostLoopback bool) []abi.Finding {
	if j.recordedHostLoopback != nil {
		hostLoopback = *j.recordedHostLoopback
	}
	return hostLoopbackFindings(hostLoopback)
}
