package build

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
)

// A buildState is what the phases of one build hand on to each other.
type buildState struct {
	// wholeRecipe differs from the spec's by all that only the packages' files can tell.
	wholeRecipe recipe.Recipe
	plain       plainWheels
	layers      layersByName

	// recipe is the part or the narrowed form of wholeRecipe that is being run. stepKeys belong to it.
	recipe   recipe.Recipe
	stepKeys map[recipe.Name]string

	// results holds those from the cache at first, and in the end that of every step that is not intermediate.
	results resultsByName
	// outputs has a directory for each step that ran, and for each cached one that is not a finished layer.
	outputs *layer.Tree
	// hostLoopback is set if the builder runs tests on the host's network. It is unset if no builder was needed.
	hostLoopback bool
}

// setRecipe sets the recipe to run.
func (b *buildState) setRecipe(r recipe.Recipe) (err error) {
	b.recipe = r
	b.stepKeys, err = stepKeys(r, b.layers)
	return err
}

// narrowedRecipe takes the inert layers away from the steps that do not need them.
func (b *buildState) narrowedRecipe() recipe.Recipe {
	var image []imageLayer
	for _, name := range b.wholeRecipe.Image {
		spec, _ := b.wholeRecipe.Layer(name)
		image = append(image, imageLayer{
			name: name, files: b.finished(name).Files, isCopy: spec.Copied != nil, isPlain: len(b.offersIn(name)) > 0,
		})
	}
	return b.wholeRecipe.Narrowed(inertLayers(image, b.wholeRecipe.Env))
}

func (b *buildState) forgetResults(scratchDir string) {
	b.results = resultsByName{}
	b.outputs.Close()
	b.outputs = layer.NewTree(scratchDir)
}

func (b *buildState) lacksResultOf(step recipe.Step) bool {
	return !step.Intermediate && !b.results.has(step.Name)
}

// finished returns a layer of the image, whether stackbuild or a step made it. It is empty if that step has not run.
func (b *buildState) finished(name recipe.Name) finishedLayer {
	if made, found := b.layers[name]; found {
		return made
	}
	return b.results[name].Output
}

// testedOnHostLoopback reports whether any test ran on the host's network, in this build or an earlier one.
func (b *buildState) testedOnHostLoopback() bool {
	for _, result := range b.results {
		if result.LoopbackHost != "" {
			return true
		}
	}
	return false
}

// prepare makes the layers, and settles the recipe. The caller closes the outputs.
func (j *job) prepare(ctx context.Context, log io.Writer) (*buildState, error) {
	plain, err := j.findPlainWheels(ctx, j.spec.Recipe)
	if err != nil {
		return nil, err
	}
	adapt := func(r recipe.Recipe) recipe.Recipe { return r.SplittingPackages(plain.has).Salted(j.salt) }

	r := adapt(j.spec.Recipe)
	j.recipe = r
	layers, err := j.makeLayers(ctx, r)
	if err != nil {
		return nil, err
	}
	if activation, needed := r.Activation(); needed {
		variables, err := j.condaVariables(ctx, activation, layers, log)
		if err != nil {
			return nil, err
		}
		r = adapt(recipe.NewActivated(*j.spec.Cell.Build, j.spec.Cell.Inputs, variables))
	}

	return &buildState{
		wholeRecipe: r, plain: plain, layers: layers, results: resultsByName{}, outputs: layer.NewTree(j.scratchDir()),
	}, nil
}

// condaVariables runs the activation scripts of the cell's conda packages, and returns the variables that they set.
func (j *job) condaVariables(
	ctx context.Context, activation recipe.Recipe, layers layersByName, log io.Writer,
) (map[string]string, error) {
	keys, err := stepKeys(activation, layers)
	if err != nil {
		return nil, err
	}
	key := resultKey(keys[activation.Steps[0].Name], nil)
	var variables map[string]string
	if j.readsCache() && j.workspace.Home.CacheGet(key, &variables) {
		return variables, nil
	}

	outputs := layer.NewTree(j.scratchDir())
	defer outputs.Close()
	// A cell has one entry in each shared cache, and that is for its main recipe.
	if err := j.solve(ctx, activation, layers, buildkit.Caches{}, log, outputs); err != nil {
		return nil, err
	}
	report, err := outputs.ReadFile(recipe.ActivationReport)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(report, &variables); err != nil {
		return nil, fmt.Errorf("read the variables of the conda packages: %w", err)
	}
	return variables, j.workspace.Home.CachePut(key, variables)
}
