package install

import (
	"archive/zip"
	"bufio"
	"context"
	"io"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/flate"

	"stackbuild/internal/image/layer"
)

// maxLinkBytes is the longest target that a symbolic link can have.
const maxLinkBytes = 4096

// newInflater returns a decompressor that reuses its buffers, so only one member may be open at a time.
func newInflater() zip.Decompressor {
	// With flate's own small buffer, reading the file would take a tenth of the time.
	buffered := bufio.NewReaderSize(nil, 256<<10)
	inflater := flate.NewReader(buffered)
	return func(compressed io.Reader) io.ReadCloser {
		buffered.Reset(compressed)
		_ = inflater.(flate.Resetter).Reset(buffered, nil) // It cannot fail.
		return inflater
	}
}

// openZip opens a zip file that is within the size limits. Its members must be read one after another.
func openZip(download string) (*zip.ReadCloser, error) {
	archive, err := zip.OpenReader(download)
	if err != nil {
		return nil, err
	}
	archive.RegisterDecompressor(zip.Deflate, newInflater())
	if err := layer.CheckZip(&archive.Reader); err != nil {
		archive.Close()
		return nil, err
	}
	return archive, nil
}

// unpackZipSource unpacks a source archive without its top directory, if it has one.
func unpackZipSource(ctx context.Context, tree *layer.Tree, download string, target Target) error {
	archive, err := openZip(download)
	if err != nil {
		return err
	}
	defer archive.Close()

	var members []*zip.File
	var paths []string
	for _, member := range archive.File {
		relative, err := layer.RelativePath(member.Name)
		if err != nil {
			return err
		}
		// macOS adds a directory of file attributes beside the top one.
		if !member.FileInfo().IsDir() && !strings.HasPrefix(relative, "__MACOSX/") {
			members = append(members, member)
			paths = append(paths, relative)
		}
	}

	top := topDirectory(paths)
	for i, member := range members {
		name := target.destination(strings.TrimPrefix(paths[i], top))
		if name == "" {
			continue
		}
		if err := addZipMember(ctx, tree, name, member); err != nil {
			return err
		}
	}
	return nil
}

// topDirectory returns the directory that all the paths start with, including its slash, or "".
func topDirectory(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	first, _, _ := strings.Cut(paths[0], "/")
	for _, name := range paths {
		if !strings.HasPrefix(name, first+"/") {
			return ""
		}
	}
	return first + "/"
}

func addZipMember(ctx context.Context, tree *layer.Tree, name string, member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if member.Mode()&fs.ModeSymlink == 0 {
		return tree.PutFile(name, int64(member.Mode().Perm()), layer.Interruptible(ctx, content))
	}

	link, err := io.ReadAll(io.LimitReader(content, maxLinkBytes))
	if err != nil {
		return err
	}
	tree.PutLink(name, string(link))
	return nil
}
