package pipeline

import (
	"maps"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/recipe"
)

// imageConfig returns the settings that a cell's image has.
func imageConfig(cell Cell, r recipe.Recipe, manifest abi.Manifest, annotations map[string]string) ocispec.ImageConfig {
	labels := standardLabels(cell.Declared.Name, manifest)
	maps.Copy(labels, cell.Declared.Labels)
	maps.Copy(labels, annotations)
	return ocispec.ImageConfig{Env: r.Env, Cmd: []string{defaultCommand}, Labels: labels}
}
