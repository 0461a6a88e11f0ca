package flat

import (
	"archive/tar"
	"context"

	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/squashfs"
)

// A mergedRoot is the root filesystem of a flat image. The content of its files is in the writer.
type mergedRoot struct {
	tree   *layer.RootFS[squashfs.File]
	writer *squashfs.Writer
}

// A storedMember is a member of a layer whose content has been given to the writer.
type storedMember struct {
	oci.Member
	file squashfs.File
}

// mergeLayers gives a writer the content of every layer, and returns the root that a container would see.
func mergeLayers(ctx context.Context, image *oci.Image, writer *squashfs.Writer) (mergedRoot, error) {
	root := mergedRoot{tree: layer.NewRootFS[squashfs.File](), writer: writer}

	// The writer has to move all that follows a file that an upper layer hides, so the large layers go first.
	layers := make([][]storedMember, len(image.Manifest.Layers))
	for _, index := range image.LargestLayersFirst() {
		err := image.WalkLayer(ctx, index, func(member oci.Member) error {
			stored, err := root.store(member)
			layers[index] = append(layers[index], stored)
			return err
		})
		if err != nil {
			return mergedRoot{}, err
		}
	}

	for _, members := range layers {
		root.tree.StartLayer()
		for _, member := range members {
			if err := root.apply(member); err != nil {
				return mergedRoot{}, image.Reference.ExplainCorruption(err)
			}
		}
	}
	return root, nil
}

func (r mergedRoot) store(member oci.Member) (storedMember, error) {
	header := member.Header
	stored := storedMember{Member: member, file: squashfs.File{Mode: modeAsRoot(header), ModTime: header.ModTime}}
	// The reader would keep the layer's decompressor in memory.
	stored.Content = nil
	var err error
	if member.IsRegular() {
		stored.file.Content, err = r.writer.AddContent(member.Content, header.Size)
	}
	return stored, err
}

func (r mergedRoot) apply(member storedMember) error {
	if err := oci.ApplyMember(r.tree, member.Member, member.file); err != nil {
		return err
	}

	switch member.Header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeDir, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo:
	default:
		// A runtime brings its own devices, and one with no privilege could not unpack these.
		r.tree.Remove(member.Path)
	}
	return nil
}

// modeAsRoot returns the mode for a file that will belong to root.
// It drops setuid and setgid if the owner changes, since what ran as another user must not come to run as root.
func modeAsRoot(header *tar.Header) int64 {
	const setuid, setgid = 0o4000, 0o2000
	mode := header.Mode & 0o7777
	if header.Uid != 0 {
		mode &^= setuid
	}
	if header.Gid != 0 {
		mode &^= setgid
	}
	return mode
}
