package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/squashfs"
)

// An Image is one image, in any form.
//
// A SIF file or a squashfs appears as an image of one layer. The file's digest stands in for that of the manifest,
// for that of the layer and for the layer's DiffID.
type Image struct {
	// Descriptor describes the manifest.
	Descriptor ocispec.Descriptor
	Manifest   ocispec.Manifest
	Config     ocispec.Image
	// Referrers are the artifacts about the image that are published with it.
	Referrers []ocispec.Descriptor

	// Reference is where the image was opened. It is empty for one that a build made or found in its cache.
	Reference Reference
	// Source holds the blobs. It keeps the settings with which the image was opened.
	Source Source
	// Closer is the file or the connection behind Source, or nil.
	Closer io.Closer

	// Filesystem is set only for a SIF file or a squashfs. It is the content of the one layer.
	Filesystem *squashfs.FS
	// Undetermined holds the variables that the scripts of such a file set in a way that only running them would show,
	// each with the script and line. Config has their values from before that line. One key may be
	// shellenv.AnyVariable.
	Undetermined map[string]string
}

// Load reads the image whose manifest a descriptor describes.
func Load(ctx context.Context, from Source, descriptor ocispec.Descriptor) (*Image, error) {
	image := &Image{Descriptor: descriptor, Source: from}
	if err := ReadJSON(ctx, from, descriptor, &image.Manifest); err != nil {
		return nil, err
	}
	configType := image.Manifest.Config.MediaType
	if configType != "" && !images.IsConfigType(configType) {
		return nil, errkind.Usage("%s is an artifact of the type %s; give a container image",
			descriptor.Digest, configType)
	}
	if err := ReadJSON(ctx, from, image.Manifest.Config, &image.Config); err != nil {
		return nil, err
	}
	if err := image.CheckLayers(); err != nil {
		return nil, err
	}
	return image, nil
}

// LoadByDigest reads an image without an index, which is what would give its manifest's media type.
func LoadByDigest(ctx context.Context, from Source, manifest digest.Digest, size int64) (*Image, error) {
	descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: manifest, Size: size}
	image, err := Load(ctx, from, descriptor)
	if err != nil {
		return nil, err
	}
	if image.Manifest.MediaType != "" {
		image.Descriptor.MediaType = image.Manifest.MediaType
	}
	return image, nil
}

// ErrLayerCount reports a manifest and a configuration that disagree on the number of layers.
var ErrLayerCount = Corruptf("its manifest and configuration list different layers")

// CheckLayers checks that every layer has valid digests and, if the source can tell cheaply, that it is there.
func (i *Image) CheckLayers() error {
	if len(i.Manifest.Layers) != len(i.Config.RootFS.DiffIDs) {
		return ErrLayerCount
	}
	local, isLocal := i.Source.(localSource)
	for index, blob := range i.Manifest.Layers {
		if blob.Digest.Validate() != nil || i.Config.RootFS.DiffIDs[index].Validate() != nil {
			return Corruptf("its layer %d has no valid digest", index+1)
		}
		if isLocal && !local.Has(blob) {
			return Corruptf("its layer %s is missing or cut short", blob.Digest)
		}
	}
	return nil
}

// Close frees the image's file or connection.
func (i *Image) Close() {
	if i.Closer != nil {
		i.Closer.Close()
	}
}

// Size returns the compressed size of the layers.
func (i *Image) Size() int64 {
	var size int64
	for _, blob := range i.Manifest.Layers {
		size += blob.Size
	}
	return size
}

// LargestLayersFirst returns the indexes of the layers, by decreasing size.
func (i *Image) LargestLayersFirst() []int {
	blobs := i.Manifest.Layers
	indexes := make([]int, len(blobs))
	for index := range indexes {
		indexes[index] = index
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(blobs[b].Size, blobs[a].Size) })
	return indexes
}

// Layers returns the image's layers, each with the given name.
func (i *Image) Layers(name string) []Layer {
	var layers []Layer
	for index, blob := range i.Manifest.Layers {
		layers = append(layers, Layer{Name: name, Blob: blob, DiffID: i.Config.RootFS.DiffIDs[index]})
	}
	return layers
}

// ExactReference names the image by its digest, where its form allows that, so that no moving tag changes its meaning.
func (i *Image) ExactReference() Reference {
	exact := i.Reference
	imageDigest := i.Descriptor.Digest.String()
	local, isLocal := i.Source.(localSource)
	switch {
	case exact.Form == Registry:
		exact.Location = exact.Repository() + "@" + imageDigest
	case exact.Form == Containerd:
		exact.Location = imageDigest
	case isLocal && (local.Has(i.Descriptor) || exact.Form.IsFile()):
		exact.Tag = imageDigest
	}
	return exact
}

// A ManifestBlobs is a manifest with the blobs that it names.
type ManifestBlobs struct {
	Manifest ocispec.Descriptor
	Blobs    []ocispec.Descriptor
}

// Manifests returns the image and then its referrers, which is the order in which they may be published.
func (i *Image) Manifests(ctx context.Context) ([]ManifestBlobs, error) {
	manifests := []ManifestBlobs{{Manifest: i.Descriptor, Blobs: BlobsOf(i.Manifest)}}
	for _, referrer := range i.Referrers {
		var manifest ocispec.Manifest
		if err := ReadJSON(ctx, i.Source, referrer, &manifest); err != nil {
			return nil, i.DiscardIfCorrupt(referrer, err)
		}
		manifests = append(manifests, ManifestBlobs{Manifest: referrer, Blobs: BlobsOf(manifest)})
	}
	return manifests, nil
}

// BlobsOf returns the layers of a manifest and then its configuration.
func BlobsOf(manifest ocispec.Manifest) []ocispec.Descriptor {
	return append(slices.Clone(manifest.Layers), manifest.Config)
}

// AllBlobs returns the blobs and the manifests of the image and of its referrers.
func (i *Image) AllBlobs(ctx context.Context) ([]ocispec.Descriptor, error) {
	manifests, err := i.Manifests(ctx)
	if err != nil {
		return nil, err
	}
	var blobs []ocispec.Descriptor
	for _, each := range manifests {
		blobs = append(blobs, each.Blobs...)
		blobs = append(blobs, each.Manifest)
	}
	return blobs, nil
}

// CopyBlob streams a blob that is being published to use, and then checks its digest. See DiscardIfCorrupt.
func (i *Image) CopyBlob(ctx context.Context, blob ocispec.Descriptor, use func(io.Reader) error) error {
	return i.DiscardIfCorrupt(blob, ReadBlob(ctx, i.Source, blob, use))
}

// DiscardIfCorrupt takes the error from reading a blob. If the blob is in a [Blobs] directory and does not match its
// digest, it is removed, so that it does not fail every later build.
func (i *Image) DiscardIfCorrupt(blob ocispec.Descriptor, err error) error {
	store, inDirectory := i.Source.(Blobs)
	if !inDirectory || !errors.Is(err, ErrWrongDigest) {
		return err
	}
	_ = os.Remove(store.Path(blob.Digest))
	return fmt.Errorf("%w; it has been removed, so build again", err)
}
