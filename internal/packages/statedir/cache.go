package statedir

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/buildinfo"
)

const checksumBytes = 8

// A cacheEntry is the content of a cache file.
// It has a checksum because a flipped bit can leave valid JSON with another meaning.
type cacheEntry struct {
	Checksum uint64
	Value    json.RawMessage
}

// WithCacheScope returns the same state directory with a separate cache, for work whose inputs other commands must
// not rely on. Downloads and blobs stay shared, because they are named by their content.
func (d Dir) WithCacheScope(scope string) Dir {
	d.cacheScope = scope + "-"
	return d
}

// CacheFile returns the file that holds a key's value.
func (d Dir) CacheFile(key string) string {
	return filepath.Join(d.Cache(), d.cacheScope+key+".json")
}

// CacheGet decodes the entry of a key into value, marks it as used, and reports whether there was one.
// A corrupt entry counts as a miss.
func (d Dir) CacheGet(key string, value any) bool {
	if !d.CachePeek(key, value) {
		return false
	}
	Touch(d.CacheFile(key))
	return true
}

// CachePeek is like [Dir.CacheGet], but does not mark the entry as used.
func (d Dir) CachePeek(key string, value any) bool {
	data, err := os.ReadFile(d.CacheFile(key))
	if err != nil {
		return false
	}
	var entry cacheEntry
	if err := json.Unmarshal(data, &entry); err != nil {
		return false
	}
	if entry.Checksum != xxhash.Sum64(entry.Value) {
		return false
	}
	return json.Unmarshal(entry.Value, value) == nil
}

// CachePut stores a value as JSON. The caller must be able to compute it again, because it may be pruned.
func (d Dir) CachePut(key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}

	entry := fmt.Appendf(nil, `{"Checksum":%d,"Value":%s}`, xxhash.Sum64(data), data)
	return d.writeCacheFile(d.CacheFile(key), entry)
}

// binaryFile returns the file that holds a key's value for [Dir.CacheGetBinary]: a checksum, and then a gob.
func (d Dir) binaryFile(key string) string {
	return filepath.Join(d.Cache(), d.cacheScope+key+".gob")
}

// CacheGetBinary is like [Dir.CacheGet], for a value that [Dir.CachePutBinary] stored.
func (d Dir) CacheGetBinary(key string, value any) bool {
	data, err := os.ReadFile(d.binaryFile(key))
	if err != nil || len(data) < checksumBytes {
		return false
	}
	checksum, encoded := binary.BigEndian.Uint64(data), data[checksumBytes:]
	if checksum != xxhash.Sum64(encoded) || gob.NewDecoder(bytes.NewReader(encoded)).Decode(value) != nil {
		return false
	}
	Touch(d.binaryFile(key))
	return true
}

// CachePutBinary is like [Dir.CachePut], for a large value, which it reads back many times faster. Its key must be
// a [ResultKey], as only the same program is sure to decode it. An empty slice or map comes back as nil.
func (d Dir) CachePutBinary(key string, value any) error {
	entry := bytes.NewBuffer(make([]byte, checksumBytes))
	if err := gob.NewEncoder(entry).Encode(value); err != nil {
		return err
	}
	data := entry.Bytes()
	binary.BigEndian.PutUint64(data, xxhash.Sum64(data[checksumBytes:]))
	return d.writeCacheFile(d.binaryFile(key), data)
}

func (d Dir) writeCacheFile(path string, entry []byte) error {
	file, err := atomicfile.CreateIn(d.Scratch())
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(entry); err != nil {
		return err
	}
	return file.CommitAs(path)
}

// ResultKey returns the cache key of something that stackbuild computed from some inputs.
// It includes the executable's identity, since another may make different bytes from the same inputs.
func ResultKey(kind, inputs string) string {
	return fmt.Sprintf("%s-%x", kind, sha256.Sum256([]byte(buildinfo.BuildID()+inputs)))
}

// PulledKey returns the cache key of the stored copy of an image, given the digest that a lock file pins.
func PulledKey(lockedDigest string) string {
	return "pulled-" + digest.Digest(lockedDigest).Encoded()
}
