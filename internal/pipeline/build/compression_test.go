package build

import (
	"testing"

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
