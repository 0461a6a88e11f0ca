// Package squashfs reads a squashfs 4 filesystem that may be corrupt, and writes one (write.go).
// The Go libraries for the format allocate whatever size the file states, which no recover can undo.
// mksquashfs would need the layers of an image merged first, and its zlib is several times slower.
//
// A squashfs starts with a superblock, which points to tables of inodes, directories and fragments. The tables are
// stored in compressed metadata blocks of 8 KiB. A file's content is a series of data blocks, and its last, partial
// block may share a fragment block with those of other files.
package squashfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Magic starts every squashfs.
const Magic = "hsqs"

// A CorruptError is an error in the filesystem's bytes.
type CorruptError struct{ error }

func corruptf(format string, args ...any) error {
	return CorruptError{fmt.Errorf(format, args...)}
}

// superblock has the layout of the start of the file.
type superblock struct {
	Magic          [4]byte
	InodeCount     uint32
	Modified       uint32
	BlockSize      uint32
	FragmentCount  uint32
	Compression    uint16
	BlockLog       uint16
	Flags          uint16
	OwnerCount     uint16
	MajorVersion   uint16
	_              uint16 // minor version
	Root           inodeAddress
	BytesUsed      int64
	OwnerTable     int64
	AttributeTable int64
	InodeTable     int64
	DirectoryTable int64
	FragmentTable  int64
	ExportTable    int64
}

// An FS is an opened filesystem. It is safe for concurrent use.
type FS struct {
	content    *io.SectionReader
	super      superblock
	decompress decompressor
}

// Open reads and checks a filesystem's superblock.
func Open(content *io.SectionReader) (*FS, error) {
	f := &FS{content: content}
	data, err := f.readAt(0, binary.Size(f.super))
	if err != nil {
		return nil, err
	}
	// Decoding cannot fail, since the data has the right size.
	_, _ = binary.Decode(data, binary.LittleEndian, &f.super)
	if err := f.super.validate(content.Size()); err != nil {
		return nil, err
	}
	f.decompress, err = decompressorFor(f.super.Compression)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (s *superblock) validate(fileSize int64) error {
	switch {
	case string(s.Magic[:]) != Magic || s.MajorVersion != 4:
		return corruptf("it is not a squashfs of version 4")
	case s.BlockLog < 12 || s.BlockLog > 20 || s.BlockSize != 1<<s.BlockLog:
		return corruptf("its block size is %d", s.BlockSize)
	case s.BytesUsed > fileSize:
		return corruptf("it is cut short, at %d of %d bytes", fileSize, s.BytesUsed)
	}
	return nil
}

func (f *FS) readAt(offset int64, size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := f.content.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		return nil, corruptf("it is cut short, or points past its end")
	}
	return data, err
}

// readBlock reads a block that takes up size bytes in the file, and returns at most limit bytes.
func (f *FS) readBlock(offset int64, size int, compressed bool, limit int) (block []byte, err error) {
	if size == 0 || size > limit {
		return nil, corruptf("the block at %d has a size of %d", offset, size)
	}
	stored, err := f.readAt(offset, size)
	if err != nil || !compressed {
		return stored, err
	}

	// A decompression library can panic on corrupt input.
	defer func() {
		if cause := recover(); cause != nil {
			err = corruptf("the block at %d cannot be decompressed: %v", offset, cause)
		}
	}()
	block, err = f.decompress(stored, make([]byte, limit))
	if err != nil && !errors.Is(err, errBranchFilter) {
		return nil, corruptf("the block at %d cannot be decompressed: %v", offset, err)
	}
	return block, err
}
