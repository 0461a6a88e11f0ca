package rootfs

import (
	"crypto/sha256"
	"hash"
	"io"
	"strings"

	"stackbuild/internal/image/layer"
)

// maxHashedBytes limits the files that have a hash. A layer streams past before anything shows which hashes will
// be asked for, and the few libraries above the limit are most of an image's bytes.
const maxHashedBytes = 64 << 20

// isHashed reports whether a file is a Python file or a library that is small enough to have a hash.
func isHashed(name string, size int64) bool {
	isCode := strings.HasSuffix(name, ".py") || strings.HasSuffix(name, ".so") || strings.Contains(name, ".so.")
	return isCode && size <= maxHashedBytes
}

// Hash returns the hash of a Python file or a library, as a wheel's RECORD writes it, or "" if it has none.
// On disk it reads the file, so it is for the few that their size does not identify.
func (r *Root) Hash(name string) string {
	found := r.regularFile(name)
	if found == nil {
		return ""
	}
	if found.diskPath == "" || found.hash != "" {
		return found.hash
	}

	opened, size, err := found.open()
	if err != nil {
		return ""
	}
	defer opened.Close()
	if isHashed(found.diskPath, size) {
		found.hash, _ = finishHash(sha256.New(), io.LimitReader(opened, size))
	}
	return found.hash
}

// finishHash adds the rest of a file to a digest, and returns the result in the form of [Root.Hash].
func finishHash(digest hash.Hash, rest io.Reader) (string, error) {
	// io.Discard reads through a shared buffer, where a copy to the digest would allocate one for each file.
	if _, err := io.Copy(io.Discard, io.TeeReader(rest, digest)); err != nil {
		return "", err
	}
	return layer.FormatRecordHash(digest), nil
}
