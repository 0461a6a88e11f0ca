package modulefiles

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/flat"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/site/runtimes"
)

func (d Dir) imagesDir() string {
	return d.join("images")
}

// fileStem returns the name, without an extension, of the files that belong to an image.
func fileStem(pinned digest.Digest) string {
	return pinned.Algorithm().String() + "-" + pinned.Encoded()
}

// Image returns the reference of an image's file, whether or not it exists.
func (d Dir) Image(pinned digest.Digest, form oci.Form) oci.Reference {
	return oci.Reference{Form: form, Location: filepath.Join(d.imagesDir(), fileStem(pinned)+form.Extension())}
}

// HasImage reports whether an image is installed in a given form.
func (d Dir) HasImage(pinned digest.Digest, form oci.Form) bool {
	info, err := os.Stat(d.Image(pinned, form).Location)
	return err == nil && info.Mode().IsRegular()
}

// InstalledForms returns the forms in which an image is installed.
func (d Dir) InstalledForms(pinned digest.Digest) []oci.Form {
	var forms []oci.Form
	for _, runtime := range runtimes.All() {
		form := runtime.InstallForm
		if !runtime.KeepsOwnImages && !slices.Contains(forms, form) && d.HasImage(pinned, form) {
			forms = append(forms, form)
		}
	}
	return forms
}

// IsCorrupt reports whether an image's file exists, but is truncated or holds another image.
func (d Dir) IsCorrupt(ctx context.Context, pinned digest.Digest, form oci.Form) bool {
	if !d.HasImage(pinned, form) {
		return false
	}
	opened, err := (image.Access{}).Open(ctx, d.Image(pinned, form), "")
	if err != nil {
		// Any other kind of error says nothing about the file's content.
		return errkind.ExitStatus(err) == errkind.ExitUsage
	}
	defer opened.Close()

	// The file is either a conversion of the pinned image, or a copy of a pinned file.
	source := opened.MadeFrom()
	return source != "" && source != pinned && opened.Descriptor.Digest != pinned
}

// AddImage writes an image's file in the given form.
func (d Dir) AddImage(ctx context.Context, from *oci.Image, form oci.Form) error {
	to := d.Image(from.Descriptor.Digest, form)
	file, err := flat.Pack(ctx, from, to)
	if err != nil {
		return fmt.Errorf("write %s: %w", to.Location, err)
	}
	return commit(file, 0o444)
}

// UnusedImages returns the image files that belong to none of the given digests,
// and that no module loads. Such a module may come from another pins file.
func (d Dir) UnusedImages(pinned []digest.Digest) []string {
	isPinned := map[string]bool{}
	for _, each := range pinned {
		isPinned[fileStem(each)] = true
	}

	var unused []string
	files, _ := os.ReadDir(d.imagesDir())
	for _, file := range files {
		stem := strings.TrimSuffix(file.Name(), filepath.Ext(file.Name()))
		_, hash, _ := strings.Cut(stem, "-")
		isImage := strings.HasPrefix(stem, "sha") && len(hash) >= pins.ShortDigestLength
		if isImage && !isPinned[stem] && !d.hasModuleUnderAnyName(hash[:pins.ShortDigestLength]) {
			unused = append(unused, filepath.Join(d.imagesDir(), file.Name()))
		}
	}
	return unused
}
