package build

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/stack"
)

// chooseCompression returns the compression for all the layers of an image. They may not differ, because
// some runtimes unpack every layer as they do the first.
//
// Where neither the stack nor a site decides, the base or pinned image does. Its layers then keep their digests,
// so registries and nodes that have them need not fetch them again.
func chooseCompression(declared stack.Cell, layers []oci.Layer) abi.Compression {
	if required := declared.RequiredCompression(); required != "" {
		return required
	}
	baseSize := map[abi.Compression]int64{}
	for _, l := range layers {
		if l.Name == lock.BaseInput {
			baseSize[l.Compression()] += l.Blob.Size
		}
	}
	if baseSize[abi.Gzip] > baseSize[abi.Zstd] {
		return abi.Gzip
	}
	return abi.Zstd
}

// hasFitCompression reports whether a build of the cell could have compressed an image's layers as they are.
// A tool that copies images between registries can change that, and keep the tags.
func hasFitCompression(declared stack.Cell, found *oci.Image) bool {
	want := declared.RequiredCompression()
	for _, l := range found.Layers("") {
		want = cmp.Or(want, l.Compression(), abi.Zstd)
		if l.Compression() != want {
			return false
		}
	}
	return true
}

// compressAlike returns the layers with a recompressed copy in place of each that lacks the given compression.
func (f *Factory) compressAlike(
	ctx context.Context, layers []oci.Layer, compression abi.Compression,
) ([]oci.Layer, error) {
	alike := slices.Clone(layers)
	group, ctx := errgroup.WithContext(ctx)
	for i, l := range layers {
		if l.Compression() == compression {
			continue
		}
		group.Go(func() error {
			var err error
			alike[i], err = f.recompress(ctx, l, compression)
			return err
		})
	}
	err := group.Wait()
	return alike, err
}

// recompress caches its result, because many cells share a layer.
func (f *Factory) recompress(ctx context.Context, l oci.Layer, compression abi.Compression) (oci.Layer, error) {
	key := statedir.ResultKey(string(compression), l.Blob.Digest.String())
	cached := l
	if !f.options.NoCache && f.workspace.Home.CacheGet(key, &cached.Blob) && f.workspace.Blobs.Has(cached.Blob) {
		f.workspace.MarkUsed(cached.Blob)
		return cached, nil
	}

	if err := f.cores.Acquire(ctx, 1); err != nil {
		return oci.Layer{}, err
	}
	defer f.cores.Release(1)

	recompressed, err := f.workspace.Blobs.Recompress(ctx, l, compression)
	if err != nil {
		return oci.Layer{}, err
	}
	return recompressed, f.workspace.Home.CachePut(key, recompressed.Blob)
}
