// Package modulefiles lays out pinned images in a directory for a cluster's users:
//
//	images/                 a SIF file or a squashfs for each image (images.go)
//	commands/               scripts, such as python, that run a program in an image (commands.go)
//	edf/                    the files from which CSCS's Container Engine starts an image (definitions.go)
//	modules/lmod/, tcl/     module files that put those scripts on PATH (modules.go)
//	revoked/                the warnings that the modules of revoked images print (notices.go)
//
// A running job may have images and commands open. They are therefore named by their content,
// and are never rewritten or removed.
package modulefiles

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/errkind"
)

// A Dir is the absolute path of an installation.
type Dir string

// NewDir checks that a path is suitable for an installation. It does not create the directory.
func NewDir(path string) (Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if strings.Contains(path, ":") || strings.ContainsFunc(path, unicode.IsControl) {
		return "", errkind.Usage("%q cannot be on a PATH; "+
			"give --install a directory with no colon or control character", path)
	}
	return Dir(path), nil
}

func (d Dir) join(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

// Make creates the installation's directory under the umask, if it does not exist.
// Everything inside it takes its access from that directory.
func (d Dir) Make() error {
	if err := os.MkdirAll(string(d), 0o777); err != nil {
		return d.unwritableError(err)
	}
	if err := makeDir(d.imagesDir()); err != nil {
		return d.unwritableError(err)
	}
	return nil
}

// Lock makes other installers wait.
func (d Dir) Lock(ctx context.Context) (unlock func(), err error) {
	unlock, err = atomicfile.LockAmongWriters(ctx, d.join(".lock"))
	if err != nil {
		return nil, d.unwritableError(err)
	}
	return unlock, nil
}

func (d Dir) unwritableError(cause error) error {
	return fmt.Errorf("cannot install in %s: %w; give --install a directory that you can write, "+
		"on a filesystem with locks", d, cause)
}
