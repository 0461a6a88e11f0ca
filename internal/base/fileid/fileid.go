// Package fileid tells whether a file has changed without reading it.
package fileid

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Granularity is that of the timestamps of the coarsest filesystems.
// Two writes this close together can have the same time.
const Granularity = 2 * time.Second

// An Identity changes whenever a file is written or replaced. No program can set the change time back.
type Identity struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64
}

// Of returns the identity of the file that the operating system has described.
func Of(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Stat_t)
	return Identity{
		Device:   stat.Dev,
		Inode:    stat.Ino,
		Size:     stat.Size,
		Modified: stat.Mtim.Nano(),
		Changed:  stat.Ctim.Nano(),
	}
}

// Stat returns the identity of the file that a path leads to. With an error it returns the zero Identity.
func Stat(path string) (Identity, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Identity{}, err
	}
	return Of(info), nil
}

// ShowsWritesAfter reports whether a write after some time is sure to give the file another identity.
// Until that is so, what was read from the file at that time must not be cached.
func (i Identity) ShowsWritesAfter(read time.Time) bool {
	return i.Modified <= read.Add(-Granularity).UnixNano()
}

// ShowsChangesAfter is like ShowsWritesAfter, but also covers a writer that restores the modification time,
// as `cp -p` and `rsync -t` do.
func (i Identity) ShowsChangesAfter(read time.Time) bool {
	return i.ShowsWritesAfter(read) && i.Changed <= read.Add(-Granularity).UnixNano()
}
