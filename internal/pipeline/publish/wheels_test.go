package publish

import (
	"slices"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/image/oci"
	"stackbuild/internal/pipeline/pipelinetest"
)

func TestCompiledLayersAreFoundByTheirNamesInTheHistory(t *testing.T) {
	cell := pipelinetest.PlanExample(t, t.TempDir(), "")[0]
	built := &oci.Image{}
	for _, name := range []string{"base", "base", "framework", "horovod", "plain-packages-1", "manifest"} {
		built.Manifest.Layers = append(built.Manifest.Layers, ocispec.Descriptor{})
		built.Config.History = append(built.Config.History, ocispec.History{CreatedBy: oci.HistoryPrefix + name})
	}

	got, err := compiledLayers(cell, built)
	pipelinetest.Check(t, err)
	if want := []compiledLayer{{index: 3}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	built.Config.History = nil
	if _, err := compiledLayers(cell, built); err == nil {
		t.Error("an image with no history was accepted")
	}
}
