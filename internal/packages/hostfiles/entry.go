package hostfiles

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"stackbuild/internal/image/layer"
)

// A file is an entry of the directory that is being copied.
type file struct {
	// host is its absolute path, with no symlink in its directories.
	host string
	// relative is its path under the copied directory.
	relative string
	// mode has only the bits of its type.
	mode fs.FileMode
	// info is set at least for a regular file that is to be added.
	info fs.FileInfo
}

func newFile(host, relative string, info fs.FileInfo) file {
	return file{host: host, relative: relative, mode: info.Mode().Type(), info: info}
}

// An addFileFunc adds a regular file to a tree as name, and reports whether it has found a credential in it.
type addFileFunc func(ctx context.Context, tree *layer.Tree, f file, name string) (isCredential bool, err error)

// addEntry adds one file, symlink or empty directory of the host to a tree, as name. It skips sockets and devices.
func addEntry(
	ctx context.Context, tree *layer.Tree, f file, name string, addFile addFileFunc,
) (isCredential bool, err error) {
	if _, isWhiteout := layer.ParseWhiteout(name); isWhiteout {
		return false, fmt.Errorf("%s has a name that in an image removes a file; rename or exclude it", f.host)
	}
	switch {
	case f.mode.IsDir():
		tree.PutDir(name, 0o755)
	case f.mode == fs.ModeSymlink:
		target, err := os.Readlink(f.host)
		if err != nil {
			return false, err
		}
		tree.PutLink(name, target)
	case f.mode.IsRegular():
		return addFile(ctx, tree, f, name)
	}
	return false, nil
}

// addFileUnchecked is an addFileFunc that looks for no credential.
func addFileUnchecked(ctx context.Context, tree *layer.Tree, f file, name string) (bool, error) {
	opened, err := os.Open(f.host)
	if err != nil {
		return false, err
	}
	defer opened.Close()
	_, err = spool(ctx, tree, f, name, opened)
	return false, err
}

// addFileChecked is an addFileFunc that looks for a credential in what it has added.
func addFileChecked(ctx context.Context, tree *layer.Tree, f file, name string) (bool, error) {
	if _, err := addFileUnchecked(ctx, tree, f, name); err != nil {
		return false, err
	}
	entry, _ := tree.Get(name)
	return f.isCredential(entry.Open())
}

// checkFile is an addFileFunc that only looks for a credential, and adds nothing.
func checkFile(_ context.Context, _ *layer.Tree, f file, _ string) (bool, error) {
	opened, err := os.Open(f.host)
	if err != nil {
		return false, err
	}
	defer opened.Close()
	return f.isCredential(io.NewSectionReader(opened, 0, f.info.Size()))
}

// spool adds a regular file with the given content to a tree, and returns the tree's copy of that.
func spool(ctx context.Context, tree *layer.Tree, f file, name string, content io.Reader) (*io.SectionReader, error) {
	if f.info.Size() > layer.MaxBytes {
		return nil, layer.ErrTooLarge
	}
	if err := tree.PutFile(name, int64(f.info.Mode().Perm()), layer.Interruptible(ctx, content)); err != nil {
		return nil, err
	}
	entry, _ := tree.Get(name)
	return entry.Open(), nil
}
