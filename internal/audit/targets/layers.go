package targets

import (
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"stackbuild/internal/audit"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/image/oci"
)

// KnownLayers holds the layers that have been read, so that a command reads those that several images share only once.
// A nil one keeps nothing.
type KnownLayers map[layerKey]rootfs.Layer

// A layerKey has both digests of a layer, since reading the layer is what shows that they belong together.
type layerKey struct {
	blob, diffID digest.Digest
}

// ReadLayers streams an image's layers, several at once, and keeps what an audit needs of each.
func ReadLayers(ctx context.Context, from *oci.Image, scratch string) ([]rootfs.Layer, error) {
	return KnownLayers(nil).read(ctx, from, scratch)
}

// read is like ReadLayers, but reads only the layers that are not known, and adds them.
func (k KnownLayers) read(ctx context.Context, from *oci.Image, scratch string) ([]rootfs.Layer, error) {
	keyOf := func(index int) layerKey {
		return layerKey{blob: from.Manifest.Layers[index].Digest, diffID: from.Config.RootFS.DiffIDs[index]}
	}
	layers := make([]rootfs.Layer, len(from.Manifest.Layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(rootfs.Parallelism())
	for _, i := range from.LargestLayersFirst() {
		if known, isKnown := k[keyOf(i)]; isKnown {
			layers[i] = known
			continue
		}
		read := func(tar io.Reader) error {
			layer, err := audit.Reader(scratch).Tar(ctx, tar)
			if err != nil {
				return fmt.Errorf("read layer %d of the image: %w", i+1, err)
			}
			layers[i] = layer
			return nil
		}
		group.Go(func() error { return from.ReadLayer(ctx, i, read) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	if k != nil {
		for i, layer := range layers {
			k[keyOf(i)] = layer
		}
	}
	return layers, nil
}
