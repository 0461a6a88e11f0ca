package flat

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
)

// A memoryCache stands for the state directory, which is above this package.
type memoryCache map[string]knownDigest

func (c memoryCache) CacheGet(key string, value any) bool {
	known, found := c[key]
	*value.(*knownDigest) = known
	return found
}

func (c memoryCache) CachePut(key string, value any) error {
	c[key] = value.(knownDigest)
	return nil
}

func TestAFileIsHashedAgainOnlyIfItMayHaveChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image.sif")
	cache := memoryCache{}
	// With this context, reading the file fails.
	noReading, cancel := context.WithCancel(t.Context())
	cancel()
	hash := func(ctx context.Context, now time.Time) digest.Digest {
		file, err := os.Open(path)
		check(t, err)
		defer file.Close()
		got, _ := hashFile(ctx, file, cache, now)
		return got
	}
	later := time.Now().Add(time.Hour)

	check(t, os.WriteFile(path, []byte("old"), 0o644))
	hash(t.Context(), time.Now().Add(-time.Hour))
	if got := hash(noReading, later); got != "" {
		t.Errorf("a file that may have been written while it was hashed is known as %s", got)
	}

	hash(t.Context(), later)
	if got := hash(noReading, later); got != digest.FromString("old") {
		t.Errorf("an unchanged file is known as %q", got)
	}

	// The replacement has the same size and modification time.
	info, err := os.Stat(path)
	check(t, err)
	check(t, os.WriteFile(path+".new", []byte("new"), 0o644))
	check(t, os.Chtimes(path+".new", time.Time{}, info.ModTime()))
	check(t, os.Rename(path+".new", path))
	if got := hash(t.Context(), later); got != digest.FromString("new") {
		t.Errorf("a replaced file is known as %q", got)
	}
}
