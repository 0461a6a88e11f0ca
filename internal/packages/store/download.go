package store

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// download fetches a file into the store, and returns it with the hash and size of what arrived.
func (s *Store) download(ctx context.Context, file lock.File) (lock.File, error) {
	if err := ctx.Err(); err != nil {
		return file, err
	}
	if s.offline && !strings.HasPrefix(file.Address, "file:") {
		return file, fmt.Errorf(
			"%s is not in the state directory; run once without --offline to download it", file.FileName)
	}
	if file.Size > layer.MaxBytes {
		return file, fmt.Errorf("%s: %w", file.FileName, layer.ErrTooLarge)
	}

	s.meter.Expect(file.Size)
	slots := s.downloadSlots
	if file.Size >= largeFile {
		slots = s.largeDownloadSlots
	}
	if err := slots.Acquire(ctx, 1); err != nil {
		return file, err
	}
	defer slots.Release(1)

	var saved lock.File
	err := s.Indexes.Download(ctx, file, func(body io.Reader) error {
		var err error
		saved, err = s.save(file, body, s.meter)
		return err
	})
	switch {
	case errors.Is(err, index.ErrNotFound) && file.URL != "":
		err = fmt.Errorf("%w; correct the requirement on %s", err, file.URL)
	case errors.Is(err, index.ErrNotFound):
		err = fmt.Errorf("%w; use a mirror that has it, or run `stackbuild lock --update`", err)
	}
	if err != nil {
		return file, fmt.Errorf("download %s: %w", file.FileName, err)
	}
	return saved, nil
}

// save stores a file's content under its hash, and returns the file with that hash and its size.
// If the file already has a hash, other content is refused.
func (s *Store) save(file lock.File, content io.Reader, meter Meter) (lock.File, error) {
	partial, err := os.CreateTemp(s.Home.Scratch(), "download")
	if err != nil {
		return file, err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()

	// Read one byte more than is allowed, so that content that is too long fails one of the checks below.
	limit := int64(layer.MaxBytes) + 1
	if file.Size > 0 {
		limit = file.Size + 1
	}
	progress := meterWriter{meter: meter, sizeUnknown: file.Size == 0}
	hash, size, err := copyAndHash(io.MultiWriter(partial, progress), io.LimitReader(content, limit))
	if err != nil {
		meter.Received(-size)
		return file, err
	}
	if size > layer.MaxBytes {
		return file, layer.ErrTooLarge
	}
	if file.SHA256 != "" && hash != file.SHA256 {
		meter.Received(-size)
		return file, hashMismatchError(file, hash)
	}

	if err := partial.Close(); err != nil {
		return file, err
	}
	file.SHA256 = hash
	file.Size = size
	return file, os.Rename(partial.Name(), s.pathOf(hash))
}

// hashMismatchError blames the stack file if that gave the file's URL and hash, and otherwise the mirror or the lock.
func hashMismatchError(file lock.File, actual string) error {
	if file.URL != "" {
		return errkind.Usage("its sha256 is %s, but %s is expected; if %s was meant to change, "+
			"correct any sha256 in the requirement and run `stackbuild lock --update`", actual, file.SHA256, file.URL)
	}
	if file.Prebuilt != nil {
		return fmt.Errorf("its sha256 is %s, but %s is pinned, so the prebuilt wheel has been replaced; "+
			"restore it, or run `stackbuild lock --update %s` to audit the new one", actual, file.SHA256, file.Name)
	}
	if file.HasDirectURL() {
		return errkind.Usage("its sha256 is %s, and the block %s says %s; find out which is right",
			actual, file.From, file.SHA256)
	}
	return fmt.Errorf("its sha256 is %s, but %s is pinned; "+
		"either the mirror serves other bytes or the lock was edited: try another mirror, or restore the lock",
		actual, file.SHA256)
}

// copyAndHash copies r to w, and returns the SHA-256 and the size of what it copied.
func copyAndHash(w io.Writer, r io.Reader) (string, int64, error) {
	hash := sha256.New()
	// A TLS connection yields 16 KiB at a time, and it is cheaper to write many of those at once.
	buffer := bufio.NewWriterSize(io.MultiWriter(w, hash), 256<<10)
	size, err := buffer.ReadFrom(r)
	err = cmp.Or(err, buffer.Flush())
	return hex.EncodeToString(hash.Sum(nil)), size, err
}
