package oci

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
)

// Compression returns how the layer is compressed. It returns "" for a plain tar, and for an unknown media type.
func (l Layer) Compression() abi.Compression {
	switch ociLayerType(l.Blob.MediaType) {
	case ocispec.MediaTypeImageLayerGzip:
		return abi.Gzip
	case ocispec.MediaTypeImageLayerZstd:
		return abi.Zstd
	default:
		return ""
	}
}

// HasZstdLayers reports whether a runtime must read zstd to unpack the image.
func (i *Image) HasZstdLayers() bool {
	return slices.ContainsFunc(i.Layers(""), func(l Layer) bool { return l.Compression() == abi.Zstd })
}

// ReadLayer streams the tar of one of the directory's layers to use. It removes the layer if that is corrupt.
func (b Blobs) ReadLayer(ctx context.Context, stored Layer, use func(tar io.Reader) error) error {
	// Reading it as the only layer of an image checks both of its digests.
	holder := &Image{Source: b}
	holder.Manifest.Layers = []ocispec.Descriptor{stored.Blob}
	holder.Config.RootFS.DiffIDs = []digest.Digest{stored.DiffID}
	return holder.DiscardIfCorrupt(stored.Blob, holder.ReadLayer(ctx, 0, use))
}

// Recompress stores a copy of one of the directory's layers with the given compression. The tar inside is unchanged,
// and so is the DiffID, by which an image is known to be built on another.
func (b Blobs) Recompress(ctx context.Context, original Layer, compression abi.Compression) (Layer, error) {
	writeTar := func(w io.Writer) error { return b.ReadLayer(ctx, original, CopyTo(w)) }

	if compression == abi.Zstd {
		recompressed, err := b.writeZstdLayer(original.Name, writeTar)
		// The original's may be a digest of another algorithm.
		recompressed.DiffID = original.DiffID
		return recompressed, err
	}
	blob, err := b.Write(ocispec.MediaTypeImageLayerGzip, func(w io.Writer) error {
		encoder := gzip.NewWriter(w)
		err := writeTar(encoder)
		return errors.Join(err, encoder.Close())
	})
	return Layer{Name: original.Name, Blob: blob, DiffID: original.DiffID}, err
}
