package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Pulled is a registry's image, in a Blobs.
type Pulled struct {
	// Digest is the registry's, of the manifest for linux/amd64.
	Digest string
	// Local describes the same layers, environment and user as an OCI image.
	Local ocispec.Descriptor
}

// RootUser is the user of an image that names none.
const RootUser = "root"

// Pull copies an image from its registry, with the user's Docker credentials.
// If pinned is a digest, that is pulled whatever the tag has become.
func (b Blobs) Pull(ctx context.Context, reference, pinned string) (Pulled, error) {
	place := Reference{Form: Registry, Location: reference}
	if pinned != "" {
		place.Location = place.Repository() + "@" + pinned
	}
	opened, err := Open(ctx, place, "")
	if pinned != "" && errors.Is(err, errNotInRegistry) {
		return Pulled{}, fmt.Errorf("pull %s: the registry no longer has %s, which the lock pins; restore it, or run `stackbuild lock --update`", reference, pinned)
	} else if err != nil {
		return Pulled{}, err
	}
	defer opened.Close()
	// The user is always written out, so a stored copy with none is known to lack that fact.
	opened.Config.Config = ocispec.ImageConfig{Env: opened.Config.Config.Env, User: cmp.Or(opened.Config.Config.User, RootUser)}
	local, err := b.Adopt(ctx, opened)
	return Pulled{opened.Descriptor.Digest.String(), local}, err
}

var ociMediaTypes = map[types.MediaType]string{
	types.DockerLayer: ocispec.MediaTypeImageLayerGzip, types.DockerUncompressedLayer: ocispec.MediaTypeImageLayer,
}

func ociMediaType(given string) string { return cmp.Or(ociMediaTypes[types.MediaType(given)], given) }
