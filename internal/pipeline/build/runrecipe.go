package build

import (
	"context"
	"errors"

	"stackbuild/internal/buildkit/pool"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
)

// RunRecipe makes the layers of a recipe that yields no image, runs its steps, and adds what they wrote to outputs.
func (f *Factory) RunRecipe(
	ctx context.Context, builder *pool.Builder, cell string, r recipe.Recipe, outputs *layer.Tree,
) error {
	return errors.ErrUnsupported
}
