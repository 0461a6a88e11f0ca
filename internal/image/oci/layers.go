package oci

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"path"

	"stackbuild/internal/image/layer"
)

// maxTarBytes is the limit on a layer's content, with room for each entry's headers.
const maxTarBytes = layer.MaxBytes + layer.MaxEntries*2048

// ReadLayer streams the uncompressed tar of a layer to use. It may be called concurrently.
// Digests are checked after use returns, so trust nothing that it read unless the result is nil.
func (i *Image) ReadLayer(ctx context.Context, index int, use func(tar io.Reader) error) error {
	if i.Filesystem != nil {
		return i.Reference.ExplainCorruption(i.readFilesystemAsTar(ctx, use))
	}
	err := ReadBlob(ctx, i.Source, i.Manifest.Layers[index], func(blob io.Reader) error {
		return i.decompressLayer(ctx, index, blob, use)
	})
	return i.Reference.ExplainCorruption(err)
}

// decompressLayer streams the tar in a layer's blob to use, and then checks it against the layer's DiffID.
func (i *Image) decompressLayer(ctx context.Context, index int, blob io.Reader, use func(io.Reader) error) error {
	stream, err := layer.Decompress(blob)
	if err != nil {
		return Corruptf("its layer %d cannot be decompressed: %v", index+1, err)
	}
	defer stream.Close()

	limited := &io.LimitedReader{R: layer.Interruptible(ctx, stream), N: maxTarBytes}
	diffID := i.Config.RootFS.DiffIDs[index]
	verifier := diffID.Verifier()
	var content layer.ErrorRecorder
	decompress := func(w io.Writer) error {
		_, err := io.Copy(w, limited)
		return err
	}
	// An error in decompressing matters only if use gets as far as it, and then content has it.
	_, err = readAhead(decompress, func(tar io.Reader) error {
		content.Reader = io.TeeReader(tar, verifier)
		return useAndDrain(&content, use)
	})

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.N == 0:
		return layer.ErrTooLarge
	case content.Err != nil || isMalformedTar(err):
		cause := cmp.Or(content.Err, err)
		return Corruptf("its layer %d is not a whole tar, plain or in gzip or zstd: %v", index+1, cause)
	case err != nil:
		return err
	case !verifier.Verified():
		return Corruptf("its layer %d is not the %s that its configuration lists", index+1, diffID)
	}
	return nil
}

// useAndDrain reads whatever use leaves, so that the digest covers the whole stream.
func useAndDrain(content io.Reader, use func(io.Reader) error) error {
	if err := use(content); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content)
	return err
}

func isMalformedTar(err error) bool {
	return errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (i *Image) readFilesystemAsTar(ctx context.Context, use func(io.Reader) error) error {
	writeErr, useErr := readAhead(func(w io.Writer) error { return i.Filesystem.WriteTar(ctx, w) }, use)
	return cmp.Or(writeErr, useErr)
}

// A Position identifies one member of one layer. Both indexes count from 0.
type Position struct {
	Layer, Member int
}

// A Member is an entry of a layer, while that layer is being read.
type Member struct {
	Position Position
	// Path is the absolute, clean form of the name in Header.
	Path    string
	Header  *tar.Header
	Content io.Reader
}

// WalkLayer calls visit for each member of a layer. It refuses a layer that exceeds the limits or has an unsafe name.
// The warning at ReadLayer applies here too.
func (i *Image) WalkLayer(ctx context.Context, index int, visit func(Member) error) error {
	return i.ReadLayer(ctx, index, func(stream io.Reader) error {
		return layer.WalkTar(stream, func(memberIndex int, header *tar.Header, content io.Reader) error {
			if header.Typeflag == tar.TypeXGlobalHeader {
				return nil
			}
			name, err := checkedPath(header)
			if err != nil {
				return err
			}
			position := Position{Layer: index, Member: memberIndex}
			return visit(Member{Position: position, Path: name, Header: header, Content: content})
		})
	})
}

// checkedPath returns a member's absolute path, unless the member would reach outside the root.
func checkedPath(header *tar.Header) (string, error) {
	name, err := layer.MemberPath(header.Name)
	if err != nil {
		return "", corruptError{err}
	}
	if whiteout, isWhiteout := layer.ParseWhiteout(name); isWhiteout {
		if err := whiteout.Validate(name); err != nil {
			return "", corruptError{err}
		}
	}
	return path.Join("/", name), nil
}

// ApplyMember applies a member to a root filesystem, with a value of the caller's.
// A member that no runtime could unpack counts as corruption.
func ApplyMember[T any](root *layer.RootFS[T], member Member, value T) error {
	if err := root.Apply(withValue(member, value)); err != nil {
		return corruptError{err}
	}
	return nil
}

func withValue[T any](member Member, value T) layer.Member[T] {
	fileType := member.Header.Typeflag
	if fileType == tar.TypeGNUSparse {
		fileType = tar.TypeReg
	}
	return layer.Member[T]{Path: member.Path, Type: fileType, Link: member.Header.Linkname, Value: value}
}

// IsRegular reports whether the member is a regular file with content of its own.
func (m Member) IsRegular() bool {
	return m.Header.Typeflag == tar.TypeReg || m.Header.Typeflag == tar.TypeGNUSparse
}
