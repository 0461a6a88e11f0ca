package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// MaxMetadataBytes is the size of the largest file that is read into memory whole.
const MaxMetadataBytes = 64 << 20

// An Entry is a file, a symbolic link or a directory in a [Tree].
type Entry struct {
	Type     byte // tar.TypeReg, tar.TypeSymlink or tar.TypeDir
	Mode     int64
	UID, GID int
	Link     string
	content  *io.SectionReader
	// recordHash is set by [Tree.PutHashedFile].
	recordHash string
}

// Open returns a file's content. The content of any other entry is empty.
func (e Entry) Open() *io.SectionReader {
	if e.content == nil {
		return io.NewSectionReader(bytes.NewReader(nil), 0, 0)
	}
	return io.NewSectionReader(e.content, 0, e.content.Size())
}

// A Tree maps absolute paths to entries. The content of files is spooled to unlinked temporary files,
// which vanish with the process.
type Tree struct {
	entries map[string]Entry
	scratch string

	// spool is created for the first file. It is written through buffer, and holds spooledBytes.
	spool        *os.File
	buffer       *bufio.Writer
	spooledBytes int64
	// openSpools are the tree's own spool and those of the trees that it has absorbed.
	openSpools []*os.File
}

// NewTree returns an empty tree that spools in the directory scratch. The caller must close it.
func NewTree(scratch string) *Tree {
	return &Tree{entries: map[string]Entry{}, scratch: scratch}
}

// Close frees the tree's disk space.
func (t *Tree) Close() {
	for _, spool := range t.openSpools {
		spool.Close()
	}
}

// Paths returns every path, sorted.
func (t *Tree) Paths() []string {
	return slices.Sorted(maps.Keys(t.entries))
}

// Get returns the entry at a path.
func (t *Tree) Get(name string) (Entry, bool) {
	entry, found := t.entries[name]
	return entry, found
}

// Holds reports whether the tree has anything under a directory.
func (t *Tree) Holds(dir string) bool {
	for name := range t.entries {
		if strings.HasPrefix(name, dir+"/") {
			return true
		}
	}
	return false
}

// ReadFile returns the content of a small file, or nil if there is none.
func (t *Tree) ReadFile(name string) ([]byte, error) {
	entry, found := t.entries[name]
	if !found {
		return nil, nil
	}
	if entry.Open().Size() > MaxMetadataBytes {
		return nil, fmt.Errorf("%s is too large for a metadata file", name)
	}
	return io.ReadAll(entry.Open())
}

// Resolve follows the symbolic links in a path, inside the tree. The result need not exist.
// It is "/" if the links form a loop or lead to a path that is too long.
func (t *Tree) Resolve(name string) string {
	// A node is its own path. A tree does not list its directories, so anything but a link counts as one.
	lookup := func(dir, base string) (Child[string], error) {
		child := Child[string]{Node: dir + "/" + base, Type: tar.TypeDir}
		if entry := t.entries[child.Node]; entry.Type == tar.TypeSymlink {
			child.Type = tar.TypeSymlink
			child.Link = entry.Link
		}
		return child, nil
	}
	_, resolved, err := FollowPath("", name, lookup)
	if err != nil {
		return "/"
	}
	return resolved
}

// Put sets the entry at a path.
func (t *Tree) Put(name string, entry Entry) {
	t.entries[name] = entry
}

// Remove drops the entry at a path.
func (t *Tree) Remove(name string) {
	delete(t.entries, name)
}

// PutLink adds a symbolic link.
func (t *Tree) PutLink(name, target string) {
	t.Put(name, Entry{Type: tar.TypeSymlink, Mode: 0o777, Link: target})
}

// PutDir adds a directory. Only those that are empty or have a special mode need adding.
func (t *Tree) PutDir(name string, mode int64) {
	t.Put(name, Entry{Type: tar.TypeDir, Mode: mode})
}

// PutBytes adds a small file.
func (t *Tree) PutBytes(name string, mode int64, data []byte) {
	content := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	t.Put(name, Entry{Type: tar.TypeReg, Mode: canonicalMode(mode), content: content})
}

// PutFile adds a file of any size.
func (t *Tree) PutFile(name string, mode int64, content io.Reader) error {
	entry, err := t.Spool(mode, content)
	if err != nil {
		return err
	}
	t.Put(name, entry)
	return nil
}

// Spool stores a file's content and returns its entry, without giving it a path.
// The entry is valid until the tree is closed.
func (t *Tree) Spool(mode int64, content io.Reader) (Entry, error) {
	if t.spool == nil {
		if err := t.createSpool(); err != nil {
			return Entry{}, err
		}
	}
	start := t.spooledBytes
	size, err := t.buffer.ReadFrom(io.LimitReader(content, MaxBytes-start+1))
	if err := errors.Join(err, t.buffer.Flush()); err != nil {
		return Entry{}, err
	}
	t.spooledBytes += size
	if t.spooledBytes > MaxBytes {
		return Entry{}, ErrTooLarge
	}
	return Entry{Type: tar.TypeReg, Mode: canonicalMode(mode), content: io.NewSectionReader(t.spool, start, size)}, nil
}

func (t *Tree) createSpool() error {
	spool, err := os.CreateTemp(t.scratch, "spool")
	if err != nil {
		return err
	}
	t.spool = spool
	// The wrapper hides the file's ReadFrom, which would bypass the buffer and allocate its own for each file.
	t.buffer = bufio.NewWriterSize(struct{ io.Writer }{spool}, 128<<10)
	t.openSpools = append(t.openSpools, spool)
	return os.Remove(spool.Name())
}

// Absorb moves every entry of other into t, replacing those at the same paths. It takes over other's spools too.
func (t *Tree) Absorb(other *Tree) {
	maps.Copy(t.entries, other.entries)
	t.openSpools = append(t.openSpools, other.openSpools...)
	other.openSpools = nil
}

// Subtree returns what lies under a directory, rooted there. It is valid until t is closed.
func (t *Tree) Subtree(dir string) *Tree {
	sub := NewTree(t.scratch)
	for name, entry := range t.entries {
		if rest, inside := strings.CutPrefix(name, dir+"/"); inside {
			sub.Put("/"+rest, entry)
		}
	}
	return sub
}

// MoveUnder moves every entry under a directory.
func (t *Tree) MoveUnder(dir string) {
	moved := make(map[string]Entry, len(t.entries))
	for name, entry := range t.entries {
		moved[dir+name] = entry
	}
	t.entries = moved
}

// canonicalMode keeps only whether a file is executable, so that no umask shows in a layer.
func canonicalMode(mode int64) int64 {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}
