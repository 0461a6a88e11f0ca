package squashfs

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"time"

	"stackbuild/internal/image/layer"
)

const (
	writtenBlockLog   = 17
	writtenBlockBytes = 1 << writtenBlockLog

	zlibCompression          = 1
	noFragmentsFlag          = 1 << 4
	noExtendedAttributesFlag = 1 << 9
	noTable                  = -1

	// paddingUnit is what the size of the filesystem is rounded up to, because a loop device ignores a partial block.
	paddingUnit = 4096
)

// A File is what a filesystem stores about a file, link or directory, besides its name and type.
type File struct {
	Mode    int64
	ModTime time.Time
	// Content is set for a regular file. Names that share one are hard links.
	Content *Content
}

// An Output is the file that a [Writer] writes to.
type Output interface {
	io.ReaderAt
	io.WriterAt
}

// A Writer writes a filesystem in which everything belongs to root. It is compressed with gzip, which is the only
// algorithm that every kernel with squashfs has. The bytes depend only on the calls, and not on the number of cores.
//
// It takes the content of files before their names, so an image's layers have to be read only once.
// Call [Writer.AddContent] for each regular file, and then [Writer.Finish]. A Writer is not safe for concurrent use.
type Writer struct {
	output Output
	// start is where the filesystem starts in output. All other offsets count from there.
	start int64

	// data is at the offset end, which is where the next data block goes.
	data *bufio.Writer
	end  int64
	// contents is in the order of the data blocks.
	contents []*Content
	// queue is a ring of blocks that are being compressed, of which the one at the index oldest is to be written next.
	queue  [queuedBlocks]queuedBlock
	oldest int
}

var superblockBytes = int64(binary.Size(superblock{}))

// NewWriter starts a filesystem at an offset in a file.
func NewWriter(output Output, start int64) *Writer {
	data := bufio.NewWriterSize(io.NewOffsetWriter(output, start+superblockBytes), 1<<20)
	return &Writer{output: output, start: start, data: data, end: superblockBytes}
}

// Finish writes a tree of directories, regular files, symbolic links and pipes, and returns the filesystem's size.
// Content that the tree does not use is left out. Some may remain after the filesystem, so truncate the file.
func (w *Writer) Finish(ctx context.Context, tree *layer.RootFS[File]) (int64, error) {
	if err := w.flushBlocks(); err != nil {
		return 0, err
	}
	for _, node := range tree.All() {
		if content := node.Value.Content; content != nil {
			content.links++
		}
	}
	if err := w.dropUnusedContent(ctx); err != nil {
		return 0, err
	}

	tables, root, err := encodeTree(tree)
	if err != nil {
		return 0, err
	}
	super := superblock{
		Magic:          [4]byte([]byte(Magic)),
		InodeCount:     tables.inodeCount,
		Modified:       encodeTime(layer.Epoch),
		BlockSize:      writtenBlockBytes,
		Compression:    zlibCompression,
		BlockLog:       writtenBlockLog,
		Flags:          noFragmentsFlag | noExtendedAttributesFlag,
		OwnerCount:     1,
		MajorVersion:   4,
		Root:           root,
		AttributeTable: noTable,
		ExportTable:    noTable,
	}
	return w.writeTables(super, tables)
}

// writeTables writes the tables after the data, and then the superblock that points to them.
func (w *Writer) writeTables(super superblock, tables *treeTables) (int64, error) {
	var encoded []byte
	add := func(part []byte) (offset int64) {
		offset = w.end + int64(len(encoded))
		encoded = append(encoded, part...)
		return offset
	}

	super.InodeTable = add(tables.inodes.finish())
	super.DirectoryTable = add(tables.directories.finish())
	super.FragmentTable = add(nil)
	// The table of owners is a pointer to a metadata block, which has root's ID.
	var owners metadataWriter
	owners.add(uint32(0))
	ownersBlock := add(owners.finish())
	super.OwnerTable = add(encode(ownersBlock))
	super.BytesUsed = add(nil)
	add(make([]byte, (paddingUnit-super.BytesUsed%paddingUnit)%paddingUnit))

	if _, err := w.output.WriteAt(encoded, w.start+w.end); err != nil {
		return 0, err
	}
	_, err := w.output.WriteAt(encode(super), w.start)
	return w.end + int64(len(encoded)), err
}

// encode lays out records as the filesystem stores them. Each is a struct, an integer or a slice, of a fixed size.
func encode(records ...any) []byte {
	var data []byte
	for _, record := range records {
		data, _ = binary.Append(data, binary.LittleEndian, record)
	}
	return data
}
