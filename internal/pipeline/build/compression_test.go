package build

import (
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/stack"
)

func TestCompressionFollowsTheStackThenItsSitesThenItsBase(t *testing.T) {
	base := func(mediaType string, size int64) oci.Layer {
		return oci.Layer{Name: lock.BaseInput, Blob: ocispec.Descriptor{MediaType: mediaType, Size: size}}
	}
	gzip := base(ocispec.MediaTypeImageLayerGzip, 10)
	zstd := base(ocispec.MediaTypeImageLayerZstd, 15)
	own := oci.Layer{Name: "python", Blob: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerZstd, Size: 99}}
	onSarus := stack.Settings{Sites: []abi.Site{{}, {Runtime: abi.Sarus}}}

	for name, test := range map[string]struct {
		settings stack.Settings
		base     []oci.Layer
		want     abi.Compression
	}{
		"no base":          {want: abi.Zstd},
		"gzip base":        {base: []oci.Layer{gzip}, want: abi.Gzip},
		"plain base":       {base: []oci.Layer{base(ocispec.MediaTypeImageLayer, 10)}, want: abi.Zstd},
		"base mostly zstd": {base: []oci.Layer{gzip, zstd}, want: abi.Zstd},
		"base mostly gzip": {base: []oci.Layer{gzip, gzip, zstd}, want: abi.Gzip},
		"site over base":   {settings: onSarus, base: []oci.Layer{zstd}, want: abi.Gzip},
		"stack over base":  {settings: stack.Settings{Compression: abi.Zstd}, base: []oci.Layer{gzip}, want: abi.Zstd},
	} {
		cell := stack.Cell{Settings: &test.settings}
		if got := chooseCompression(cell.WithDevel(), append(test.base, own)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestACachedImageMustHaveTheCompressionOfABuild(t *testing.T) {
	gzip := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerGzip}
	zstd := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerZstd}
	plain := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer}

	for name, test := range map[string]struct {
		runtime string
		layers  []ocispec.Descriptor
		want    bool
	}{
		"zstd":           {layers: []ocispec.Descriptor{zstd, zstd}, want: true},
		"mixed":          {layers: []ocispec.Descriptor{gzip, zstd}},
		"plain":          {layers: []ocispec.Descriptor{plain, plain}},
		"gzip for Sarus": {runtime: abi.Sarus, layers: []ocispec.Descriptor{gzip, gzip}, want: true},
		"zstd for Sarus": {runtime: abi.Sarus, layers: []ocispec.Descriptor{zstd, zstd}},
	} {
		found := &oci.Image{}
		found.Manifest.Layers = test.layers
		found.Config.RootFS.DiffIDs = make([]digest.Digest, len(test.layers))
		cell := stack.Cell{Settings: &stack.Settings{Sites: []abi.Site{{Runtime: test.runtime}}}}
		if got := hasFitCompression(cell, found); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
