package targets

import (
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/test/check"
)

func TestOnlyALayerWithBothDigestsIsKnown(t *testing.T) {
	blobs := oci.Blobs(t.TempDir())
	layerWith := func(name string) oci.Layer {
		tree := layer.NewTree(t.TempDir())
		tree.PutLink(name, "target")
		return check.Must(blobs.WriteLayer(t.Context(), name, tree))
	}
	imageOf := func(layers ...oci.Layer) *oci.Image {
		return check.Must(blobs.Load(check.Must(blobs.WriteImage(platform.Default, layers, ocispec.ImageConfig{}, nil))))
	}
	shared, added := layerWith("/shared"), layerWith("/added")
	known := KnownLayers{}
	check.Must(known.read(t.Context(), imageOf(shared), t.TempDir()))

	for _, mislabelled := range []oci.Layer{
		{Blob: added.Blob, DiffID: shared.DiffID},
		{Blob: shared.Blob, DiffID: added.DiffID},
	} {
		_, err := known.read(t.Context(), imageOf(mislabelled), t.TempDir())
		if err == nil || !strings.Contains(err.Error(), "that its configuration lists") {
			t.Errorf("got %v, want an error about the DiffID", err)
		}
	}

	child := imageOf(shared, added)
	check.NoError(t, os.Remove(blobs.Path(shared.Blob.Digest)))
	layers := check.Must(known.read(t.Context(), child, t.TempDir()))
	check.Equal(t, []string{layers[0][0].Path, layers[1][0].Path}, []string{"/shared", "/added"})
}
