// Package localfile opens, checks and backs up the files and directories that a user names as images or targets.
package localfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/errkind"
)

// Exists reports whether a path leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Digest returns the SHA-256 hash of a file's content.
func Digest(path string) (digest.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return digest.FromReader(file)
}

// IsOccupied reports whether writing a file at a path would destroy something: anything but an empty file.
func IsOccupied(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (!info.Mode().IsRegular() || info.Size() > 0)
}

// OpenRegular opens a regular file and returns its size.
// It refuses a pipe or a device, since opening or reading one might never end.
func OpenRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, &fs.PathError{Op: "open", Path: path, Err: errors.New("it is not a regular file")}
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

// OpenInput is OpenRegular for a path that the user gave. Its errors say what to check.
func OpenInput(path string) (*os.File, int64, error) {
	file, size, err := OpenRegular(path)
	if err != nil {
		return nil, 0, ExplainReadError(path, err)
	}
	return file, size, nil
}

// ExplainReadError turns an [fs.PathError] about an input into a message for the user.
func ExplainReadError(path string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read %s: %w; check its owner and mode", path, errors.Unwrap(err))
	}
	return errkind.Usage("cannot read %s: %v; check the path", path, errors.Unwrap(err))
}

// CheckDirTarget returns an error unless files could be published in a directory, which need not exist yet.
func CheckDirTarget(dir string) error {
	return checkWritable(dir, dir)
}

// CheckFileTarget returns an error unless a file could be published at a path, whose directory need not exist yet.
func CheckFileTarget(path string) error {
	return checkWritable(filepath.Dir(path), path)
}

// checkWritable tries to create a file in dir, or in its nearest ancestor that exists.
func checkWritable(dir, target string) error {
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dir = filepath.Dir(dir)
	}
	probe, err := atomicfile.CreateIn(dir)
	if err != nil {
		return fmt.Errorf("cannot publish to %s: %w; choose another directory with --to", target, errors.Unwrap(err))
	}
	probe.Discard()
	return nil
}
