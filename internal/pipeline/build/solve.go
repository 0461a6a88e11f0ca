package build

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
)

// shareLayers lets a builder on this machine use the layers' blobs without copying them.
func (f *Factory) shareLayers(client *engine.Builder, layers layersByName) {
	for _, finished := range layers {
		for _, l := range finished.Layers {
			client.ShareBlob(l.Blob.Digest, f.workspace.Blobs.Path(l.Blob.Digest))
		}
	}
}

// errOutputChanged means that the builder's copy of a step's output is not the one that a build had taken for it.
var errOutputChanged = errors.New(
	"the builder keeps running a step again, which writes other files each time; " +
		"build again when no other build uses it, or give its cache more space")

// maxPasses limits how often a build starts over after errOutputChanged.
const maxPasses = 3

// runAllSteps gives a build the output of each step.
func (j *job) runAllSteps(ctx context.Context, b *buildState, log io.Writer) error {
	err := errOutputChanged
	for pass := 0; pass < maxPasses && errors.Is(err, errOutputChanged); pass++ {
		// By now the cache has the builder's copy, so the results that were based on another are no longer valid.
		b.forgetResults(j.scratchDir())
		err = j.narrow(ctx, b, log)
		if err == nil {
			err = j.runSteps(ctx, b, log)
		}
	}
	if err != nil {
		return err
	}

	if err := j.restoreOutputs(ctx, b); err != nil {
		return err
	}
	return j.repeatCachedFailures(ctx, b, log)
}

// narrow sets a build's final recipe. It first runs the steps that install packages, if there are any, because only
// their files show whether they are inert, and whether they collide with another layer or point to it.
func (j *job) narrow(ctx context.Context, b *buildState, log io.Writer) error {
	if b.wholeRecipe.NarrowsByOutputs() {
		if err := b.setRecipe(b.wholeRecipe.BeforeNarrowing()); err != nil {
			return err
		}
		if err := j.runSteps(ctx, b, log); err != nil {
			return err
		}
	}
	j.recipe = b.narrowedRecipe()
	return b.setRecipe(j.recipe)
}

// runSteps takes the results of a build's steps from the cache, and runs the steps that have none.
func (j *job) runSteps(ctx context.Context, b *buildState, log io.Writer) error {
	j.findResults(b)
	if !slices.ContainsFunc(b.recipe.Steps, b.lacksResultOf) {
		return nil
	}

	client, err := j.connect(ctx)
	if err != nil {
		return err
	}
	b.hostLoopback = client.HostNetwork
	if b.hostLoopback {
		b.recipe = b.recipe.OnHostLoopback()
	}

	// The steps will run on the builder's own copy of the outputs that they read. The builder may have made that
	// since the known one, and with other bytes, so it is fetched and compared.
	known := map[recipe.Name]digest.Digest{}
	for _, step := range b.recipe.StepsReadBy(b.lacksResultOf) {
		if b.results.has(step.Name) && !step.IsPredictable() && !step.IsTest {
			known[step.Name] = b.results[step.Name].Output.diffID()
			delete(b.results, step.Name)
		}
	}

	missing := b.recipe.WithoutResultsOf(b.results.has)
	if err := j.solve(ctx, missing, b.layers, j.cachesToRead(), log, b.outputs); err != nil {
		return err
	}
	if err := j.finishLayerOutputs(ctx, b); err != nil {
		return err
	}
	for name, diffID := range known {
		if b.results[name].Output.diffID() != diffID {
			return errOutputChanged
		}
	}
	return nil
}

// cachesToRead returns the cell's shared caches, without those to write.
func (j *job) cachesToRead() buildkit.Caches {
	caches := j.options.Caches.For(j.spec.Name())
	caches.To = nil
	return caches
}

// writeCaches exports the results of a recipe that has run to the cell's shared caches. That waits until the tests
// are known to have passed, because the result of a failed one has what it printed, with no secret masked.
func (j *job) writeCaches(ctx context.Context, r recipe.Recipe, layers layersByName) error {
	caches := j.options.Caches.For(j.spec.Name())
	if len(caches.To) == 0 {
		return nil
	}
	j.progress.Step(j.spec.Name(), "write the shared cache", -1)
	settings := buildkit.Job{Log: io.Discard, Caches: caches, Ran: j.work.record, OnlyWritesCaches: true}
	return j.solveOn(ctx, j.builder, j.spec.Name(), r, layers, settings, nil)
}

// solve runs a recipe on the job's builder.
func (j *job) solve(
	ctx context.Context, r recipe.Recipe, layers layersByName, caches buildkit.Caches, log io.Writer,
	outputs *layer.Tree,
) error {
	client, err := j.connect(ctx)
	if err != nil {
		return err
	}
	j.shareLayers(client, layers)
	// A job may solve several times, and runs each step only once.
	r = r.IgnoringCache(func(step recipe.Name) bool { return j.options.NoCache && !j.work.hasRun(step) })

	cell := j.spec.Name()
	j.progress.Step(cell, "load layers", -1)
	settings := buildkit.Job{Log: log, Caches: caches, Ran: j.work.record}
	return j.solveOn(ctx, j.builder, cell, r, layers, settings, outputs)
}

// solveOn runs a recipe. The caller sets the Log, Caches and Ran of settings.
func (f *Factory) solveOn(
	ctx context.Context, builder *pool.Builder, cell string, r recipe.Recipe, layers layersByName,
	settings buildkit.Job, outputs *layer.Tree,
) error {
	settings, err := f.completeJob(ctx, cell, r, layers, settings)
	if err != nil {
		return err
	}
	return builder.Solve(ctx, settings, outputs)
}

// completeJob converts a recipe to LLB, and returns settings with all that it takes to run that.
func (f *Factory) completeJob(
	ctx context.Context, cell string, r recipe.Recipe, layers layersByName, settings buildkit.Job,
) (buildkit.Job, error) {
	manifests := map[recipe.Name]digest.Digest{}
	for name, finished := range layers {
		manifests[name] = finished.Source.Digest
	}
	graph, err := buildkit.Graph(ctx, r, manifests)
	if err != nil {
		return buildkit.Job{}, err
	}

	settings.Steps = r.Steps
	settings.Platform = r.Platform.Name()
	settings.Graph = graph
	settings.LayersDir = f.workspace.Home.Layers()
	settings.Progress = func(step string, percent int) { f.progress.Step(cell, step, percent) }
	return settings, nil
}

// outputDir returns the directory that holds a step's files in the outputs of a solve.
func outputDir(step recipe.Name) string {
	return "/" + string(step)
}
