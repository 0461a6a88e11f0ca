package publish

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/image/flat"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/locking"
)

// flatFiles holds the SIF files, squashfs files and wheels that one command has staged.
type flatFiles struct {
	scratch  string
	download func(context.Context, lock.File) (string, error)

	mutex sync.Mutex
	// staged holds the files of each target, after its fields have been filled in. Only wheels have several.
	staged map[oci.Reference][]stagedFile
}

// A stagedFile is complete, but has a hidden name until Commit renames it to path.
type stagedFile struct {
	*atomicfile.File
	path string
}

func newFlatFiles(transport Transport) *flatFiles {
	return &flatFiles{
		scratch:  transport.Scratch,
		download: transport.Download,
		staged:   map[oci.Reference][]stagedFile{},
	}
}

// flatTemplate returns the path of a flat target. If the target of a SIF or squashfs file is a directory,
// the files in it are named after their cells.
func flatTemplate(target oci.Reference) (pathTemplate, error) {
	path := target.Location
	if target.Form != oci.Wheels && namesDirectory(path) {
		path = filepath.Join(path, string(defaultTemplate)+target.Form.Extension())
	}
	return parsePathTemplate(path)
}

func namesDirectory(path string) bool {
	if strings.HasSuffix(path, "/") {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// stage writes the files of one flat target, under hidden names.
func (f *flatFiles) stage(ctx context.Context, cell locking.Cell, built *oci.Image, to oci.Reference) error {
	files, err := f.pack(ctx, cell, built, to)
	if err != nil {
		return err
	}

	f.mutex.Lock()
	defer f.mutex.Unlock()
	// There may be earlier files, because a cell is built again if its builder dies.
	discard(f.staged[to])
	f.staged[to] = files
	return nil
}

func (f *flatFiles) pack(
	ctx context.Context, cell locking.Cell, built *oci.Image, to oci.Reference,
) ([]stagedFile, error) {
	if to.Form == oci.Wheels {
		return f.packWheels(ctx, cell, built, to)
	}
	file, err := flat.Pack(ctx, built, to)
	if err != nil {
		return nil, err
	}
	return []stagedFile{{File: file, path: to.Location}}, nil
}

// find returns the files that were staged for a target.
func (f *flatFiles) find(to oci.Reference) ([]stagedFile, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()

	files := f.staged[to]
	if files == nil {
		return nil, fmt.Errorf("only the run that builds an image can write %s; build again, with no --shard", to)
	}
	return files, nil
}

// commit gives a target's staged files their final names.
func (f *flatFiles) commit(to oci.Reference) error {
	files, err := f.find(to)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := file.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// close removes the files that were not committed.
func (f *flatFiles) close() {
	for _, files := range f.staged {
		discard(files)
	}
}

func discard(files []stagedFile) {
	for _, file := range files {
		file.Discard()
	}
}
