package bundle

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/stack"
)

// A Bundle is a bundle that has been unpacked. Close it.
type Bundle struct {
	// Workspace is the one to build from the bundle in.
	//
	// Nothing proves that a bundle's images are those that their digests name, or that its locks describe their files
	// truly. So this workspace has a cache of its own, and no other build reuses what is derived from the bundle.
	Workspace *workspace.Workspace

	index Index
	// dir is the temporary directory that holds the content of cells.tar.
	dir string
}

// Open unpacks a bundle's downloads and images into the state directory, checking each against its hash.
func Open(ctx context.Context, ws *workspace.Workspace, path string) (*Bundle, error) {
	dir, err := os.MkdirTemp(ws.Home.Scratch(), "bundle")
	if err != nil {
		return nil, err
	}
	index, err := unpack(ctx, ws, path, dir)
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}

	b := &Bundle{Workspace: ws.WithCacheScope("bundle-" + index.id()), index: index, dir: dir}
	if err := b.recordImages(path); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close removes the cells' files. The downloads and images stay in the state directory.
func (b *Bundle) Close() {
	os.RemoveAll(b.dir)
}

// recordImages makes the bundle's images count as pulled, in the bundle's own workspace.
func (b *Bundle) recordImages(path string) error {
	for _, pulled := range b.index.Images {
		if digest.Digest(pulled.Digest).Validate() != nil {
			return errkind.Usage("%s is corrupt: %q is not an image's digest; make it again with `stackbuild bundle`",
				path, pulled.Digest)
		}
		if err := b.Workspace.RecordPulled(pulled); err != nil {
			return err
		}
	}
	return nil
}

// unpack puts a bundle's downloads and blobs in the workspace, and its cells' files in dir.
func unpack(ctx context.Context, ws *workspace.Workspace, bundlePath, dir string) (Index, error) {
	file, err := os.Open(bundlePath)
	if err != nil {
		return Index{}, errkind.Usage("cannot read the bundle: %w", err)
	}
	defer file.Close()

	archive := tar.NewReader(bufio.NewReaderSize(layer.Interruptible(ctx, file), bufferBytes))
	header, err := archive.Next()
	if err != nil || header.Name != indexMember {
		return Index{}, notABundleError(bundlePath)
	}
	index, err := readIndex(bundlePath, archive)
	if err != nil {
		return Index{}, err
	}

	for range index.Members {
		header, err := archive.Next()
		if err != nil {
			return Index{}, unpackError(ctx, bundlePath, "its list of members", err)
		}
		if err := unpackMember(ctx, ws, index, dir, header, archive); err != nil {
			return Index{}, unpackError(ctx, bundlePath, header.Name, err)
		}
	}
	return index, nil
}

// unpackMember checks one member against its hash and stores it. It ignores a member that it does not know.
func unpackMember(
	ctx context.Context, ws *workspace.Workspace, index Index, dir string, header *tar.Header, content io.Reader,
) error {
	if header.Size > layer.MaxBytes {
		return layer.ErrTooLarge
	}

	parent, hash := path.Split(header.Name)
	switch {
	case header.Name == cellsMember:
		extract := func(cells io.Reader) error { return layer.Apply(ctx, dir, cells) }
		return readVerified(content, index.CellsDigest, extract)
	case header.Name == programMember:
		return readVerified(content, index.Program, func(io.Reader) error { return nil })
	case parent == downloadsDir:
		return ws.Downloads.Put(hash, content)
	case parent == blobsDir:
		return ws.Blobs.Put(digest.NewDigestFromEncoded(digest.SHA256, hash), content)
	default:
		return nil
	}
}

// readVerified passes content to read, reads whatever is left, and checks that the whole has the wanted digest.
func readVerified(content io.Reader, want digest.Digest, read func(io.Reader) error) error {
	verifier := want.Verifier()
	content = io.TeeReader(content, verifier)
	if err := read(content); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	if !verifier.Verified() {
		return errors.New("its content does not match its digest")
	}
	return nil
}

// unpackError reports the bundle as corrupt, unless err comes from the disk or from an interrupt.
func unpackError(ctx context.Context, bundlePath, member string, err error) error {
	fromDisk := errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError))
	if fromDisk || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return corruptError(bundlePath, "it is cut short")
	}
	return corruptError(bundlePath, member+": "+err.Error())
}

// IsFromThisProgram reports whether the stackbuild inside the bundle is the one that is running.
func (b *Bundle) IsFromThisProgram() bool {
	running, err := localfile.Digest(runningProgram)
	return err == nil && running == b.index.Program
}

// StackFiles reads the bundle's cells, each of which is a stack file of its own.
// The overrides may set only secret variables, since the bundle holds the values of the rest.
func (b *Bundle) StackFiles(overrides stack.Overrides) ([]stack.File, error) {
	var files []stack.File
	unused := maps.Clone(overrides)
	for _, cell := range b.index.Cells {
		file, used, err := b.readCell(cell, overrides)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
		for _, name := range used {
			delete(unused, name)
		}
	}

	if len(unused) > 0 {
		first := slices.Sorted(maps.Keys(unused))[0]
		return nil, errkind.Usage("the bundle's cells have their variables set, apart from secrets; "+
			"leave out --var %s, or to change it, name the stack file too", first)
	}
	return files, nil
}

// readCell returns a cell's stack file, with its paths leading into the bundle, and the overrides that it used.
func (b *Bundle) readCell(cell Cell, overrides stack.Overrides) (stack.File, []string, error) {
	if !filepath.IsLocal(cell.Name) || strings.Contains(cell.Name, "/") {
		return stack.File{}, nil, corruptError("the bundle", "a cell's name is a path")
	}

	locate := func(path string) string { return b.locate(cell, path) }
	file, used, err := stack.ReadPacked(filepath.Join(b.dir, cell.Name, "stack.hcl"), overrides, locate)
	if err != nil {
		return stack.File{}, nil, err
	}

	for i, copied := range file.Cells[0].HostFiles() {
		if i < len(cell.Copies) {
			// These files were selected for this block alone, so its patterns need not be applied again.
			copied.Path = filepath.Join(b.dir, cell.filePath(cell.Copies[i]))
			copied.Preselected = true
		}
	}
	return file, used, nil
}

// locate returns where the content of a path in a cell's stack has been unpacked.
func (b *Bundle) locate(cell Cell, path string) string {
	number := cmp.Or(cell.Files[path], cell.Files[hashedPath(path)])
	if number > 0 {
		return filepath.Join(b.dir, cell.filePath(number))
	}
	// Wheels, archives and pins files are not among a cell's files. The lock is used in place of a missing one.
	return filepath.Join(b.dir, cell.Name, "absent", filepath.Base(path))
}
