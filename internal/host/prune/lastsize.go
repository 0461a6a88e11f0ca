package prune

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"stackbuild/internal/packages/statedir"
)

// Measuring the state directory takes seconds once the engine has unpacked a framework, which is longer than a
// rebuild. So it is put off while the directory is far from its limit, or has hardly grown.

// maxEstimateAge limits how long space that other programs free can hide the directory's growth.
const maxEstimateAge = time.Hour

// A lastSize is what the last prune left.
type lastSize struct {
	Bytes, Limit int64
	// FilesystemBytes is the space that was then in use on the whole filesystem.
	FilesystemBytes int64
}

func lastSizeFile(home statedir.Dir) string {
	return filepath.Join(home.String(), "size.json")
}

// recordSize ignores errors, as without the record the directory is only measured again.
func recordSize(home statedir.Dir, bytes, limit int64) {
	used, err := usedOnFilesystem(home)
	if err != nil {
		return
	}
	text, _ := json.Marshal(lastSize{Bytes: bytes, Limit: limit, FilesystemBytes: used})
	_ = os.WriteFile(lastSizeFile(home), text, 0o666)
}

// canPutOff reports whether pruning can wait. It takes all that the filesystem has grown by to be in the directory.
func canPutOff(home statedir.Dir, limit int64) bool {
	if time.Since(modTime(lastSizeFile(home))).Abs() > maxEstimateAge {
		return false
	}
	var last lastSize
	text, err := os.ReadFile(lastSizeFile(home))
	if err != nil || json.Unmarshal(text, &last) != nil {
		return false
	}
	used, err := usedOnFilesystem(home)
	if err != nil {
		return false
	}

	growth := max(0, used-last.FilesystemBytes)
	isFarBelow := last.Bytes+growth < limit/2
	hasHardlyGrown := last.Limit == limit && growth < limit/100
	return isFarBelow || hasHardlyGrown
}

func usedOnFilesystem(home statedir.Dir) (int64, error) {
	var filesystem syscall.Statfs_t
	err := syscall.Statfs(home.String(), &filesystem)
	return int64(filesystem.Blocks-filesystem.Bfree) * filesystem.Bsize, err
}
