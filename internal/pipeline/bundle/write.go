package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/buildinfo"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/store"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/pipeline/workspace"
)

const parallelDownloads = 8

// CheckTarget returns an error if a bundle cannot be written at path, or would replace a file that is not a bundle.
func CheckTarget(path string) error {
	dir := filepath.Dir(path)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return errkind.Usage("there is no directory %s for the bundle; make it, or choose another file with -o", dir)
	}
	if !isReplaceable(path) {
		return errkind.Usage("%s exists, and is not a bundle; choose another file with -o", path)
	}
	return nil
}

// isReplaceable reports whether a file is a bundle, is empty, or cannot be opened, as one that is absent cannot.
func isReplaceable(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()

	header, err := tar.NewReader(file).Next()
	if err != nil {
		return errors.Is(err, io.EOF)
	}
	return header.Name == indexMember
}

// Write atomically writes a bundle of the accepted cells, and returns its size.
// The same content always gives the same bytes.
func Write(
	ctx context.Context, ws *workspace.Workspace, progress workspace.Progress, cells []locking.Cell, path string,
) (int64, error) {
	w := &writer{
		workspace: ws,
		index:     Index{Schema: schema, Stackbuild: buildinfo.Version, Images: []image.Pulled{}},
		cellFiles: layer.NewTree(ws.Home.Scratch()),
		stored:    map[string]string{},
	}
	defer w.cellFiles.Close()
	defer progress.Idle(path)

	progress.Step(path, "fetch", -1)
	downloads := store.PackagesOf(store.Runc)
	for _, cell := range cells {
		if cell.Build == nil {
			continue
		}
		if err := w.addCell(ctx, cell); err != nil {
			return 0, err
		}
		if err := w.addImages(ctx, cell); err != nil {
			return 0, err
		}
		downloads = append(downloads, store.EmulatorPackages(cell.Build.Platform)...)
		for _, input := range cell.Inputs {
			downloads = append(downloads, input.All()...)
		}
	}
	if err := w.addDownloads(ctx, downloads); err != nil {
		return 0, err
	}

	progress.Step(path, "write", -1)
	return w.writeFile(ctx, path)
}

// A writer gathers a bundle's content.
type writer struct {
	workspace *workspace.Workspace
	index     Index
	// cellFiles becomes cells.tar.
	cellFiles *layer.Tree
	// stored maps the name of each download and blob in the bundle to its path in the state directory.
	stored map[string]string
}

// addImages pulls the user-supplied images that a cell needs, and adds them.
func (w *writer) addImages(ctx context.Context, cell locking.Cell) error {
	for _, name := range slices.Sorted(maps.Keys(cell.Inputs)) {
		input := cell.Inputs[name]
		if input.Request.Kind != lock.Image {
			continue
		}
		source := workspace.SourceOf(cell.Declared, name)
		opened, sourceDigest, err := w.workspace.OpenSource(ctx, source, input.Image.Digest, nil)
		if err != nil {
			return err
		}
		w.addImage(opened, sourceDigest)
	}
	return nil
}

func (w *writer) addImage(opened *oci.Image, sourceDigest string) {
	isListed := slices.ContainsFunc(w.index.Images, func(other image.Pulled) bool {
		return other.Digest == sourceDigest
	})
	if !isListed {
		w.index.Images = append(w.index.Images, image.Pulled{Digest: sourceDigest, Local: opened.Descriptor})
	}

	blobs := append(slices.Clone(opened.Manifest.Layers), opened.Manifest.Config, opened.Descriptor)
	for _, blob := range blobs {
		w.stored[blobsDir+blob.Digest.Encoded()] = w.workspace.Blobs.Path(blob.Digest)
	}
}

// addDownloads fetches packages, each only once, and adds them.
func (w *writer) addDownloads(ctx context.Context, files []lock.File) error {
	byHash := map[string]lock.File{}
	for _, file := range files {
		byHash[file.SHA256] = file
	}
	distinct := slices.Collect(maps.Values(byHash))

	paths := make([]string, len(distinct))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for i, file := range distinct {
		group.Go(func() error {
			var err error
			paths[i], err = w.workspace.Downloads.Get(ctx, file)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	for i, file := range distinct {
		w.stored[downloadsDir+file.SHA256] = paths[i]
	}
	return nil
}

// A member is an entry of the bundle, and the file that has its content.
type member struct {
	name string
	path string
	mode int64
}

// writeFile completes the index and writes the bundle. It returns the size of the file.
func (w *writer) writeFile(ctx context.Context, path string) (int64, error) {
	cellsTar, err := os.CreateTemp(w.workspace.Home.Scratch(), "cells")
	if err != nil {
		return 0, err
	}
	defer os.Remove(cellsTar.Name())
	if err := errors.Join(w.cellFiles.WriteTar(ctx, cellsTar), cellsTar.Close()); err != nil {
		return 0, err
	}

	members := []member{
		{name: programMember, path: runningProgram, mode: 0o755},
		{name: cellsMember, path: cellsTar.Name(), mode: 0o644},
	}
	for _, name := range slices.Sorted(maps.Keys(w.stored)) {
		members = append(members, member{name: name, path: w.stored[name], mode: 0o644})
	}

	index := w.index
	index.Members = len(members)
	index.Program, err = localfile.Digest(runningProgram)
	if err != nil {
		return 0, err
	}
	index.CellsDigest, err = localfile.Digest(cellsTar.Name())
	if err != nil {
		return 0, err
	}

	file, err := atomicfile.Create(path)
	if err != nil {
		return 0, err
	}
	defer file.Discard()
	if err := writeArchive(ctx, file, index, members); err != nil {
		return 0, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	return size, file.Commit()
}

func writeArchive(ctx context.Context, file io.Writer, index Index, members []member) error {
	buffer := bufio.NewWriterSize(file, bufferBytes)
	archive := tar.NewWriter(buffer)

	indexJSON, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	header := tar.Header{Name: indexMember, Size: int64(len(indexJSON)), Mode: 0o644}
	if err := writeEntry(ctx, archive, header, bytes.NewReader(indexJSON)); err != nil {
		return err
	}

	for _, m := range members {
		if err := writeMember(ctx, archive, m); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffer.Flush())
}

func writeMember(ctx context.Context, archive *tar.Writer, m member) error {
	content, err := os.Open(m.path)
	if err != nil {
		return err
	}
	defer content.Close()

	info, err := content.Stat()
	if err != nil {
		return err
	}
	return writeEntry(ctx, archive, tar.Header{Name: m.name, Size: info.Size(), Mode: m.mode}, content)
}

// writeEntry gives every entry the same time, so that the bundle is reproducible.
func writeEntry(ctx context.Context, archive *tar.Writer, header tar.Header, content io.Reader) error {
	header.ModTime = layer.Epoch
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err := io.Copy(archive, layer.Interruptible(ctx, content))
	return err
}
