package statedir

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/buildinfo"
)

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

	file, err := atomicfile.CreateIn(d.Scratch())
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := fmt.Fprintf(file, `{"Checksum":%d,"Value":%s}`, xxhash.Sum64(data), data); err != nil {
		return err
	}
	return file.CommitAs(d.CacheFile(key))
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
