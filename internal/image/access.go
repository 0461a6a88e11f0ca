// Package image is the way in to images of every form. It parses references, and opens images and destinations.
//
// [ParseReference] and [Access.Open] give an [oci.Image] to read. [ParseTarget] and [Access.OpenDestination] give an
// [oci.Destination] to publish to. Most callers need only this package and oci, which holds the types.
//
// Each form is implemented in a package of its own:
//
//	layout      a directory in the OCI image layout
//	archive     OCI and Docker archives
//	registry    registries, with TLS, credentials and retries
//	containerd  containerd's content store
//	flat        SIF and squashfs files, which flat.Pack writes
//
// Below them, layer builds and merges layers, squashfs reads that filesystem, shellenv reads an image's environment
// scripts, and localfile opens and checks the user's files.
package image

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/archive"
	"stackbuild/internal/image/containerd"
	"stackbuild/internal/image/flat"
	"stackbuild/internal/image/layout"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/registry"
)

// Access says how registries and containerd are reached. The zero value is the default.
// An image or a destination keeps using the Access that opened it.
type Access struct {
	// PlainHTTP allows HTTP to hosts other than this one.
	PlainHTTP bool
	// Authorities are files of certificates to trust besides the system's.
	Authorities []string
	// RetryDelay is the wait before a request to a registry is first retried. Zero means the default.
	RetryDelay time.Duration
	// Namespace is containerd's. If it is empty, the environment decides.
	Namespace string
	// Platform says which image of a multi-platform index to open.
	Platform oci.PlatformChoice
	// FileDigests, if it is set, saves hashing a SIF file or a squashfs whose times show no change.
	// It is for commands that only look something up by the digest, and not for those that report or check it.
	FileDigests oci.Cache
}

// For returns an Access that opens only the images for a platform.
func (a Access) For(target platform.Platform) Access {
	a.Platform = oci.PlatformChoice{Preferred: target, IsRequired: true}
	return a
}

func (a Access) registryOptions() registry.Options {
	return registry.Options{PlainHTTP: a.PlainHTTP, Authorities: a.Authorities, RetryDelay: a.RetryDelay}
}

// Open reads the manifest and configuration of the image that a reference names. A digest may stand for its tag.
// Nothing is written but unlinked files in the directory scratch, and nothing in the image is run.
// The caller must close the image.
func (a Access) Open(ctx context.Context, reference oci.Reference, scratch string) (*oci.Image, error) {
	if wanted, err := digest.Parse(reference.Tag); err == nil {
		return a.open(ctx, reference, wanted, scratch)
	}
	return a.open(ctx, reference, "", scratch)
}

// OpenExactly opens the image with a digest at the place that a reference names, wherever its tag has moved.
// If a file has been replaced, it tries the copy that [KeepFile] made.
func (a Access) OpenExactly(
	ctx context.Context, reference oci.Reference, wanted digest.Digest, scratch string,
) (*oci.Image, error) {
	if wanted.Validate() != nil {
		return nil, errkind.Usage("%q is not a digest", wanted)
	}
	if reference.Form == oci.Registry {
		reference.Location = reference.Repository() + "@" + wanted.String()
	}
	opened, err := a.openDigest(ctx, reference, wanted, scratch)
	if err == nil || !reference.Form.IsFile() {
		return opened, err
	}

	kept := reference.KeptFile(wanted)
	if kept == reference || !localfile.Exists(kept.Location) {
		return nil, err
	}
	return a.openDigest(ctx, kept, wanted, scratch)
}

// openDigest returns an error unless the place that the reference names holds the wanted image.
func (a Access) openDigest(
	ctx context.Context, reference oci.Reference, wanted digest.Digest, scratch string,
) (*oci.Image, error) {
	opened, err := a.open(ctx, reference, wanted, scratch)
	if err != nil {
		return nil, err
	}
	if opened.Descriptor.Digest != wanted {
		opened.Close()
		return nil, oci.GoneError(reference, wanted)
	}
	return opened, nil
}

// open opens an image and checks its platform. If wanted is not empty, the forms that can look up a digest do so.
func (a Access) open(
	ctx context.Context, reference oci.Reference, wanted digest.Digest, scratch string,
) (*oci.Image, error) {
	request := reference
	request.Platform = a.Platform
	var opened *oci.Image
	var err error
	switch reference.Form {
	case oci.Layout:
		opened, err = layout.Open(ctx, request, wanted)
	case oci.Registry:
		opened, err = registry.Open(ctx, request, a.registryOptions())
	case oci.Containerd:
		opened, err = containerd.Open(ctx, request, wanted, a.Namespace)
	case oci.SIF, oci.Squashfs:
		opened, err = flat.Open(ctx, request, a.FileDigests)
	default:
		opened, err = archive.Open(ctx, request, wanted, scratch)
	}
	if err != nil {
		return nil, reference.ExplainCorruption(err)
	}

	opened.Reference = reference
	if err := opened.CheckPlatform(request); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// OpenDestination opens a place to publish to. Call it before building, since it checks that publishing could succeed.
// The caller must close the destination.
func (a Access) OpenDestination(
	ctx context.Context, target oci.Reference, verification oci.Verification,
) (oci.Destination, error) {
	var destination oci.Destination
	var err error
	switch target.Form {
	case oci.Registry:
		destination, err = registry.OpenRepository(ctx, target.Location, a.registryOptions(), verification)
	case oci.Containerd:
		destination, err = containerd.OpenDestination(target.Location, a.Namespace)
	case oci.OCIArchive, oci.DockerArchive:
		destination, err = archive.OpenDestination(ctx, target)
	case oci.SIF, oci.Squashfs, oci.Wheels:
		err = errkind.Usage("%s holds one image and no tags; write it with `stackbuild build --to`", target)
	default:
		destination, err = layout.OpenDestination(target.Location, verification)
	}
	if err != nil {
		return nil, err
	}
	return destination, nil
}

// Every destination but an archive must be able to move a tag back.
var (
	_ oci.TagStore = (*registry.Repository)(nil)
	_ oci.TagStore = (*containerd.Destination)(nil)
	_ oci.TagStore = (*layout.Destination)(nil)
)

// These can hold a multi-platform index.
var (
	_ oci.IndexStore = (*registry.Repository)(nil)
	_ oci.IndexStore = (*layout.Destination)(nil)
)
