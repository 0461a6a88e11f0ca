package layout

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/image/oci"
)

// stampLifetime bounds how long corruption by the disk itself, which changes no timestamp, can go unnoticed.
const stampLifetime = 24 * time.Hour

// A stamp records that a file had the right content at some time.
type stamp struct {
	File     fileid.Identity
	Verified time.Time
}

// A blobChecker finds out whether the blobs in a directory match their digests. It is safe for concurrent use.
type blobChecker struct {
	oci.Verification
	blobs oci.Blobs
	// verified holds the identity of each blob that this run has hashed or written, by digest.
	verified sync.Map
}

// isIntact reports whether a blob is there with the right content.
func (c *blobChecker) isIntact(ctx context.Context, blob ocispec.Descriptor) bool {
	if !c.blobs.Has(blob) {
		return false
	}
	now := time.Now()
	file, err := fileid.Stat(c.blobs.Path(blob.Digest))
	if err != nil {
		return false
	}
	if c.isKnown(blob.Digest, file) {
		return true
	}
	if err := oci.VerifyBlob(ctx, c.blobs, blob); err != nil {
		return false
	}
	c.record(blob.Digest, stamp{File: file, Verified: now})
	return true
}

// recordWritten records a blob whose content was hashed as it was written.
func (c *blobChecker) recordWritten(blob digest.Digest) {
	path := c.blobs.Path(blob)
	now := time.Now()
	// Backdating the file makes even an immediate second write change its time.
	// If that fails, the next run hashes the file.
	_ = os.Chtimes(path, time.Time{}, now.Add(-2*fileid.Granularity))
	if file, err := fileid.Stat(path); err == nil {
		c.record(blob, stamp{File: file, Verified: now})
	}
}

// isKnown reports whether this run, or a recent one, has verified the file as it is now.
func (c *blobChecker) isKnown(blob digest.Digest, file fileid.Identity) bool {
	if known, _ := c.verified.Load(blob); known == file {
		return true
	}
	if c.Cache == nil || c.Thorough {
		return false
	}
	var last stamp
	if !c.Cache.CacheGet(c.cacheKey(blob), &last) {
		return false
	}
	return last.File == file && time.Since(last.Verified).Abs() < stampLifetime
}

// record stores a stamp for this run and for later ones.
func (c *blobChecker) record(blob digest.Digest, verified stamp) {
	if !verified.File.ShowsWritesAfter(verified.Verified) {
		return
	}
	c.verified.Store(blob, verified.File)
	if c.Cache != nil {
		// Without the entry, the file is only hashed once more.
		_ = c.Cache.CachePut(c.cacheKey(blob), verified)
	}
}

func (c *blobChecker) cacheKey(blob digest.Digest) string {
	// A wrong path can only cause a miss, as a stamp names the device and the inode.
	path, _ := filepath.Abs(c.blobs.Path(blob))
	return "verified-" + digest.FromString(path).Encoded()
}
