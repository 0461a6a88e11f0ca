package build

import (
	"context"

	"stackbuild/internal/audit/targets"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
)

// makeSuppliedLayer makes the layer for a user-supplied base, toolchain, CUDA toolkit or pinned image.
func (j *job) makeSuppliedLayer(ctx context.Context, spec recipe.Layer) (finishedLayer, error) {
	source := workspace.SourceOf(j.spec.Cell.Declared, spec.Supplied.Input)
	if source.Input == lock.ToolkitInput {
		source.Archives = j.spec.Cell.Inputs[lock.ToolkitInput].All()
		return j.makeToolkitLayer(ctx, spec, source)
	}

	opened, _, err := j.workspace.OpenSource(ctx, source, spec.Supplied.Digest, nil)
	if err != nil {
		return finishedLayer{}, err
	}
	finished := finishedLayer{
		Layers: opened.Layers(string(spec.Name)),
		Source: opened.Descriptor,
		User:   opened.Config.Config.User,
	}
	if source.Input == lock.ToolchainInput {
		// A toolchain is not part of the image, so the audit does not need its files.
		return finished, nil
	}

	finished.Files, err = targets.ReadLayers(ctx, opened, j.scratchDir())
	return finished, err
}

// makeToolkitLayer takes the CUDA toolkit out of its source, and puts it where the recipe expects it.
func (f *Factory) makeToolkitLayer(
	ctx context.Context, spec recipe.Layer, source workspace.Source,
) (finishedLayer, error) {
	files := layer.NewTree(f.scratchDir())
	defer files.Close()
	if _, _, err := f.workspace.OpenSource(ctx, source, spec.Supplied.Digest, files); err != nil {
		return finishedLayer{}, err
	}

	toolkit, err := source.Toolkit(files)
	if err != nil {
		return finishedLayer{}, err
	}
	toolkit.MoveUnder(recipe.CUDAPrefix)
	return f.finishSourceLayer(ctx, spec.Name, toolkit)
}
