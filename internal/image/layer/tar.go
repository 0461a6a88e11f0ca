package layer

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/pkg/archive"
)

// Epoch is the modification time of every file and image. It is the earliest time that a zip file can hold.
var Epoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// A MemberFunc is called with a member of a tar stream. The index counts the members from 0.
type MemberFunc func(index int, header *tar.Header, content io.Reader) error

// WalkTar calls visit for each member of a tar stream, and enforces the size limits.
// It is up to visit to check the members' names.
func WalkTar(stream io.Reader, visit MemberFunc) error {
	reader := tar.NewReader(stream)
	var tally Tally
	for index := 0; ; index++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := tally.Add(header.Size); err != nil {
			return err
		}
		if err := visit(index, header, reader); err != nil {
			return err
		}
	}
}

// A Placer maps the path of an archive's member to its path in a tree. It returns "" to leave the member out.
type Placer func(member string) string

// ReadTar adds the files and links of a tar stream.
func (t *Tree) ReadTar(ctx context.Context, stream io.Reader, place Placer) error {
	return WalkTar(Interruptible(ctx, stream), func(_ int, header *tar.Header, content io.Reader) error {
		return t.AddMember(header, content, place)
	})
}

// AddMember adds a regular file or a link, and skips any other member. A hard link becomes a copy of its original.
func (t *Tree) AddMember(header *tar.Header, content io.Reader, place Placer) error {
	member, err := MemberPath(header.Name)
	if err != nil {
		return err
	}
	name := place(member)
	if name == "" {
		return nil
	}

	switch header.Typeflag {
	case tar.TypeReg:
		return t.PutFile(name, header.Mode, content)
	case tar.TypeSymlink:
		t.PutLink(name, header.Linkname)
	case tar.TypeLink:
		linked := path.Clean(strings.TrimLeft(header.Linkname, "/"))
		original, found := t.Get(place(linked))
		if !found {
			return fmt.Errorf("its entry %q is a hard link to %q, which is missing", member, header.Linkname)
		}
		t.Put(name, original)
	}
	return nil
}

// WriteTar writes the tree as a canonical tar: sorted, with every parent directory, and with Epoch as every time.
func (t *Tree) WriteTar(ctx context.Context, w io.Writer) error {
	entries, err := t.entriesWithParents()
	if err != nil {
		return err
	}
	var tally Tally
	for _, entry := range entries {
		if err := tally.Add(entry.Open().Size()); err != nil {
			return err
		}
	}

	writer := tar.NewWriter(w)
	buffer := make([]byte, CopyBufferSize)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		content := entry.Open()
		header := tar.Header{
			Typeflag: entry.Type,
			Name:     name[1:],
			Linkname: entry.Link,
			Mode:     entry.Mode,
			Uid:      entry.UID,
			Gid:      entry.GID,
			Size:     content.Size(),
			ModTime:  Epoch,
			Format:   tar.FormatPAX,
		}
		if entry.Type == tar.TypeDir {
			header.Name += "/"
		}
		if err := writer.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(writer, Interruptible(ctx, content), buffer); err != nil {
			return err
		}
	}
	return writer.Close()
}

// entriesWithParents returns the tree's entries together with the directories that they imply.
func (t *Tree) entriesWithParents() (map[string]Entry, error) {
	entries := maps.Clone(t.entries)
	for name := range t.entries {
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			parent, found := entries[dir]
			if !found {
				entries[dir] = Entry{Type: tar.TypeDir, Mode: PlainDirectory.Mode}
			} else if parent.Type != tar.TypeDir {
				return nil, fmt.Errorf("%s lies under %s, which is not a directory", name, dir)
			}
		}
	}
	return entries, nil
}

// Extract writes the tree into a directory.
func (t *Tree) Extract(ctx context.Context, dir string) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(t.WriteTar(ctx, writer))
	}()
	return Apply(ctx, dir, reader)
}

// Apply unpacks a stream that [Tree.WriteTar] wrote into a directory.
func Apply(ctx context.Context, dir string, stream io.Reader) error {
	var tally Tally
	filter := func(header *tar.Header) (bool, error) {
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeSymlink, tar.TypeDir:
			return true, tally.Add(header.Size)
		default:
			return false, fmt.Errorf("its entry %q is not a file, a link or a directory", header.Name)
		}
	}
	_, err := archive.Apply(ctx, dir, Interruptible(ctx, stream), archive.WithNoSameOwner(), archive.WithFilter(filter))
	return err
}
