package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

const parallelUploads = 4

// A Repository is a destination in a registry.
type Repository struct {
	name    name.Repository
	options []remote.Option
	// pusher sends a blob once, however many cells have it, and not at all if it is there.
	pusher *remote.Pusher
	puller *remote.Puller
	// thorough makes verifyBlob download every blob. verified holds the digests of those that it has passed.
	thorough bool
	verified sync.Map
}

func openRepository(ctx context.Context, location string, verification Verification) (_ Destination, err error) {
	// The library retries some faults and not others, so all is left to retry below.
	r := &Repository{options: registryOptions(ctx, remote.WithRetryBackoff(remote.Backoff{Steps: 1}))}
	r.thorough = verification.Thorough
	if r.name, err = name.NewRepository(location, nameOptions(ctx)...); err != nil {
		return nil, err
	}
	if r.pusher, err = remote.NewPusher(r.options...); err != nil {
		return nil, err
	}
	if r.puller, err = remote.NewPuller(r.options...); err != nil {
		return nil, err
	}
	if err := r.retry(ctx, func() error {
		return remote.CheckPushPermission(r.name.Tag("latest"), authn.DefaultKeychain, bound{ctx.Done(), &guard{Access: accessOf(ctx)}})
	}); err != nil {
		return nil, fmt.Errorf("cannot publish to %s%s: %w", Registry, location, err)
	}
	return r, nil
}

// bound lets Ctrl-C end requests that the library makes without a context.
type bound struct {
	done <-chan struct{}
	next http.RoundTripper
}

func (b bound) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Cancel = b.done //nolint:staticcheck // A context would have to outlive the body.
	return b.next.RoundTrip(request)
}

// get returns nil if the repository has nothing by a tag or digest.
func (r *Repository) get(ctx context.Context, reference name.Reference) (found *remote.Descriptor, err error) {
	err = r.retry(ctx, func() (err error) {
		found, err = r.puller.Get(ctx, reference)
		if isNotFound(err) {
			return nil
		}
		return err
	})
	return found, err
}

// Stage also gives the image its cache tags, last, so that Find sees only whole images.
func (r *Repository) Stage(ctx context.Context, built *Image) error {
	if source, isRemote := built.blobs.(repository); isRemote && source.image.Context().Name() == r.name.Name() {
		return nil
	}
	parts, err := built.parts(ctx)
	if err != nil {
		return err
	}
	for _, each := range parts {
		if err := r.push(ctx, built, each); err != nil {
			return err
		}
	}
	label, isLabelled := built.Manifest.Annotations[InputHashLabel]
	if !isLabelled {
		return nil
	}
	inputHash, err := digest.Parse(label)
	if err != nil {
		return fmt.Errorf("read the image's input hash: %w", err)
	}
	if err := r.Tag(ctx, built.Descriptor.Digest, inputTag(inputHash)); err != nil {
		return err
	}
	return r.Tag(ctx, built.Descriptor.Digest, programTag(inputHash))
}

func (r *Repository) push(ctx context.Context, built *Image, each part) error {
	// Not a group with a context: other cells may be waiting for the same blobs.
	var uploads errgroup.Group
	uploads.SetLimit(parallelUploads)
	for _, blob := range each.blobs {
		uploads.Go(func() error { return r.upload(ctx, built, blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	manifest := &remote.Descriptor{Descriptor: v1.Descriptor{MediaType: types.MediaType(each.MediaType), Size: each.Size, Digest: hashOf(each.Digest)}}
	if err := built.copyBlob(ctx, each.Descriptor, func(content io.Reader) (err error) {
		manifest.Manifest, err = io.ReadAll(content)
		return err
	}); err != nil {
		return err
	}
	return r.put(ctx, r.name.Digest(each.Digest.String()), manifest)
}

func hashOf(d digest.Digest) v1.Hash {
	return v1.Hash{Algorithm: d.Algorithm().String(), Hex: d.Encoded()}
}

// A rawManifest is put as it is. Given a descriptor, the library would fetch the image behind it.
type rawManifest struct{ described *remote.Descriptor }

func (m rawManifest) RawManifest() ([]byte, error)        { return m.described.Manifest, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return m.described.MediaType, nil }

func (r *Repository) put(ctx context.Context, reference name.Reference, manifest *remote.Descriptor) error {
	return r.retry(ctx, func() error { return r.pusher.Put(ctx, reference, rawManifest{manifest}) })
}

func (r *Repository) upload(ctx context.Context, built *Image, blob ocispec.Descriptor) error {
	content, err := partial.CompressedToLayer(outgoing{blob, func() (io.ReadCloser, error) {
		opened, err := built.blobs.open(ctx, blob)
		if err != nil {
			return nil, err
		}
		return verifyingReader{ReadCloser: opened, digest: blob.Digest, verifier: blob.Digest.Verifier()}, nil
	}})
	if err != nil {
		return err
	}
	err = r.retry(ctx, func() error { return r.pusher.Upload(ctx, r.name, content) })
	if err != nil {
		return built.discardIfWrong(blob, err)
	}
	return r.verifyBlob(ctx, blob)
}

// An outgoing blob is opened only if the registry lacks it.
type outgoing struct {
	blob ocispec.Descriptor
	open func() (io.ReadCloser, error)
}

func (o outgoing) Digest() (v1.Hash, error)            { return hashOf(o.blob.Digest), nil }
func (o outgoing) Size() (int64, error)                { return o.blob.Size, nil }
func (o outgoing) MediaType() (types.MediaType, error) { return types.MediaType(o.blob.MediaType), nil }
func (o outgoing) Compressed() (io.ReadCloser, error)  { return o.open() }

// Tag leaves a tag alone that is right already, as some registries forbid writing one twice.
func (r *Repository) Tag(ctx context.Context, staged digest.Digest, tag string) error {
	current, err := r.get(ctx, r.name.Tag(tag))
	if err != nil || current != nil && current.Digest == hashOf(staged) {
		return err
	}
	manifest, err := r.stagedManifest(ctx, staged)
	if err != nil {
		return err
	}
	return r.put(ctx, r.name.Tag(tag), manifest)
}

func (r *Repository) stagedManifest(ctx context.Context, staged digest.Digest) (*remote.Descriptor, error) {
	manifest, err := r.get(ctx, r.name.Digest(staged.String()))
	if err == nil && manifest == nil {
		err = notStaged(staged)
	}
	return manifest, err
}

// Check asks for the manifest, and after each of its blobs.
func (r *Repository) Check(ctx context.Context, staged digest.Digest) error {
	top, err := r.stagedManifest(ctx, staged)
	if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if err := decodeJSON(bytes.NewReader(top.Manifest), "its manifest", &manifest); err != nil {
		return notIntact(staged, err)
	}
	for _, blob := range append(manifest.Layers, manifest.Config) {
		err := r.verifyBlob(ctx, blob)
		if errors.Is(err, errBlobMissing) {
			return notIntact(staged, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Snapshot keeps the tag's manifest. Its Restore fails for a new tag at a registry that cannot delete tags.
func (r *Repository) Snapshot(ctx context.Context, tag string) (TagSnapshot, error) {
	reference := r.name.Tag(tag)
	old, err := r.get(ctx, reference)
	if err != nil {
		return TagSnapshot{}, err
	}
	if old == nil {
		return TagSnapshot{Restore: func(ctx context.Context) error { return r.deleteTag(ctx, reference) }}, nil
	}
	return TagSnapshot{
		Digest:  digest.Digest(old.Digest.String()),
		Restore: func(ctx context.Context) error { return r.put(ctx, reference, old) },
	}, nil
}

// deleteTag never deletes by digest, which would take the image's other tags with it.
func (r *Repository) deleteTag(ctx context.Context, tag name.Tag) error {
	_, err := withRetries(ctx, func() error { return r.pusher.Delete(ctx, tag) })
	if err != nil {
		return fmt.Errorf("the registry did not delete the tag: %w", err)
	}
	return nil
}

// Close has nothing to free.
func (r *Repository) Close() {}
