package oci

import (
	"os"

	"golang.org/x/sys/unix"
)

const writeBehindBytes = 32 << 20

// A writeBehind has the kernel write a file to the disk while more is added. The sync at the end would otherwise
// wait for gigabytes, with nothing else to do.
type writeBehind struct {
	file             *os.File
	written, started int64
}

func newWriteBehind(file *os.File) *writeBehind {
	return &writeBehind{file: file}
}

func (w *writeBehind) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	w.written += int64(n)
	if w.written-w.started >= writeBehindBytes {
		// This is only a hint. The sync reports any failure.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.started, w.written-w.started, unix.SYNC_FILE_RANGE_WRITE)
		w.started = w.written
	}
	return n, err
}
