package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

var errBlobMissing = errors.New("the registry lacks the blob")

// verifyBlob is an error unless the registry has a blob, with the right size.
// A registry hashes a blob when it receives it, so only a thorough check downloads it again.
func (r *Repository) verifyBlob(ctx context.Context, blob ocispec.Descriptor) error {
	if _, done := r.verified.Load(blob.Digest); done {
		return nil
	}
	var intact bool
	err := r.retry(ctx, func() error {
		stored, err := r.puller.Layer(ctx, r.name.Digest(blob.Digest.String()))
		if err != nil {
			return err
		}
		size, err := stored.Size()
		if err != nil {
			return err
		}
		if size == blob.Size && !r.thorough {
			intact = true
			return nil
		}
		// Some proxies misreport sizes, so the content decides.
		intact, err = hasContent(stored, blob)
		return err
	})
	switch {
	case isNotFound(err):
		return fmt.Errorf("%w %s", errBlobMissing, blob.Digest)
	case err != nil:
		return err
	case !intact:
		// Uploading it again would not help: a registry keeps the copy that it has.
		return fmt.Errorf("the registry's copy of the blob %s is corrupt; have its administrator delete that blob, and build again",
			blob.Digest)
	}
	r.verified.Store(blob.Digest, true)
	return nil
}

func isNotFound(err error) bool {
	answer := new(transport.Error)
	return errors.As(err, &answer) && answer.StatusCode == http.StatusNotFound
}

// hasContent downloads a blob, and is an error only if the download fails.
func hasContent(stored v1.Layer, blob ocispec.Descriptor) (bool, error) {
	content, err := stored.Compressed()
	if err != nil {
		return false, err
	}
	defer content.Close()
	verifier := blob.Digest.Verifier()
	_, err = io.Copy(verifier, content)
	// The library checks the digest too, and its error for a mismatch has no exported type.
	if err != nil && !strings.Contains(err.Error(), "error verifying") {
		return false, err
	}
	return verifier.Verified(), nil
}

// A verifyingReader fails in place of ending if the content does not match its digest.
type verifyingReader struct {
	io.ReadCloser
	digest   digest.Digest
	verifier digest.Verifier
}

func (v verifyingReader) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	_, _ = v.verifier.Write(p[:n])
	if errors.Is(err, io.EOF) && !v.verifier.Verified() {
		return n, damaged("the blob %s: %w", v.digest, errWrongDigest)
	}
	return n, err
}
