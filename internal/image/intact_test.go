package image

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// memoryCache counts what is stored in it, which is one entry for each blob that was hashed or written.
type memoryCache struct {
	mutex   sync.Mutex
	entries map[string][]byte
	stores  int
}

func (c *memoryCache) Recall(key string, value any) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return json.Unmarshal(c.entries[key], value) == nil
}

func (c *memoryCache) Remember(key string, value any) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries[key] = must(json.Marshal(value))
	c.stores++
	return nil
}

// corrupt flips a bit in place, and keeps the file's size and modification time.
func corrupt(t *testing.T, path string, offset int64) {
	t.Helper()
	before := must(os.Stat(path))
	// The change time is as coarse as the kernel's tick.
	time.Sleep(20 * time.Millisecond)
	content := must(os.ReadFile(path))
	content[offset] ^= 1
	check(t, os.WriteFile(path, content, 0o644))
	check(t, os.Chtimes(path, time.Time{}, before.ModTime()))
}

func TestACorruptBlobInADirectoryIsReplaced(t *testing.T) {
	built, to := attested(t, "content"), Reference{OCIFolder, t.TempDir(), "tag"}
	cache := &memoryCache{entries: map[string][]byte{}}
	expectHashed := func(verification Verification, want int) {
		t.Helper()
		cache.stores = 0
		check(t, built.publishAs(t.Context(), must(OpenDestination(t.Context(), to, verification)), to.Tag))
		if cache.stores != want {
			t.Errorf("%d blobs were hashed or written, want %d", cache.stores, want)
		}
	}
	blobs := must(built.allBlobs(t.Context()))
	expectHashed(Verification{Cache: cache}, len(blobs))
	expectHashed(Verification{Cache: cache}, 0)
	expectHashed(Verification{Cache: cache, Thorough: true}, len(blobs))

	for _, blob := range blobs {
		corrupt(t, Blobs(to.Location).Path(blob.Digest), blob.Size/2)
		expectHashed(Verification{Cache: cache}, 1)
		check(t, readBlob(t.Context(), Blobs(to.Location), blob, copyTo(io.Discard)))
	}

	for key := range cache.entries {
		var old stamp
		cache.Recall(key, &old)
		old.Verified = old.Verified.Add(-stampLifetime)
		check(t, cache.Remember(key, old))
	}
	expectHashed(Verification{Cache: cache}, len(blobs))
}

func TestAStagedImageThatBecameCorruptFailsItsCheck(t *testing.T) {
	built, to := attested(t, "content"), Reference{OCIFolder, t.TempDir(), "tag"}
	check(t, built.Publish(t.Context(), to))
	checkStaged := func() error {
		return must(OpenDestination(t.Context(), to, Verification{})).Check(t.Context(), built.Descriptor.Digest)
	}
	check(t, checkStaged())
	corrupt(t, Blobs(to.Location).Path(built.Manifest.Layers[0].Digest), 0)
	if err := checkStaged(); !strings.Contains(fmt.Sprint(err), "is corrupt") {
		t.Errorf("got %v", err)
	}
}

func TestACorruptSourceBlobIsNeverPublished(t *testing.T) {
	r := newFaultyRegistry(t)
	dir := t.TempDir()
	for _, to := range []Reference{
		r.logIn(t, password),
		{OCIFolder, dir + "/layout", "a"},
		{OCIArchive, dir + "/oci.tar", "a"},
		{DockerArchive, dir + "/docker.tar", "ml:a"},
	} {
		built := attested(t, "content")
		store, blob := built.blobs.(Blobs), built.Manifest.Layers[0]
		corrupt(t, store.Path(blob.Digest), blob.Size/2)
		// While the cell can still be built again.
		err := must(OpenDestination(t.Context(), to, Verification{})).Stage(t.Context(), built)
		if !strings.Contains(fmt.Sprint(err), "does not match its digest") || store.Has(blob) {
			t.Errorf("%s: got %v; the blob is still stored: %v", to, err, store.Has(blob))
		}
	}
}

func TestACorruptBlobInARegistryFailsTheBuild(t *testing.T) {
	r := newFaultyRegistry(t)
	to, built := r.logIn(t, password), attested(t, "content")
	check(t, built.Publish(t.Context(), to))
	blob := built.Manifest.Layers[0]
	stage := func(verification Verification) error {
		return must(OpenDestination(t.Context(), to, verification)).Stage(t.Context(), built)
	}
	check(t, stage(Verification{Thorough: true}))
	for size, verification := range map[int64]Verification{blob.Size: {Thorough: true}, blob.Size / 2: {}} {
		r.fault = func(w http.ResponseWriter, request *http.Request) bool {
			if !strings.HasSuffix(request.URL.Path, "/blobs/"+blob.Digest.String()) {
				return false
			}
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = w.Write(make([]byte, size))
			return true
		}
		if err := stage(verification); !strings.Contains(fmt.Sprint(err), blob.Digest.String()+" is corrupt") {
			t.Errorf("with %d bytes: got %v", size, err)
		}
	}
}
