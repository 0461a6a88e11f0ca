package squashfs

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/image/layer"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awkwardFiles returns, by path, files that cross each boundary of the format.
func awkwardFiles() map[string]string {
	random := make([]byte, 2*writtenBlockBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	files := map[string]string{
		"/empty":           "",
		"/one-block":       strings.Repeat("a", writtenBlockBytes),
		"/past-the-queue":  strings.Repeat("some text ", queuedBlocks*writtenBlockBytes/5),
		"/incompressible":  string(random),
		"/partly-shrinks":  string(random) + strings.Repeat("b", writtenBlockBytes),
		"/a/b/c/deep-down": "deep",
	}
	// The listing takes several runs and several metadata blocks, and more than a basic inode could count.
	for i := range 1000 {
		files[fmt.Sprintf("/many/%0100d", i)] = fmt.Sprint(i)
	}
	return files
}

// writeFiles returns a filesystem of some files, each of which follows one that is not used.
func writeFiles(t *testing.T, files map[string]string) []byte {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "filesystem"))
	check(t, err)
	defer output.Close()

	const start = 100
	writer := NewWriter(output, start)
	tree := layer.NewRootFS[File]()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_, err := writer.AddContent(strings.NewReader("unused"), 6)
		check(t, err)
		content, err := writer.AddContent(strings.NewReader(files[name]), int64(len(files[name])))
		check(t, err)
		check(t, tree.Add(layer.Member[File]{Path: name, Type: tar.TypeReg, Value: File{Content: content}}))
	}
	size, err := writer.Finish(t.Context(), tree)
	check(t, err)

	written, err := io.ReadAll(io.NewSectionReader(output, start, size))
	check(t, err)
	return written
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	want := awkwardFiles()
	written := writeFiles(t, want)
	if len(written)%paddingUnit != 0 {
		t.Errorf("the size %d is not padded", len(written))
	}
	filesystem, err := open(written)
	check(t, err)
	var archive bytes.Buffer
	check(t, filesystem.WriteTar(t.Context(), &archive))

	got := map[string]string{}
	check(t, layer.WalkTar(&archive, func(_ int, header *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		if header.Typeflag != tar.TypeDir {
			got["/"+header.Name] = string(data)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the %d files that were read differ from the %d that were written", len(got), len(want))
	}
}

func TestTheBytesDoNotDependOnTheCores(t *testing.T) {
	previous := runtime.GOMAXPROCS(1)
	defer runtime.GOMAXPROCS(previous)
	first := writeFiles(t, awkwardFiles())
	runtime.GOMAXPROCS(7)
	if !bytes.Equal(writeFiles(t, awkwardFiles()), first) {
		t.Error("7 cores wrote other bytes than 1")
	}
}
