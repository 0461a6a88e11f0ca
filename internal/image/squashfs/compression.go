package squashfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/anchore/go-lzo"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz/lzma"

	"stackbuild/internal/base/errkind"
)

// A decompressor decompresses one block into buffer, and fails if the block does not fit.
type decompressor func(stored, buffer []byte) ([]byte, error)

// decompressors holds the algorithms by their numbers in the superblock.
var decompressors = map[uint16]decompressor{
	1: decompressZlib,
	3: decompressLZO,
	4: decompressXZ,
	5: decompressLZ4,
	6: decompressZstd,
}

var errBranchFilter = errkind.Usage(
	"the squashfs uses an xz branch filter, which stackbuild cannot read; make it without -Xbcj")

func decompressorFor(compression uint16) (decompressor, error) {
	if decompress, known := decompressors[compression]; known {
		return decompress, nil
	}
	return nil, errkind.Usage("the squashfs uses compression number %d, which stackbuild cannot read; "+
		"make it with gzip, zstd, xz, lz4 or lzo", compression)
}

// zlibReaders holds readers to use again, since a new one costs more than most small files.
var zlibReaders sync.Pool

func decompressZlib(stored, buffer []byte) ([]byte, error) {
	var err error
	stream, isUsed := zlibReaders.Get().(io.ReadCloser)
	if isUsed {
		err = stream.(zlib.Resetter).Reset(bytes.NewReader(stored), nil)
	} else {
		stream, err = zlib.NewReader(bytes.NewReader(stored))
	}
	if err != nil {
		return nil, err
	}
	defer zlibReaders.Put(stream)
	return readToEnd(stream, buffer)
}

func decompressLZO(stored, buffer []byte) ([]byte, error) {
	size, err := lzo.Decompress(stored, buffer)
	if err != nil {
		return nil, err
	}
	return buffer[:size], nil
}

func decompressLZ4(stored, buffer []byte) ([]byte, error) {
	size, err := lz4.UncompressBlock(stored, buffer)
	return buffer[:size], err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(8<<20))
})

func decompressZstd(stored, buffer []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(stored, buffer[:0])
}

// decompressXZ bypasses xz's own reader, which would allocate the dictionary that each block asks for, of up to 4 GiB.
//
// The stream is a header, a block header, the LZMA2 data, its checksum, an index and a footer.
func decompressXZ(stored, buffer []byte) ([]byte, error) {
	const (
		headerBytes     = 12
		footerBytes     = 12
		checkTypeOffset = 7
		checkTypeCRC32  = 1
		crc32Bytes      = 4
	)
	if len(stored) < 3*headerBytes || !bytes.HasPrefix(stored, []byte("\xfd7zXZ\x00")) {
		return nil, errors.New("it is not xz")
	}
	blockHeader := stored[headerBytes:]
	footer := stored[len(stored)-footerBytes:]
	dataStart := headerBytes + decodeXZSize(uint32(blockHeader[0]))
	indexStart := len(stored) - footerBytes - decodeXZSize(binary.LittleEndian.Uint32(footer[4:]))
	if indexStart < dataStart+crc32Bytes {
		return nil, errors.New("its xz framing is wrong")
	}
	if extraFilters := blockHeader[1] & 3; extraFilters != 0 {
		return nil, errBranchFilter
	}

	stream, err := lzma.Reader2Config{DictCap: len(buffer)}.NewReader2(bytes.NewReader(stored[dataStart:indexStart]))
	if err != nil {
		return nil, err
	}
	block, err := readToEnd(stream, buffer)
	if err != nil {
		return nil, err
	}
	checksum := binary.LittleEndian.Uint32(stored[indexStart-crc32Bytes:])
	if stored[checkTypeOffset] == checkTypeCRC32 && crc32.ChecksumIEEE(block) != checksum {
		return nil, errors.New("its checksum is wrong")
	}
	return block, nil
}

// decodeXZSize converts a size that xz stores as one less than a number of 4-byte words.
func decodeXZSize(stored uint32) int {
	return (int(stored) + 1) * 4
}

// readToEnd reads a stream into buffer. Even if that fills up, it reads on to the end, where the checksum is verified.
func readToEnd(stream io.Reader, buffer []byte) ([]byte, error) {
	size := 0
	for {
		free := buffer[size:]
		if len(free) == 0 {
			free = make([]byte, 1)
		}
		n, err := stream.Read(free)
		size += n
		switch {
		case size > len(buffer):
			return nil, errors.New("it is larger than a block")
		case errors.Is(err, io.EOF):
			return buffer[:size], nil
		case err != nil:
			return nil, err
		}
	}
}
