package rootfs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"golang.org/x/sync/errgroup"

	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
)

const (
	// maxFileBytes limits one file whose content is kept. It allows for the package database of a large distribution.
	maxFileBytes = 256 << 20
	// maxKeptBytes limits all the content and paths that are kept of one layer.
	maxKeptBytes = 1 << 30
	// maxPathBytes is the kernel's limit.
	maxPathBytes = 4096
	maxPathDepth = 100
	// maxInMemory is the size above which an ELF file passes through the scratch directory.
	maxInMemory = 16 << 20
)

var errTooMuchText = errkind.Usage(
	"its names and package metadata are over the limit of 256 MiB a file or 1 GiB in all")

// A Reader makes layers of archives. It holds one ELF file of a tar at a time.
type Reader struct {
	// Keep reports whether a file's content will be asked for.
	Keep func(name string) bool
	// Scratch is the directory for large files, which are unlinked at once.
	Scratch string
}

// Tar reads a layer as it streams past.
func (r Reader) Tar(ctx context.Context, stream io.Reader) (Layer, error) {
	archive := r.newArchiveReader()
	var entries Layer
	err := layer.WalkTar(layer.Interruptible(ctx, stream), func(_ int, header *tar.Header, content io.Reader) error {
		entry, err := archive.readTarMember(header, content)
		entries = append(entries, entry)
		return err
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// Tree reads a layer that is yet to be written.
func (r Reader) Tree(tree *layer.Tree) (Layer, error) {
	var entries Layer
	for _, name := range tree.Paths() {
		member, _ := tree.Get(name)
		content := member.Open()
		entry := Entry{
			Path:       name,
			Type:       member.Type,
			Link:       member.Link,
			Size:       content.Size(),
			Attributes: unusualDirectory(member.Type, member.Attributes()),
		}
		if member.Type == tar.TypeReg && isHashed(name, entry.Size) {
			var err error
			entry.Hash, err = member.RecordHash()
			if err != nil {
				return nil, err
			}
		}
		switch {
		case member.Type != tar.TypeReg:
		case r.Keep(name):
			kept, err := readExactly(content, content.Size())
			if err != nil {
				return nil, err
			}
			entry.Content = kept
		default:
			entry.Object = elffile.Read(content)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Zip reads the members of a zip file in parallel. place gives each member its path.
func (r Reader) Zip(ctx context.Context, zipFile *zip.Reader, place layer.Placer) (Layer, error) {
	if err := layer.CheckZip(zipFile); err != nil {
		return nil, err
	}
	zipFile.RegisterDecompressor(zip.Deflate, flate.NewReader)

	archive := r.newArchiveReader()
	entries := make(Layer, len(zipFile.File))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallelism())
	for i, member := range zipFile.File {
		name, err := archive.addPath(member.Name)
		if err != nil {
			_ = group.Wait()
			return nil, err
		}
		group.Go(func() error {
			if member.FileInfo().IsDir() || ctx.Err() != nil {
				return ctx.Err()
			}
			content, err := member.Open()
			if err != nil {
				return err
			}
			defer content.Close()
			size := int64(member.UncompressedSize64)
			entries[i], err = archive.readFile(place(name[1:]), size, layer.Interruptible(ctx, content))
			return err
		})
	}
	return entries, group.Wait()
}

// An archiveReader reads the members of one archive, and enforces the limits on what is kept of it.
type archiveReader struct {
	Reader
	keptBytes atomic.Int64
	// paths holds the entries, and the directories that they imply.
	paths map[string]bool
}

func (r Reader) newArchiveReader() *archiveReader {
	return &archiveReader{Reader: r, paths: map[string]bool{}}
}

// readTarMember makes the entry of one member of a tar.
func (a *archiveReader) readTarMember(header *tar.Header, content io.Reader) (Entry, error) {
	name, err := a.addPath(header.Name)
	if err != nil {
		return Entry{}, err
	}
	keptBytes := a.keptBytes.Add(int64(len(name) + len(header.Linkname)))
	if keptBytes > maxKeptBytes || len(header.Linkname) > maxPathBytes {
		return Entry{}, errTooMuchText
	}

	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return a.readFile(name, header.Size, content)
	case tar.TypeLink:
		original, err := absolutePath(header.Linkname)
		return Entry{Path: name, Type: tar.TypeLink, Link: original}, err
	}
	attributes := layer.Attributes{Mode: header.Mode & 0o7777, UID: header.Uid, GID: header.Gid}
	return Entry{
		Path:       name,
		Type:       header.Typeflag,
		Link:       header.Linkname,
		Attributes: unusualDirectory(header.Typeflag, attributes),
	}, nil
}

// addPath returns a member's absolute path, and counts it and its parents against the limit on entries.
func (a *archiveReader) addPath(member string) (string, error) {
	name, err := absolutePath(member)
	if err != nil {
		return "", err
	}
	for dir := name; dir != "" && !a.paths[dir]; dir = dir[:strings.LastIndexByte(dir, '/')] {
		a.paths[dir] = true
		if len(a.paths) > layer.MaxEntries {
			return "", layer.ErrTooLarge
		}
	}
	return name, nil
}

// readFile makes the entry of a regular file. It may be called concurrently.
func (a *archiveReader) readFile(name string, size int64, content io.Reader) (Entry, error) {
	if !isHashed(name, size) {
		return a.readContent(name, size, content)
	}
	digest := sha256.New()
	entry, err := a.readContent(name, size, io.TeeReader(content, digest))
	if err != nil {
		return entry, err
	}
	entry.Hash, err = finishHash(digest, content)
	return entry, err
}

// readContent makes an entry with a file's text or its ELF object. It may leave part of the file unread.
func (a *archiveReader) readContent(name string, size int64, content io.Reader) (Entry, error) {
	entry := Entry{Path: name, Type: tar.TypeReg, Size: size}
	var err error
	if !a.Keep(name) {
		entry.Object, err = a.parseELF(content, size)
		return entry, err
	}
	if a.keptBytes.Add(size) > maxKeptBytes {
		return entry, errTooMuchText
	}
	entry.Content, err = readExactly(content, size)
	return entry, err
}

// parseELF returns nil for any other kind of file. Parsing needs random access, so it copies the stream first.
func (a *archiveReader) parseELF(content io.Reader, size int64) (*elffile.Object, error) {
	magic, err := readExactly(content, min(size, 4))
	if err != nil || !elffile.IsELF(magic) {
		return nil, err
	}
	content = io.MultiReader(bytes.NewReader(magic), content)

	if size <= maxInMemory {
		data, err := readExactly(content, size)
		if err != nil {
			return nil, err
		}
		return elffile.Read(io.NewSectionReader(bytes.NewReader(data), 0, size)), nil
	}

	spool, err := os.CreateTemp(a.Scratch, "spool")
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return nil, err
	}
	// The wrapper hides the file's ReadFrom, which would ignore the buffer.
	writer := struct{ io.Writer }{spool}
	if _, err := io.CopyBuffer(writer, io.LimitReader(content, size), make([]byte, layer.CopyBufferSize)); err != nil {
		return nil, err
	}
	return elffile.Read(io.NewSectionReader(spool, 0, size)), nil
}

// absolutePath returns a member's path in the root. It refuses one that leads outside or exceeds the limits.
func absolutePath(member string) (string, error) {
	relative, err := layer.MemberPath(member)
	if err != nil {
		return "", errkind.Usage("%w", err)
	}
	if len(relative) > maxPathBytes || strings.Count(relative, "/") > maxPathDepth {
		return "", errkind.Usage("it has a path that is over the limit of 4096 bytes or 100 directories")
	}
	return path.Join("/", relative), nil
}

// readExactly reads size bytes into memory.
func readExactly(content io.Reader, size int64) ([]byte, error) {
	if size > maxFileBytes {
		return nil, errTooMuchText
	}
	data := make([]byte, size)
	_, err := io.ReadFull(content, data)
	return data, err
}
