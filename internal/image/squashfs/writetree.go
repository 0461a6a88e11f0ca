package squashfs

import (
	"archive/tar"
	"math"
	"slices"
	"time"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
)

const noExtendedAttributes = 1<<32 - 1

// treeTables are the two tables that describe a tree. Files and directories always get extended inodes,
// whose fields are wide enough for any size.
type treeTables struct {
	inodes, directories metadataWriter
	inodeCount          uint32
	// files holds the inode of each regular file, for its hard links.
	files map[*Content]inodeReference
}

// An inodeReference is what a directory stores about an inode.
type inodeReference struct {
	address   inodeAddress
	number    uint32
	basicType uint16
}

type namedInode struct {
	name string
	inodeReference
}

// encodeTree returns the tables of a tree, and the address of its root.
func encodeTree(tree *layer.RootFS[File]) (*treeTables, inodeAddress, error) {
	root, _, err := tree.Resolve("/")
	if err != nil {
		return nil, 0, err
	}
	tables := &treeTables{files: map[*Content]inodeReference{}}
	reference, err := tables.addDirectory("", root, 0)
	return tables, reference.address, err
}

// add writes a node and all that is under it. parent is the number of its directory's inode.
func (t *treeTables) add(path string, node *layer.Node[File], parent uint32) (inodeReference, error) {
	switch node.Type {
	case tar.TypeDir:
		return t.addDirectory(path, node, parent)
	case tar.TypeReg:
		return t.addRegularFile(node.Value), nil
	case tar.TypeSymlink:
		target := node.Link()
		if len(target) >= maxPathBytes {
			return inodeReference{}, errkind.Usage("the target of the link %s is past the limit of %d bytes; "+
				"remove the link from the image", path, maxPathBytes-1)
		}
		link := File{Mode: 0o777, ModTime: node.Value.ModTime}
		record := symlinkRecord{Links: 1, Size: uint32(len(target))}
		return t.addInode(basicSymlink, t.newNumber(), link, record, []byte(target)), nil
	default:
		const links = uint32(1)
		return t.addInode(basicPipe, t.newNumber(), node.Value, links), nil
	}
}

func (t *treeTables) newNumber() uint32 {
	t.inodeCount++
	return t.inodeCount
}

// addInode writes the header that all types share, and then the records of one type.
func (t *treeTables) addInode(inodeType uint16, number uint32, file File, records ...any) inodeReference {
	block, offset := t.inodes.position()
	t.inodes.add(inodeHeader{
		Type:     inodeType,
		Mode:     uint16(file.Mode & 0o7777),
		Modified: encodeTime(file.ModTime),
		Number:   number,
	})
	t.inodes.add(records...)

	basicType := inodeType
	if inodeType >= extendedDirectory {
		basicType -= extendedDirectory - basicDirectory
	}
	return inodeReference{address: inodeAddress(block)<<16 | inodeAddress(offset), number: number, basicType: basicType}
}

func encodeTime(moment time.Time) uint32 {
	return uint32(min(max(moment.Unix(), 0), math.MaxUint32))
}

func (t *treeTables) addRegularFile(file File) inodeReference {
	content := file.Content
	if reference, isWritten := t.files[content]; isWritten {
		return reference
	}
	record := extendedFileRecord{
		Start:      content.start,
		Size:       content.size,
		Links:      content.links,
		Tail:       tail{Fragment: noFragment},
		Attributes: noExtendedAttributes,
	}
	t.files[content] = t.addInode(extendedFile, t.newNumber(), file, record, content.blockSizes)
	return t.files[content]
}

// addDirectory writes the entries of a directory, then its listing, which points to them, and last its inode.
func (t *treeTables) addDirectory(path string, dir *layer.Node[File], parent uint32) (inodeReference, error) {
	number := t.newNumber()
	links := uint32(2)
	var entries []namedInode
	for _, name := range dir.Names() {
		childPath := path + "/" + name
		if len(name) > maxNameBytes {
			return inodeReference{}, errkind.Usage("the name of %s is past the limit of %d bytes; "+
				"rename it in the image", childPath, maxNameBytes)
		}
		child, err := t.add(childPath, dir.Child(name), number)
		if err != nil {
			return inodeReference{}, err
		}
		entries = append(entries, namedInode{name: name, inodeReference: child})
		if child.basicType == basicDirectory {
			links++
		}
	}
	if path == "" {
		// By convention, the root's parent has the number after the last.
		parent = t.inodeCount + 1
	}

	block, offset := t.directories.position()
	size, index := t.addListing(entries)

	file := dir.Value
	if dir.Implicit {
		file = File{Mode: layer.PlainDirectory.Mode, ModTime: layer.Epoch}
	}
	record := extendedDirectoryRecord{
		Links:      links,
		Size:       uint32(size + unstoredListingBytes),
		Block:      block,
		Parent:     parent,
		IndexCount: uint16(len(index)),
		Offset:     offset,
		Attributes: noExtendedAttributes,
	}
	return t.addInode(extendedDirectory, number, file, record, slices.Concat(index...)), nil
}

// addListing writes the sorted entries of a directory as a series of runs, and returns their size. It also returns
// an index of the first run in each further metadata block. Without it, each lookup would read the whole listing.
func (t *treeTables) addListing(entries []namedInode) (size int, index [][]byte) {
	indexed, _ := t.directories.position()
	for len(entries) > 0 {
		first := entries[0]
		length := 1
		for length < min(len(entries), maxRunLength) && entries[length].fitsRunOf(first) {
			length++
		}

		block, _ := t.directories.position()
		if block != indexed && len(index) < math.MaxUint16 {
			header := indexHeader{ListingOffset: uint32(size), Block: block, LastNameIndex: uint32(len(first.name) - 1)}
			index = append(index, encode(header, []byte(first.name)))
			indexed = block
		}

		run := encodeRun(entries[:length])
		t.directories.add(run)
		size += len(run)
		entries = entries[length:]
	}
	return size, index
}

func encodeRun(entries []namedInode) []byte {
	first := entries[0]
	run := encode(runHeader{
		LastIndex: uint32(len(entries) - 1), InodeBlock: uint32(first.address >> 16), Number: first.number,
	})
	for _, entry := range entries {
		header := entryHeader{
			InodeOffset:   uint16(entry.address),
			NumberOffset:  int16(entry.number - first.number),
			Type:          entry.basicType,
			LastNameIndex: uint16(len(entry.name) - 1),
		}
		run = append(run, encode(header, []byte(entry.name))...)
	}
	return run
}

// fitsRunOf reports whether the inode is close enough to another to be stored relative to it.
func (e namedInode) fitsRunOf(first namedInode) bool {
	distance := int64(e.number) - int64(first.number)
	return e.address>>16 == first.address>>16 && distance >= math.MinInt16 && distance <= math.MaxInt16
}

// A metadataWriter cuts a table into compressed metadata blocks. The zero value is ready to use.
type metadataWriter struct {
	blocks, pending []byte
	compressor      compressor
}

// position returns the offset in the table of the block in which the next record starts, and its offset in that block.
func (m *metadataWriter) position() (block uint32, offset uint16) {
	return uint32(len(m.blocks)), uint16(len(m.pending))
}

func (m *metadataWriter) add(records ...any) {
	m.pending = append(m.pending, encode(records...)...)
	for len(m.pending) >= metadataBlockBytes {
		m.endBlock(metadataBlockBytes)
	}
}

func (m *metadataWriter) endBlock(size int) {
	stored, isCompressed := m.compressor.compress(m.pending[:size])
	header := uint16(len(stored))
	if !isCompressed {
		header |= uncompressedMetadataFlag
	}
	m.blocks = append(m.blocks, encode(header, stored)...)
	m.pending = m.pending[size:]
}

// finish returns the whole table.
func (m *metadataWriter) finish() []byte {
	if len(m.pending) > 0 {
		m.endBlock(len(m.pending))
	}
	return m.blocks
}
