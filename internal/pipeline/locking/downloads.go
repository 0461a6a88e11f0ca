package locking

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/lock"
	"stackbuild/internal/stack"
)

// pinDownload returns file with the name, hash and size of the download in a block.
// input is the name under which the lock has that file.
func (c *cellLocker) pinDownload(
	ctx context.Context, input string, file lock.File, block stack.Download,
) (lock.File, error) {
	file.FileName = block.FileName
	file.SHA256 = block.SHA256
	file.Address = addressOf(block)
	isMissing := block.Path != "" && doesNotExist(block.Path)
	isElsewhere := isMissing || block.URL != ""

	// The lock's hash is used if the stack gives the same one. If the stack gives none, it is used for a file that
	// is not on this machine, such as a git commit. A local file is hashed again, since it may have changed.
	for _, stored := range c.stored.Inputs[input].All() {
		isSameDownload := stored.From == file.From && stored.FileName == file.FileName
		if isSameDownload && (stored.SHA256 == file.SHA256 || file.SHA256 == "" && isElsewhere) {
			file.SHA256 = stored.SHA256
			file.Size = stored.Size
			return file, nil
		}
	}

	if c.options.Offline && isElsewhere {
		return lock.File{}, errOffline
	}
	if isMissing {
		return lock.File{}, errkind.Usage("%s: there is no %s; a path is relative to its stack file",
			block.Location, block.Path)
	}
	file, err := c.planner.workspace.Downloads.Complete(ctx, file)
	return file, locateUsageError(block.Location, err)
}

// addressOf returns a block's URL, or a file URL for its path.
func addressOf(block stack.Download) string {
	if block.URL != "" {
		return block.URL
	}
	path, _ := filepath.Abs(block.Path)
	address := url.URL{Scheme: "file", Path: path}
	return address.String()
}

func doesNotExist(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// locateUsageError puts a line of the stack file before a usage error. It returns any other error, or nil, as it is.
func locateUsageError(location string, err error) error {
	if errkind.ExitStatus(err) != errkind.ExitUsage {
		return err
	}
	return errkind.Usage("%s: %w", location, err)
}
