package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/signature"
)

// maxSignatureBytes leaves room for a signed SBOM.
const maxSignatureBytes = 64 << 20

// Signatures returns those of an image that was opened in a registry, and those of the index that led to it.
func Signatures(ctx context.Context, image *oci.Image) ([]signature.Stored, error) {
	from := image.Source.(*source)
	found, err := from.signatures(ctx, image.Descriptor.Digest)
	index := digest.Digest(from.top.Digest.String())
	if err != nil || index == image.Descriptor.Digest {
		return found, err
	}
	ofIndex, err := from.signatures(ctx, index)
	return append(found, ofIndex...), err
}

// Signatures returns those that the repository has for an image.
func (r *Repository) Signatures(ctx context.Context, image digest.Digest) ([]signature.Stored, error) {
	from := &source{options: r.options, puller: r.puller, image: r.name.Digest(image.String())}
	return from.signatures(ctx, image)
}

func (s *source) signatures(ctx context.Context, image digest.Digest) ([]signature.Stored, error) {
	names, err := s.signatureManifests(ctx, image)
	if err != nil {
		return nil, err
	}

	var found []signature.Stored
	for _, manifestName := range names {
		layers, err := s.layersOf(ctx, manifestName)
		if err != nil {
			return nil, err
		}
		for _, blob := range layers {
			detached := blob.Annotations[signature.SimpleSigningAnnotation]
			isSignature := detached != "" || strings.HasPrefix(blob.MediaType, "application/vnd.dev.sigstore.bundle")
			if !isSignature || blob.Size > maxSignatureBytes || blob.Digest.Validate() != nil {
				continue
			}
			var content bytes.Buffer
			if err := oci.ReadBlob(ctx, s, blob, oci.CopyTo(&content)); err != nil {
				return nil, err
			}
			found = append(found, signature.Stored{Image: image, Content: content.Bytes(), Detached: detached})
		}
	}
	return found, nil
}

// signatureManifests names the manifests that may hold signatures of an image. It takes every referrer,
// because some clients and registries list one with the type of its configuration instead of its own.
func (s *source) signatureManifests(ctx context.Context, image digest.Digest) ([]name.Reference, error) {
	repository := s.image.Context()
	var listed *v1.IndexManifest
	_, err := s.options.retry(ctx, func() error {
		var err error
		listed, err = getReferrers(repository.Digest(image.String()), s.options.remoteOptions(ctx))
		return err
	})
	if err != nil {
		return nil, s.explain(err)
	}

	names := []name.Reference{repository.Tag(signature.SimpleSigningTag(image))}
	for _, entry := range listed.Manifests {
		names = append(names, repository.Digest(entry.Digest.String()))
	}
	return names, nil
}

// layersOf returns no layers for a manifest that is missing or is not that of an artifact.
func (s *source) layersOf(ctx context.Context, manifestName name.Reference) ([]ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	_, err := s.options.retry(ctx, func() error {
		found, err := s.puller.Get(ctx, manifestName)
		if err == nil {
			_ = json.Unmarshal(found.Manifest, &manifest)
		}
		return err
	})
	if isNotFound(err) {
		return nil, nil
	}
	return manifest.Layers, s.explain(err)
}

// AddSignature stores a bundle as a referrer of a staged image, in the way that cosign does.
func (r *Repository) AddSignature(
	ctx context.Context, image ocispec.Descriptor, predicateType string, bundle []byte,
) error {
	config, err := r.uploadBytes(ctx, ocispec.MediaTypeEmptyJSON, ocispec.DescriptorEmptyJSON.Data)
	if err != nil {
		return err
	}
	content, err := r.uploadBytes(ctx, signature.BundleType, bundle)
	if err != nil {
		return err
	}

	manifest := oci.NewManifest()
	manifest.ArtifactType = signature.BundleType
	manifest.Subject = &ocispec.Descriptor{MediaType: image.MediaType, Digest: image.Digest, Size: image.Size}
	manifest.Config = config
	manifest.Layers = []ocispec.Descriptor{content}
	manifest.Annotations = map[string]string{
		"dev.sigstore.bundle.content":       "dsse-envelope",
		"dev.sigstore.bundle.predicateType": predicateType,
	}
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	raw := rawManifest{mediaType: types.OCIManifestSchema1, content: encoded}
	return r.putManifest(ctx, r.name.Digest(digest.FromBytes(encoded).String()), raw)
}

func (r *Repository) uploadBytes(ctx context.Context, mediaType string, content []byte) (ocispec.Descriptor, error) {
	blob := static.NewLayer(content, types.MediaType(mediaType))
	err := r.retry(ctx, func() error { return r.pusher.Upload(ctx, r.name, blob) })
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}, err
}
