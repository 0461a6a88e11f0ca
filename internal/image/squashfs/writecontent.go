package squashfs

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"

	"stackbuild/internal/image/layer"
)

// queuedBlocks bounds the blocks in memory, and so the cores that compress them.
const queuedBlocks = 32

// compressionLevel is one of klauspost/compress. On a PyTorch image, level 1 would save a quarter of the time for a
// file that is 6% larger, and level 6 would take twice the time for one that is 7% smaller.
const compressionLevel = 3

// Content is the data blocks of a regular file.
//
// No two files share a fragment block. That costs a little compression, but a small file is then read without
// decompressing its neighbours, and one that an upper layer deletes can be cut out.
type Content struct {
	size int64
	// The blocks take up storedBytes from the offset start. Each has its stored size in blockSizes.
	start, storedBytes int64
	blockSizes         []uint32
	// links counts the names that the file has.
	links uint32
}

// AddContent reads a regular file of a given size, and starts to compress it.
func (w *Writer) AddContent(from io.Reader, size int64) (*Content, error) {
	content := &Content{size: size}
	w.contents = append(w.contents, content)
	for left := size; left > 0; left -= writtenBlockBytes {
		block, err := w.writeOldestBlock()
		if err != nil {
			return nil, err
		}
		if block.plain == nil {
			block.plain = make([]byte, writtenBlockBytes)
		}
		plain := block.plain[:min(left, writtenBlockBytes)]
		if _, err := io.ReadFull(from, plain); err != nil {
			return nil, err
		}
		block.owner = content
		block.ready.Go(func() { block.stored, block.isCompressed = block.compressor.compress(plain) })
	}
	return content, nil
}

// A queuedBlock is a data block on its way to the file. Its buffers are used again for later blocks.
type queuedBlock struct {
	// owner is nil if there is nothing to write.
	owner      *Content
	plain      []byte
	compressor compressor

	// The other fields are valid once ready is done.
	ready        sync.WaitGroup
	stored       []byte
	isCompressed bool
}

// writeOldestBlock waits for the oldest block of the queue and writes it. It returns that place, as the newest.
func (w *Writer) writeOldestBlock() (*queuedBlock, error) {
	block := &w.queue[w.oldest]
	w.oldest = (w.oldest + 1) % len(w.queue)
	content := block.owner
	if content == nil {
		return block, nil
	}
	block.ready.Wait()
	block.owner = nil

	sizeAndFlag := uint32(len(block.stored))
	if !block.isCompressed {
		sizeAndFlag |= uncompressedBlockFlag
	}
	if len(content.blockSizes) == 0 {
		content.start = w.end
	}
	content.blockSizes = append(content.blockSizes, sizeAndFlag)
	content.storedBytes += int64(len(block.stored))
	w.end += int64(len(block.stored))
	_, err := w.data.Write(block.stored)
	return block, err
}

// flushBlocks writes all the blocks that are left.
func (w *Writer) flushBlocks() error {
	for range len(w.queue) {
		if _, err := w.writeOldestBlock(); err != nil {
			return err
		}
	}
	return w.data.Flush()
}

// dropUnusedContent moves the blocks of the files that have a name over those of the files that have none.
func (w *Writer) dropUnusedContent(ctx context.Context) error {
	buffer := make([]byte, layer.CopyBufferSize)
	w.end = superblockBytes
	for _, content := range w.contents {
		if content.links == 0 {
			continue
		}
		if content.start != w.end {
			from := layer.Interruptible(ctx, io.NewSectionReader(w.output, w.start+content.start, content.storedBytes))
			if _, err := io.CopyBuffer(io.NewOffsetWriter(w.output, w.start+w.end), from, buffer); err != nil {
				return err
			}
			content.start = w.end
		}
		w.end += content.storedBytes
	}
	return nil
}

// A compressor compresses one block after another. The zero value is ready to use.
type compressor struct {
	encoder *zlib.Writer
	buffer  bytes.Buffer
}

// compress returns a block as it is to be stored, which is valid until the next call.
func (c *compressor) compress(plain []byte) (stored []byte, isCompressed bool) {
	// Nothing here can fail, since the level is valid and the output is in memory.
	if c.encoder == nil {
		c.encoder, _ = zlib.NewWriterLevel(nil, compressionLevel)
	}
	c.buffer.Reset()
	c.encoder.Reset(&c.buffer)
	_, _ = c.encoder.Write(plain)
	_ = c.encoder.Close()

	if c.buffer.Len() >= len(plain) {
		return plain, false
	}
	return c.buffer.Bytes(), true
}
