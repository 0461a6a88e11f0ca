package flat

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
)

// A knownDigest is the hash that a file had.
type knownDigest struct {
	File   fileid.Identity
	Digest digest.Digest
}

// hashFile hashes an opened file, unless the cache, which may be nil, has its hash and it has not changed since.
func hashFile(ctx context.Context, file *os.File, cache oci.Cache, now time.Time) (digest.Digest, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	identity := fileid.Of(info)
	// A wrong path can only cause a miss, as an identity names the device and the inode.
	path, _ := filepath.Abs(file.Name())
	key := "file-digest-" + digest.FromString(path).Encoded()

	var known knownDigest
	if cache != nil && cache.CacheGet(key, &known) && known.File == identity && known.Digest.Validate() == nil {
		return known.Digest, nil
	}

	content := layer.Interruptible(ctx, io.NewSectionReader(file, 0, info.Size()))
	hash, err := digest.FromReader(bufio.NewReaderSize(content, layer.CopyBufferSize))
	if err != nil {
		return "", err
	}
	if cache != nil && identity.ShowsChangesAfter(now) {
		// Without the entry, the file is only hashed once more.
		_ = cache.CachePut(key, knownDigest{File: identity, Digest: hash})
	}
	return hash, nil
}
