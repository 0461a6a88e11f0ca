package squashfs

import (
	"archive/tar"
	"strings"

	"stackbuild/internal/image/layer"
)

const (
	maxNameBytes = 256
	maxPathBytes = 4096
	maxRunLength = 256
	// unstoredListingBytes is what a directory's size counts for "." and "..", which are not stored.
	unstoredListingBytes = 3
)

// An inodeAddress is the offset of a metadata block in the inode table, and in the low 16 bits an offset in that block.
type inodeAddress uint64

// The types of inode that an image needs. An extended one has wider fields than a basic one.
const (
	basicDirectory    = 1
	basicFile         = 2
	basicSymlink      = 3
	basicPipe         = 6
	extendedDirectory = 8
	extendedFile      = 9
	extendedSymlink   = 10
	lastInodeType     = 14
)

type inode struct {
	// tarType is 0 for a device, a pipe or a socket.
	tarType  byte
	mode     int64
	modified int64
	// size is that of a file's content or of a directory's listing.
	size int64
	// records is at a directory's listing, or at the stored sizes of a file's blocks.
	records cursor

	// target is set for a symbolic link, and the other fields for a regular file.
	target     string
	hardLinked bool
	firstBlock int64
	tail       tail
}

// A tail says where in a fragment block the end of a file is.
type tail struct {
	Fragment uint32
	Offset   uint32
}

// noFragment is the Fragment of a file whose end has a block of its own.
const noFragment = 1<<32 - 1

// These records are both read and written. Each has the layout that it has in the file.
type (
	inodeHeader struct {
		Type, Mode       uint16
		_, _             uint16 // indexes of the user and the group
		Modified, Number uint32
	}
	extendedDirectoryRecord struct {
		Links, Size, Block, Parent uint32
		IndexCount                 uint16
		Offset                     uint16
		Attributes                 uint32
	}
	extendedFileRecord struct {
		Start, Size int64
		_           int64 // bytes in holes
		Links       uint32
		Tail        tail
		Attributes  uint32
	}
	// An indexHeader is followed by the first name of a run, and says where in a listing that run is.
	indexHeader struct {
		ListingOffset, Block, LastNameIndex uint32
	}
	symlinkRecord struct {
		Links, Size uint32
	}
	runHeader struct {
		LastIndex, InodeBlock, Number uint32
	}
	entryHeader struct {
		InodeOffset         uint16
		NumberOffset        int16
		Type, LastNameIndex uint16
	}
)

// inodeAt reads an inode: a header that all types share, and then a record that depends on the type.
func (r *reader) inodeAt(address inodeAddress) (inode, error) {
	c := &cursor{reader: r, block: r.super.InodeTable + int64(address>>16), offset: int(uint16(address))}
	var header inodeHeader
	if err := c.decode(&header); err != nil {
		return inode{}, err
	}

	var node inode
	var err error
	switch header.Type {
	case basicDirectory:
		node, err = r.decodeBasicDirectory(c)
	case extendedDirectory:
		node, err = r.decodeExtendedDirectory(c)
	case basicFile:
		node, err = decodeBasicFile(c)
	case extendedFile:
		node, err = decodeExtendedFile(c)
	case basicSymlink, extendedSymlink:
		node, err = decodeSymlink(c)
	}
	if err != nil {
		return inode{}, err
	}
	if header.Type == 0 || header.Type > lastInodeType || node.size < 0 {
		return inode{}, corruptf("the inode at %#x is invalid", address)
	}
	node.mode = int64(header.Mode & 0o7777)
	node.modified = int64(header.Modified)
	return node, nil
}

func (r *reader) decodeBasicDirectory(c *cursor) (inode, error) {
	var record struct {
		Block        uint32
		_            uint32 // link count
		Size, Offset uint16
	}
	err := c.decode(&record)
	return r.directoryInode(record.Block, record.Offset, int64(record.Size)), err
}

func (r *reader) decodeExtendedDirectory(c *cursor) (inode, error) {
	var record extendedDirectoryRecord
	err := c.decode(&record)
	return r.directoryInode(record.Block, record.Offset, int64(record.Size)), err
}

func (r *reader) directoryInode(block uint32, offset uint16, size int64) inode {
	listing := cursor{reader: r, block: r.super.DirectoryTable + int64(block), offset: int(offset)}
	return inode{tarType: tar.TypeDir, size: size, records: listing}
}

func decodeBasicFile(c *cursor) (inode, error) {
	var record struct {
		Start uint32
		Tail  tail
		Size  uint32
	}
	err := c.decode(&record)
	return inode{
		tarType:    tar.TypeReg,
		size:       int64(record.Size),
		records:    *c,
		firstBlock: int64(record.Start),
		tail:       record.Tail,
	}, err
}

func decodeExtendedFile(c *cursor) (inode, error) {
	var record extendedFileRecord
	err := c.decode(&record)
	return inode{
		tarType:    tar.TypeReg,
		size:       record.Size,
		records:    *c,
		hardLinked: record.Links > 1,
		firstBlock: record.Start,
		tail:       record.Tail,
	}, err
}

func decodeSymlink(c *cursor) (inode, error) {
	var record symlinkRecord
	if err := c.decode(&record); err != nil {
		return inode{}, err
	}
	target, err := c.readName(int(record.Size), maxPathBytes)
	return inode{tarType: tar.TypeSymlink, target: target}, err
}

// list calls visit with each entry of a directory.
// A listing is a series of runs. Each is a header and then entries whose inodes are in the same metadata block.
func (r *reader) list(dir inode, visit func(name string, address inodeAddress) error) error {
	const (
		runHeaderBytes   = 12
		entryHeaderBytes = 8
	)
	c := &dir.records
	count := 0
	for left := dir.size - unstoredListingBytes; left > 0; left -= runHeaderBytes {
		var run runHeader
		if err := c.decode(&run); err != nil {
			return err
		}
		if run.LastIndex >= maxRunLength {
			return corruptf("a directory's listing is invalid")
		}
		count += int(run.LastIndex) + 1
		if count > layer.MaxEntries {
			return layer.ErrTooLarge
		}

		for range run.LastIndex + 1 {
			name, inodeOffset, err := decodeDirectoryEntry(c)
			if err != nil {
				return err
			}
			if err := visit(name, inodeAddress(run.InodeBlock)<<16|inodeAddress(inodeOffset)); err != nil {
				return err
			}
			left -= int64(entryHeaderBytes + len(name))
		}
	}
	return nil
}

func decodeDirectoryEntry(c *cursor) (name string, inodeOffset uint16, err error) {
	var entry entryHeader
	if err := c.decode(&entry); err != nil {
		return "", 0, err
	}
	name, err = c.readName(int(entry.LastNameIndex)+1, maxNameBytes)
	if err != nil {
		return "", 0, err
	}
	if name == "." || name == ".." || strings.Contains(name, "/") {
		return "", 0, corruptf("its entry %q points outside its directory", name)
	}
	return name, entry.InodeOffset, nil
}
