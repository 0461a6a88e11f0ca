package flat

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/squashfs"
)

// CheckTarget finds out before a build whether its image could be written to a file.
func CheckTarget(target oci.Reference) error {
	if localfile.IsOccupied(target.Location) {
		form, isImage, err := oci.DetectForm(target.Location)
		if err != nil || !isImage || form != target.Form {
			return errkind.Usage("cannot publish to %s: it exists, and is no %s file; choose another file with --to",
				target.Location, strings.TrimSuffix(string(target.Form), ":"))
		}
	}
	return localfile.CheckFileTarget(target.Location)
}

// Pack writes an image as a SIF file or a squashfs, beside its target. The bytes depend only on the image.
// The caller commits or discards the file.
func Pack(ctx context.Context, from *oci.Image, target oci.Reference) (*atomicfile.File, error) {
	if err := os.MkdirAll(filepath.Dir(target.Location), 0o777); err != nil {
		return nil, err
	}
	file, err := atomicfile.Create(target.Location)
	if err != nil {
		return nil, err
	}

	if from.Reference.Form == target.Form {
		err = copyFile(ctx, from, file)
	} else {
		err = convert(ctx, from, target.Form, file.File)
	}
	if err == nil {
		// Syncing makes a full disk show now, and not when other files have been committed.
		err = file.Sync()
	}
	if err != nil {
		file.Discard()
		return nil, err
	}
	return file, nil
}

// copyFile copies an image that has the right form already. That keeps its digest, and any signature in it.
func copyFile(ctx context.Context, from *oci.Image, to io.Writer) error {
	content, err := from.Source.OpenBlob(ctx, from.Descriptor)
	if err != nil {
		return err
	}
	defer content.Close()

	verifier := from.Descriptor.Digest.Verifier()
	copyAndHash := oci.CopyTo(io.MultiWriter(to, verifier))
	if err := copyAndHash(layer.Interruptible(ctx, content)); err != nil {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("%s changed while it was copied; try again", from.Reference)
	}
	return nil
}

// convert writes an image of any other form into an empty file.
func convert(ctx context.Context, from *oci.Image, form oci.Form, file *os.File) error {
	var start int64
	if form == oci.SIF {
		start = sifPartitionOffset
	}
	writer := squashfs.NewWriter(file, start)
	root, err := mergeLayers(ctx, from, writer)
	if err != nil {
		return err
	}
	if err := root.addRuntimeFiles(from, form); err != nil {
		return from.Reference.ExplainCorruption(err)
	}
	size, err := writer.Finish(ctx, root.tree)
	if err != nil {
		return err
	}
	if err := file.Truncate(start + size); err != nil {
		return err
	}

	if form == oci.SIF {
		return wrapInSIF(from, file, size)
	}
	return nil
}
