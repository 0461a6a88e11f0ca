package squashfs

import (
	"encoding/binary"
	"io"
	"slices"
)

const (
	metadataBlockBytes = 8 << 10
	maxCachedMetadata  = 1024
	// uncompressedMetadataFlag is set in the stored size of a metadata block that is not compressed.
	uncompressedMetadataFlag = 1 << 15
)

// A reader is one pass over an FS, with its own caches. It is not safe for concurrent use.
type reader struct {
	*FS
	metadata  map[int64]metadataBlock
	fragments map[uint32]pendingBytes
}

func (f *FS) newReader() *reader {
	return &reader{FS: f, metadata: map[int64]metadataBlock{}, fragments: map[uint32]pendingBytes{}}
}

type metadataBlock struct {
	data []byte
	// next is the offset in the file of the block that follows.
	next int64
}

// metadataAt returns the block at an offset in the file. Each starts with two bytes that give its stored size.
func (r *reader) metadataAt(offset int64) (metadataBlock, error) {
	if block, found := r.metadata[offset]; found {
		return block, nil
	}

	prefix, err := r.readAt(offset, 2)
	if err != nil {
		return metadataBlock{}, err
	}
	header := int(binary.LittleEndian.Uint16(prefix))
	size := header &^ uncompressedMetadataFlag
	data, err := r.readBlock(offset+2, size, header&uncompressedMetadataFlag == 0, metadataBlockBytes)
	if err != nil {
		return metadataBlock{}, err
	}

	if len(r.metadata) == maxCachedMetadata {
		clear(r.metadata)
	}
	block := metadataBlock{data: data, next: offset + 2 + int64(size)}
	r.metadata[offset] = block
	return block, nil
}

// A cursor reads a table's records, which run on from one metadata block into the next.
type cursor struct {
	reader *reader
	// block is the offset of a metadata block in the file, and offset is a position in its decompressed data.
	block  int64
	offset int
}

// Read implements [io.Reader].
func (c *cursor) Read(p []byte) (int, error) {
	block, err := c.reader.metadataAt(c.block)
	if err != nil {
		return 0, err
	}
	if c.offset >= len(block.data) {
		return 0, corruptf("a record lies outside the block at %d", c.block)
	}
	n := copy(p, block.data[c.offset:])
	c.offset += n
	if c.offset == len(block.data) {
		c.block = block.next
		c.offset = 0
	}
	return n, nil
}

// decode reads the next record into a struct or an integer.
func (c *cursor) decode(record any) error {
	return binary.Read(c, binary.LittleEndian, record)
}

// readName reads a file name or the target of a link.
func (c *cursor) readName(size, limit int) (string, error) {
	if size > limit {
		return "", corruptf("it has a name of %d bytes", size)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(c, text); err != nil {
		return "", err
	}
	if slices.Contains(text, 0) {
		return "", corruptf("the name %q holds a zero byte", text)
	}
	return string(text), nil
}
