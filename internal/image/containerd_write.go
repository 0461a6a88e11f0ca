package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// stagedFor is how long containerd keeps an image that has no name yet.
const stagedFor = 24 * time.Hour

// containerdImages is a destination: the images of one name. containerd has no referrers.
type containerdImages struct {
	contentStore
	name string
	// verified holds the digests of the blobs that this run has hashed there.
	verified sync.Map
	// finishedLeases holds the leases for Close to delete.
	finishedLeases sync.Map
	// restored is set once a tag has been moved back. The staged images then keep their leases for another attempt.
	restored atomic.Bool
}

func leaseOf(staged digest.Digest) string { return "stackbuild-" + staged.Encoded() }

func (c *containerdImages) Stage(ctx context.Context, built *Image) error {
	ctx = namespaces.WithNamespace(ctx, c.namespace)
	lease := leaseOf(built.Descriptor.Digest)
	_, err := c.client.LeasesService().Create(ctx, leases.WithID(lease), leases.WithExpiration(stagedFor))
	if err != nil && !errdefs.IsAlreadyExists(err) {
		return err
	}
	ctx = leases.WithLease(ctx, lease)
	// The collector keeps a blob only while a label of another names it.
	children := map[string]string{"containerd.io/gc.ref.content.config": built.Manifest.Config.Digest.String()}
	for at, blob := range built.Manifest.Layers {
		children[fmt.Sprint("containerd.io/gc.ref.content.l.", at)] = blob.Digest.String()
		if err := c.ensure(ctx, built, blob, nil); err != nil {
			return err
		}
	}
	if err := c.ensure(ctx, built, built.Manifest.Config, nil); err != nil {
		return err
	}
	return c.ensure(ctx, built, built.Descriptor, children)
}

// ensure writes a blob, and replaces a copy that is corrupt.
func (c *containerdImages) ensure(ctx context.Context, built *Image, blob ocispec.Descriptor, labels map[string]string) error {
	reused, err := c.write(ctx, built, blob, labels)
	if err != nil || !reused {
		return err
	}
	if err := c.verify(ctx, blob); !errors.Is(err, errWrongDigest) {
		return err
	}
	if err := c.remove(ctx, blob.Digest); err != nil {
		return fmt.Errorf("remove containerd's corrupt copy of the blob %s: %w", blob.Digest, err)
	}
	if _, err := c.write(ctx, built, blob, labels); err != nil {
		return err
	}
	err = c.verify(ctx, blob)
	if errors.Is(err, errWrongDigest) {
		return fmt.Errorf("containerd's copy of the blob %s is corrupt, and another namespace holds it too; "+
			"remove it in each with `ctr -n NAMESPACE content rm`, and build again", blob.Digest)
	}
	return err
}

// write reports whether containerd had some or all of the blob already, in any namespace.
func (c *containerdImages) write(ctx context.Context, built *Image, blob ocispec.Descriptor, labels map[string]string) (bool, error) {
	// This adds a blob that is there already to the lease.
	writer, err := content.OpenWriter(ctx, c.client.ContentStore(),
		content.WithRef("stackbuild-"+blob.Digest.String()), content.WithDescriptor(blob))
	if errdefs.IsAlreadyExists(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer writer.Close()
	status, err := writer.Status()
	if err != nil {
		return false, err
	}
	return status.Offset > 0, built.copyBlob(ctx, blob, func(r io.Reader) error {
		return content.Copy(ctx, writer, r, blob.Size, blob.Digest, content.WithLabels(labels))
	})
}

func (c *containerdImages) verify(ctx context.Context, blob ocispec.Descriptor) error {
	if _, done := c.verified.Load(blob.Digest); done {
		return nil
	}
	stored, err := c.open(ctx, blob)
	if err != nil {
		return err
	}
	defer stored.Close()
	verifier := blob.Digest.Verifier()
	// Each read is a request, so large ones are much faster.
	_, err = io.CopyBuffer(verifier, stored, make([]byte, 4<<20))
	// containerd reports the size that it recorded, so reading a truncated file is out of range.
	if err != nil && !errdefs.IsOutOfRange(errgrpc.ToNative(err)) {
		return fmt.Errorf("read %s from containerd: %w", blob.Digest, err)
	}
	if !verifier.Verified() {
		return damaged("the blob %s: %w", blob.Digest, errWrongDigest)
	}
	c.verified.Store(blob.Digest, true)
	return nil
}

// remove deletes a blob, and waits until the collector has removed its file.
func (c *containerdImages) remove(ctx context.Context, blob digest.Digest) error {
	if err := c.client.ContentStore().Delete(ctx, blob); err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	trigger, err := c.client.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(time.Minute))
	if err != nil {
		return err
	}
	return c.client.LeasesService().Delete(ctx, trigger, leases.SynchronousDelete)
}

func (c *containerdImages) describe(ctx context.Context, staged digest.Digest) (ocispec.Descriptor, error) {
	info, err := c.client.ContentStore().Info(namespaces.WithNamespace(ctx, c.namespace), staged)
	if errdefs.IsNotFound(err) {
		err = fmt.Errorf("in the namespace %s, %w", c.namespace, notStaged(staged))
	}
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return withOwnMediaType(ctx, c.contentStore, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: staged, Size: info.Size})
}

func (c *containerdImages) Check(ctx context.Context, staged digest.Digest) error {
	manifest, err := c.describe(ctx, staged)
	if err != nil {
		return err
	}
	opened, err := load(ctx, c.contentStore, manifest)
	if err != nil {
		return notIntact(staged, err)
	}
	for _, blob := range opened.Manifest.Layers {
		if err := c.verify(ctx, blob); err != nil {
			return notIntact(staged, err)
		}
	}
	return nil
}

func (c *containerdImages) Tag(ctx context.Context, staged digest.Digest, tag string) error {
	manifest, err := c.describe(ctx, staged)
	if err != nil {
		return err
	}
	if err := c.point(ctx, tag, manifest); err != nil {
		return err
	}
	c.finishedLeases.Store(leaseOf(staged), true)
	return nil
}

func (c *containerdImages) point(ctx context.Context, tag string, target ocispec.Descriptor) error {
	ctx = namespaces.WithNamespace(ctx, c.namespace)
	record := images.Image{Name: c.imageName(tag), Target: target}
	_, err := c.client.ImageService().Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		_, err = c.client.ImageService().Update(ctx, record, "target")
	}
	return err
}

func (c *containerdImages) imageName(tag string) string { return fullName(c.name + ":" + tag) }

func (c *containerdImages) Snapshot(ctx context.Context, tag string) (TagSnapshot, error) {
	ctx = namespaces.WithNamespace(ctx, c.namespace)
	old, err := c.client.ImageService().Get(ctx, c.imageName(tag))
	if errdefs.IsNotFound(err) {
		return TagSnapshot{Restore: func(ctx context.Context) error {
			c.restored.Store(true)
			return c.client.ImageService().Delete(namespaces.WithNamespace(ctx, c.namespace), c.imageName(tag))
		}}, nil
	}
	if err != nil {
		return TagSnapshot{}, err
	}
	// Without a lease, the collector could take the old image as soon as the tag has moved.
	lease, err := c.client.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(time.Hour))
	if err != nil {
		return TagSnapshot{}, err
	}
	c.finishedLeases.Store(lease.ID, true)
	err = c.client.LeasesService().AddResource(ctx, lease, leases.Resource{Type: "content", ID: old.Target.Digest.String()})
	if err != nil {
		return TagSnapshot{}, err
	}
	return TagSnapshot{Digest: old.Target.Digest, Restore: func(ctx context.Context) error {
		c.restored.Store(true)
		return c.point(ctx, tag, old.Target)
	}}, nil
}

func (c *containerdImages) Close() {
	defer c.client.Close()
	if c.restored.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(namespaces.WithNamespace(context.Background(), c.namespace), containerdPatience)
	defer cancel()
	for id := range c.finishedLeases.Range {
		// It would expire in any case.
		_ = c.client.LeasesService().Delete(ctx, leases.Lease{ID: id.(string)})
	}
}
