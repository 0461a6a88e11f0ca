package image

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const keepTagPrefix = "pin-"

// KeepTag returns the tag that Keep gives an image.
func KeepTag(kept digest.Digest) string {
	// Encoded would panic on a malformed digest, which an index may hold.
	_, encoded, _ := strings.Cut(kept.String(), ":")
	return keepTagPrefix + encoded
}

// IsCollected reports whether a form is a store that may delete the images which no tag names.
func (f Form) IsCollected() bool { return f == Registry || f == OCIFolder || f == Containerd }

// Keep gives an image a tag that no build moves, so that garbage collection leaves it alone.
// The reference says where the image was found, and its form must be one that IsCollected.
func Keep(ctx context.Context, found Reference, kept digest.Digest) error {
	tag := KeepTag(kept)
	target := Reference{Form: found.Form, Location: found.Repository()}
	tagged := Reference{Form: found.Form, Location: target.Location + ":" + tag}
	switch {
	case found.Form == OCIFolder:
		target.Location = found.Location
		tagged = Reference{Form: OCIFolder, Location: found.Location, Tag: tag}
	case found.Form == Containerd && strings.HasPrefix(found.Location, kept.Algorithm().String()+":"):
		// The image was named by its digest alone.
		target.Location = defaultRepository
		tagged.Location = defaultRepository + ":" + tag
	}
	// If the tag is there already, no right to write is needed.
	if opened, err := Open(ctx, tagged, ""); err == nil {
		opened.Close()
		if opened.Descriptor.Digest == kept {
			return nil
		}
	}

	destination, err := OpenDestination(ctx, target, Verification{})
	if err != nil {
		return err
	}
	defer destination.Close()
	if target.Form == OCIFolder {
		defer restoreModesLater(target.Location)()
	}
	return destination.Tag(ctx, kept, tag)
}

// restoreModesLater keeps the umask of whoever adds a tag from closing an OCI directory to its other readers.
func restoreModesLater(dir string) (restore func()) {
	modes := map[string]os.FileMode{}
	for _, name := range []string{ocispec.ImageIndexFile, ocispec.ImageLayoutFile} {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil {
			modes[path] = info.Mode().Perm()
		}
	}
	return func() {
		for path, mode := range modes {
			// Some filesystems have no modes.
			_ = os.Chmod(path, mode)
		}
	}
}
