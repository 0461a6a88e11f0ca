package squashfs

import (
	"encoding/binary"
	"sync"

	"github.com/ulikunitz/xz/lzma"
)

const (
	// uncompressedBlockFlag is set in the stored size of a data or fragment block that is not compressed.
	uncompressedBlockFlag = 1 << 24
	maxCachedFragments    = 64
)

// A pendingBytes is data that another goroutine is decompressing. Calling it waits for the data.
type pendingBytes func() ([]byte, error)

// slice returns a part of the data, without waiting for it.
func (p pendingBytes) slice(offset, size int64) pendingBytes {
	return func() ([]byte, error) {
		block, err := p()
		if err != nil {
			return nil, err
		}
		if offset+size > int64(len(block)) {
			return nil, corruptf("a file is longer than its blocks")
		}
		return block[offset : offset+size], nil
	}
}

// zeros returns the content of a hole in a sparse file.
func zeros(size int64) pendingBytes {
	return func() ([]byte, error) { return make([]byte, size), nil }
}

// startBlock starts to read and decompress a data or fragment block of at most limit bytes in the background.
func (f *FS) startBlock(offset int64, sizeAndFlag uint32, limit int64) pendingBytes {
	size := int(sizeAndFlag &^ uncompressedBlockFlag)
	compressed := sizeAndFlag&uncompressedBlockFlag == 0
	block := sync.OnceValues(func() ([]byte, error) {
		// The buffer is also the dictionary for xz, which has a least size.
		return f.readBlock(offset, size, compressed, int(max(limit, lzma.MinDictCap)))
	})
	go block() //nolint:errcheck // Whoever waits for the block gets its error.
	return block
}

// readContent passes the pieces of a file to emit in order, without waiting for any of them.
func (r *reader) readContent(file inode, emit func(pendingBytes) error) error {
	blockSize := int64(r.super.BlockSize)
	offset := file.firstBlock
	for left := file.size; left > 0; left -= blockSize {
		size := min(left, blockSize)
		if size < blockSize && file.tail.Fragment != noFragment {
			fragment, err := r.fragment(file.tail.Fragment)
			if err != nil {
				return err
			}
			return emit(fragment.slice(int64(file.tail.Offset), size))
		}

		var sizeAndFlag uint32
		if err := file.records.decode(&sizeAndFlag); err != nil {
			return err
		}
		var piece pendingBytes
		if sizeAndFlag == 0 {
			piece = zeros(size)
		} else {
			piece = r.startBlock(offset, sizeAndFlag, size).slice(0, size)
		}
		if err := emit(piece); err != nil {
			return err
		}
		offset += int64(sizeAndFlag &^ uncompressedBlockFlag)
	}
	return nil
}

// fragment returns a block that holds the tails of several files.
func (r *reader) fragment(number uint32) (pendingBytes, error) {
	if block, found := r.fragments[number]; found {
		return block, nil
	}
	if number >= r.super.FragmentCount {
		return nil, corruptf("a file ends in fragment %d of %d", number, r.super.FragmentCount)
	}

	// The table is an array of pointers to metadata blocks, which hold one record for each fragment.
	const (
		pointerBytes    = 8
		recordBytes     = 16
		recordsPerBlock = metadataBlockBytes / recordBytes
	)
	pointer, err := r.readAt(r.super.FragmentTable+int64(number/recordsPerBlock)*pointerBytes, pointerBytes)
	if err != nil {
		return nil, err
	}
	records := cursor{
		reader: r,
		block:  int64(binary.LittleEndian.Uint64(pointer)),
		offset: int(number%recordsPerBlock) * recordBytes,
	}
	var record struct {
		Start       int64
		SizeAndFlag uint32
	}
	if err := records.decode(&record); err != nil {
		return nil, err
	}

	if len(r.fragments) == maxCachedFragments {
		clear(r.fragments)
	}
	block := r.startBlock(record.Start, record.SizeAndFlag, int64(r.super.BlockSize))
	r.fragments[number] = block
	return block, nil
}
