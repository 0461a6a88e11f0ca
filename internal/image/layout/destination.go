package layout

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/image/oci"
)

// parallelCopies is how many blobs of an image are hashed or copied at once.
const parallelCopies = 4

// A Destination is a directory to publish to. It implements [oci.TagStore].
type Destination struct {
	dir     string
	blobs   oci.Blobs
	checker *blobChecker
}

// OpenDestination checks that images could be published to a directory. It creates nothing yet.
func OpenDestination(dir string, verification oci.Verification) (*Destination, error) {
	if _, _, err := readIndexIfExists(dir); err != nil {
		return nil, errkind.Usage("cannot publish to %s: %v; choose another directory with --to", dir, err)
	}
	if err := localfile.CheckDirTarget(dir); err != nil {
		return nil, err
	}
	blobs := oci.Blobs(dir)
	return &Destination{dir: dir, blobs: blobs, checker: &blobChecker{Verification: verification, blobs: blobs}}, nil
}

// Stage copies the blobs that are missing or corrupt, and lists the image's referrers in the index.
func (d *Destination) Stage(ctx context.Context, built *oci.Image) error {
	blobs, err := built.AllBlobs(ctx)
	if err != nil {
		return err
	}
	var copies errgroup.Group
	copies.SetLimit(parallelCopies)
	for _, blob := range blobs {
		if blob.Digest != built.Descriptor.Digest {
			copies.Go(func() error { return d.ensureBlob(ctx, built, blob) })
		}
	}
	if err := copies.Wait(); err != nil {
		return err
	}

	// The manifest comes last, so that it never names a blob that is not there.
	if err := d.ensureBlob(ctx, built, built.Descriptor); err != nil {
		return err
	}
	if len(built.Referrers) == 0 {
		return nil
	}
	return editIndex(ctx, d.dir, func(index *ocispec.Index) {
		oci.AddReferrers(index, built.Referrers)
	})
}

// StageIndex writes a multi-platform index.
func (d *Destination) StageIndex(_ context.Context, index oci.PlatformIndex) error {
	_, err := d.blobs.Write(index.Descriptor.MediaType, func(w io.Writer) error {
		_, err := w.Write(index.Content)
		return err
	})
	return err
}

// ensureBlob copies a blob unless it is there with the right content.
func (d *Destination) ensureBlob(ctx context.Context, built *oci.Image, blob ocispec.Descriptor) error {
	if d.checker.isIntact(ctx, blob) {
		return nil
	}
	if err := d.blobs.CopyFrom(ctx, built, blob); err != nil {
		return err
	}
	d.checker.recordWritten(blob.Digest)
	return nil
}

func (d *Destination) describeStaged(ctx context.Context, staged digest.Digest) (ocispec.Descriptor, error) {
	info, err := os.Stat(d.blobs.Path(staged))
	if err != nil {
		return ocispec.Descriptor{}, oci.NotStagedError(staged)
	}
	return oci.DescribeStaged(ctx, d.blobs, staged, info.Size())
}

// Check returns an error unless all the blobs of an image are there with the right content.
func (d *Destination) Check(ctx context.Context, staged digest.Digest) error {
	manifest, err := d.describeStaged(ctx, staged)
	if err != nil {
		return err
	}
	image, err := oci.Load(ctx, d.blobs, manifest)
	if err != nil {
		return oci.NotIntactError(staged, err)
	}
	for _, blob := range image.Manifest.Layers {
		if d.checker.isIntact(ctx, blob) {
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return oci.NotIntactError(staged, fmt.Errorf("its layer %s is corrupt", blob.Digest))
	}
	return nil
}

// Tag points a tag in the index at a staged image.
func (d *Destination) Tag(ctx context.Context, staged digest.Digest, tag string) error {
	manifest, err := d.describeStaged(ctx, staged)
	if err != nil {
		return err
	}
	return editIndex(ctx, d.dir, func(index *ocispec.Index) {
		oci.SetTag(index, manifest, tag)
	})
}

// Snapshot records the entries of the index that have a tag. Other programs write one for each platform.
func (d *Destination) Snapshot(_ context.Context, tag string) (oci.TagSnapshot, error) {
	index, _, err := readIndexIfExists(d.dir)
	if err != nil {
		return oci.TagSnapshot{}, err
	}
	entries := slices.DeleteFunc(index.Manifests, func(entry ocispec.Descriptor) bool {
		return oci.TagOf(entry) != tag
	})

	restore := func(ctx context.Context) error {
		return editIndex(ctx, d.dir, func(index *ocispec.Index) {
			oci.ReplaceTag(index, tag, entries...)
		})
	}
	if len(entries) == 0 {
		return oci.TagSnapshot{Restore: restore}, nil
	}
	return oci.TagSnapshot{Digest: entries[0].Digest, Restore: restore}, nil
}

// Close has nothing to free.
func (d *Destination) Close() {}
