package hostfiles

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/image/layer"
)

// A Hasher computes the digest of the files that one copy adds to a tree.
//
// Directories, ignore files and links are read every time. Only what follows from a regular file's content is
// remembered from one copy to the next, for as long as the file keeps its paths and its identity.
type Hasher struct {
	// keepContent puts the content of files in the tree, and so reads every one. Otherwise they are empty there.
	keepContent bool
	started     time.Time
	// earlier holds the records of the last copy, and current those that the next may rely on.
	earlier, current map[recordKey]record
	// sums holds the hash of each regular file, by its name in the tree.
	sums   map[string][sha256.Size]byte
	tally  layer.Tally
	buffer []byte
}

// A recordKey is a hash of a file's paths and its identity.
type recordKey [16]byte

// A record is what has been learned by reading a file.
type record struct {
	sum          [sha256.Size]byte
	isCredential bool
}

// recordSize is the length of a stored record: its key, the file's hash, and a byte that is 1 for a credential.
const recordSize = len(recordKey{}) + sha256.Size + 1

// NewHasher returns a hasher that starts from the [Hasher.Records] of an earlier one, if there are any.
// Unless keepContent is set, the files in the tree are empty, and those that have not changed are not opened.
func NewHasher(records []byte, keepContent bool) *Hasher {
	count := len(records) / recordSize
	h := &Hasher{
		keepContent: keepContent,
		started:     time.Now(),
		earlier:     make(map[recordKey]record, count),
		current:     make(map[recordKey]record, count),
		sums:        make(map[string][sha256.Size]byte, count),
		buffer:      make([]byte, layer.CopyBufferSize),
	}
	for stored := range slices.Chunk(records[:count*recordSize], recordSize) {
		facts := stored[len(recordKey{}):]
		h.earlier[recordKey(stored)] = record{sum: [sha256.Size]byte(facts), isCredential: facts[sha256.Size] == 1}
	}
	return h
}

// Records returns what a later hasher may start from, or false if this one started from the same.
func (h *Hasher) Records() ([]byte, bool) {
	if maps.Equal(h.earlier, h.current) {
		return nil, false
	}
	records := make([]byte, 0, len(h.current)*recordSize)
	for key, facts := range h.current {
		var flag byte
		if facts.isCredential {
			flag = 1
		}
		records = append(records, key[:]...)
		records = append(records, facts.sum[:]...)
		records = append(records, flag)
	}
	return records, true
}

// AddAll is like the function [AddAll], and hashes the files.
func (h *Hasher) AddAll(ctx context.Context, tree *layer.Tree, source, to string, exclude []string) error {
	return addAll(ctx, tree, source, to, exclude, h.addFile)
}

// Digest returns a hash of the names, modes, link targets and content in the tree that was filled through h.
func (h *Hasher) Digest(tree *layer.Tree) string {
	names := tree.Paths()
	// A layer is the same whether or not a directory that holds something has an entry of its own.
	isParent := map[string]bool{}
	for _, name := range names {
		for dir := path.Dir(name); !isParent[dir]; dir = path.Dir(dir) {
			isParent[dir] = true
		}
	}

	digester := digest.SHA256.Digester()
	for _, name := range names {
		entry, _ := tree.Get(name)
		if entry.Type != tar.TypeDir || !isParent[name] {
			sum := h.sums[name]
			fmt.Fprintf(digester.Hash(), "%s\x00%c%o\x00%s\x00%s", name, entry.Type, entry.Mode, entry.Link, sum[:])
		}
	}
	return digester.Digest().String()
}

// addFile is an addFileFunc.
func (h *Hasher) addFile(ctx context.Context, tree *layer.Tree, f file, name string) (isCredential bool, err error) {
	if err := h.tally.Add(f.info.Size()); err != nil {
		return false, err
	}

	identity := fileid.Of(f.info)
	key := keyOf(f, identity)
	facts, isKnown := h.earlier[key]
	if !h.keepContent {
		tree.PutBytes(name, int64(f.info.Mode().Perm()), nil)
	}
	if h.keepContent || !isKnown {
		facts, err = h.read(ctx, tree, f, name)
		if err != nil {
			return false, err
		}
		// What was read may be from another file, or from before or after a write.
		after, _ := fileid.Stat(f.host)
		isKnown = after == identity && identity.ShowsChangesAfter(h.started)
	}

	if isKnown {
		h.current[key] = facts
	}
	h.sums[name] = facts.sum
	return facts.isCredential, nil
}

// read hashes a file and looks for a credential in it.
func (h *Hasher) read(ctx context.Context, tree *layer.Tree, f file, name string) (record, error) {
	opened, err := os.Open(f.host)
	if err != nil {
		return record{}, err
	}
	defer opened.Close()

	hash := sha256.New()
	var content *io.SectionReader
	if h.keepContent {
		content, err = spool(ctx, tree, f, name, io.TeeReader(opened, hash))
	} else {
		var size int64
		size, err = io.CopyBuffer(hash, layer.Interruptible(ctx, opened), h.buffer)
		content = io.NewSectionReader(opened, 0, size)
	}
	if err != nil {
		return record{}, err
	}

	isCredential, err := f.isCredential(content)
	return record{sum: [sha256.Size]byte(hash.Sum(nil)), isCredential: isCredential}, err
}

// keyOf covers both of a file's paths, because either can make it a credential.
func keyOf(f file, identity fileid.Identity) recordKey {
	text, _ := binary.Append(nil, binary.LittleEndian, identity) // An Identity has a fixed size.
	sum := sha256.Sum256(append(text, f.host+"\x00"+f.relative...))
	return recordKey(sum[:])
}
