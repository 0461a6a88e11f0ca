package build

import (
	"context"
	"io"
	"time"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/recipe"
)

// RunRecipe makes the layers of a recipe that yields no image, runs its steps, and adds what they wrote to outputs.
// The recipe must have no user-supplied image.
func (f *Factory) RunRecipe(
	ctx context.Context, builder *pool.Builder, cell string, r recipe.Recipe, outputs *layer.Tree,
) error {
	// The builder comes first, so that a machine that cannot build says so before any download.
	client, err := builder.Connect(ctx)
	if err != nil {
		return err
	}
	layers, err := f.newJob(builder, Spec{}).makeLayers(ctx, r)
	if err != nil {
		return err
	}
	f.shareLayers(client, layers)
	return f.solveWithoutLog(ctx, builder, cell, r, layers, outputs)
}

// ProbeCompiler runs a recipe.Probe in a toolchain image, and returns the probe's report.
func (f *Factory) ProbeCompiler(
	ctx context.Context, builder *pool.Builder, cell string, probe recipe.Recipe, toolchain *oci.Image,
) ([]byte, error) {
	outputs := layer.NewTree(f.scratchDir())
	defer outputs.Close()

	layers := layersByName{probe.Layers[0].Name: {Source: toolchain.Descriptor}}
	if err := f.solveWithoutLog(ctx, builder, cell, probe, layers, outputs); err != nil {
		return nil, err
	}
	return outputs.ReadFile(outputDir(recipe.ProbeStep) + recipe.ProbeReport)
}

// solveWithoutLog runs a recipe that is no part of an image's build, and so has no log, timings or shared caches.
func (f *Factory) solveWithoutLog(
	ctx context.Context, builder *pool.Builder, cell string, r recipe.Recipe, layers layersByName, outputs *layer.Tree,
) error {
	r = r.IgnoringCache(func(recipe.Name) bool { return f.options.NoCache })
	settings := buildkit.Job{Log: io.Discard, Ran: func(recipe.Name, time.Duration) {}}
	return f.solveOn(ctx, builder, cell, r, layers, settings, outputs)
}
