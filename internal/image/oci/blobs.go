package oci

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/image/localfile"
)

// Blobs is the path of a directory with blobs/sha256 inside: an OCI layout, or the store in the state directory.
type Blobs string

// BlobPath returns the path of a blob relative to a layout, or in an archive.
func BlobPath(blob digest.Digest) string {
	return filepath.Join(ocispec.ImageBlobsDir, blob.Algorithm().String(), blob.Encoded())
}

// Path returns the path of a blob's file.
func (b Blobs) Path(blob digest.Digest) string {
	return filepath.Join(string(b), BlobPath(blob))
}

// Has reports whether all the blobs are there. It checks their sizes, but not their content.
func (b Blobs) Has(blobs ...ocispec.Descriptor) bool {
	for _, blob := range blobs {
		if blob.Digest.Validate() != nil {
			return false
		}
		info, err := os.Stat(b.Path(blob.Digest))
		if err != nil || info.Size() != blob.Size {
			return false
		}
	}
	return true
}

// OpenBlob implements [Source]. A missing blob counts as corruption.
func (b Blobs) OpenBlob(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	file, _, err := localfile.OpenRegular(b.Path(blob.Digest))
	if errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	if err != nil {
		return nil, corruptError{err}
	}
	return file, nil
}

// Load reads the image that a manifest describes, and checks that its layers are there.
func (b Blobs) Load(manifest ocispec.Descriptor) (*Image, error) {
	return Load(context.Background(), b, manifest)
}

// DropIfCorrupt removes a blob whose content does not match its digest, and reports whether the blob is now absent.
func (b Blobs) DropIfCorrupt(ctx context.Context, blob ocispec.Descriptor) bool {
	err := VerifyBlob(ctx, b, blob)
	if errors.Is(err, ErrWrongDigest) {
		return os.Remove(b.Path(blob.Digest)) == nil
	}
	return errors.Is(err, fs.ErrNotExist)
}

// Write stores what fill writes as a blob. The blob appears whole or not at all.
func (b Blobs) Write(mediaType string, fill func(io.Writer) error) (ocispec.Descriptor, error) {
	partial, err := b.createPartial()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer partial.Discard()

	digester := digest.SHA256.Digester()
	if err := fill(io.MultiWriter(newWriteBehind(partial.File), digester.Hash())); err != nil {
		return ocispec.Descriptor{}, err
	}
	info, err := partial.Stat()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	blob := ocispec.Descriptor{MediaType: mediaType, Digest: digester.Digest(), Size: info.Size()}
	return blob, partial.CommitAs(b.Path(blob.Digest))
}

// CopyFrom stores one of an image's blobs. It hashes the blob only once, as it is read.
func (b Blobs) CopyFrom(ctx context.Context, from *Image, blob ocispec.Descriptor) error {
	partial, err := b.createPartial()
	if err != nil {
		return err
	}
	defer partial.Discard()

	if err := from.CopyBlob(ctx, blob, CopyTo(newWriteBehind(partial.File))); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(b.Path(blob.Digest)), 0o777); err != nil {
		return err
	}
	return partial.CommitAs(b.Path(blob.Digest))
}

func (b Blobs) createPartial() (*atomicfile.File, error) {
	dir := filepath.Join(string(b), ocispec.ImageBlobsDir, digest.SHA256.String())
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return atomicfile.CreateIn(string(b))
}

// WriteBytes stores a small blob.
func (b Blobs) WriteBytes(mediaType string, content []byte) (ocispec.Descriptor, error) {
	return b.Write(mediaType, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// WriteJSON stores a value as a blob.
func (b Blobs) WriteJSON(mediaType string, value any) (ocispec.Descriptor, error) {
	return b.Write(mediaType, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(value)
	})
}

// Put stores a blob, and returns ErrWrongDigest unless it has the wanted digest.
func (b Blobs) Put(want digest.Digest, content io.Reader) error {
	written, err := b.Write("", func(w io.Writer) error {
		return CopyTo(w)(content)
	})
	if err != nil {
		return err
	}
	if written.Digest != want {
		return ErrWrongDigest
	}
	return nil
}
