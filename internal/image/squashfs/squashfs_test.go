package squashfs

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"stackbuild/internal/base/errkind"
)

const sampleContent = "hello"

func uncompressedMetadata(data []byte) []byte {
	return encode(uint16(len(data)|1<<15), data)
}

// sampleFilesystem returns an uncompressed squashfs with the file /f and the symbolic link /l to it.
func sampleFilesystem() []byte {
	inodeHeader := func(inodeType uint16) []byte {
		return encode([]uint16{inodeType, 0o755, 0, 0}, []uint32{0, 0})
	}
	file := encode(inodeHeader(basicFile), uint32(superblockBytes), tail{Fragment: noFragment},
		uint32(len(sampleContent)), uint32(len(sampleContent)|uncompressedBlockFlag))
	link := encode(inodeHeader(basicSymlink), []uint32{1, 1}, []byte("f"))
	listing := encode([]uint32{1, 0, 0},
		[]uint16{0, 0, basicFile, 0}, []byte("f"),
		[]uint16{uint16(len(file)), 0, basicSymlink, 0}, []byte("l"))
	root := encode(inodeHeader(basicDirectory), []uint32{0, 2}, []uint16{uint16(len(listing) + 3), 0})
	inodes := uncompressedMetadata(slices.Concat(file, link, root))

	super := superblock{
		Magic:          [4]byte([]byte(Magic)),
		InodeCount:     3,
		BlockSize:      1 << 12,
		BlockLog:       12,
		Compression:    1,
		MajorVersion:   4,
		Root:           inodeAddress(len(file) + len(link)),
		InodeTable:     superblockBytes + int64(len(sampleContent)),
		DirectoryTable: superblockBytes + int64(len(sampleContent)+len(inodes)),
	}
	return encode(super, []byte(sampleContent), inodes, uncompressedMetadata(listing))
}

func open(data []byte) (*FS, error) {
	return Open(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func TestAFileIsReadThroughALink(t *testing.T) {
	filesystem, err := open(sampleFilesystem())
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"/f": sampleContent, "/l": sampleContent, "/f/x": "", "/missing": ""} {
		got, err := filesystem.ReadFile(name, 100)
		if string(got) != want || err != nil {
			t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
		}
	}
	names, err := filesystem.List("/")
	if !slices.Equal(names, []string{"f", "l"}) || err != nil {
		t.Errorf("the root holds %q (%v)", names, err)
	}
}

var errEnoughOutput = errors.New("enough output")

// A limitedWriter discards its input, and fails after some bytes, since a tiny sparse file can unpack to gigabytes.
type limitedWriter struct{ left int }

func (w *limitedWriter) Write(p []byte) (int, error) {
	w.left -= len(p)
	if w.left < 0 {
		return 0, errEnoughOutput
	}
	return len(p), nil
}

// FuzzRead checks that no input causes a panic, or an error that blames the machine and not the input.
func FuzzRead(f *testing.F) {
	f.Add(sampleFilesystem())
	f.Fuzz(func(t *testing.T, data []byte) {
		checkError := func(err error) {
			blamesInput := errors.As(err, new(CorruptError)) || errkind.ExitStatus(err) == errkind.ExitUsage
			if err != nil && !blamesInput && !errors.Is(err, errEnoughOutput) {
				t.Errorf("unclassified error: %v", err)
			}
		}
		filesystem, err := open(data)
		checkError(err)
		if err != nil {
			return
		}
		_, err = filesystem.ReadFile("/l", 1<<20)
		checkError(err)
		_, err = filesystem.List("/")
		checkError(err)
		checkError(filesystem.WriteTar(t.Context(), &limitedWriter{left: 1 << 20}))
	})
}
