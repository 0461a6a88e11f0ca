package sources_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/stack"
)

// files holds the content of each file of a source.
type files map[string]string

var legacyRequires = []string{"setuptools>=40.8.0", "wheel"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectMetadata(t *testing.T, got sdist.Metadata, err error, want sdist.Metadata) {
	t.Helper()
	check(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (f files) directory(t *testing.T) stack.Copy {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return stack.Copy{Source: ".", Path: dir, StackDir: dir, To: stack.ExtensionSource}
}

// archive stores the files as the release 1.0 of the package demo.
func (f files) archive(t *testing.T, ws *workspace.Workspace) lock.File {
	t.Helper()
	var content bytes.Buffer
	writer := zip.NewWriter(&content)
	for name, text := range f {
		member, err := writer.Create("demo-1.0/" + name)
		check(t, err)
		_, err = member.Write([]byte(text))
		check(t, err)
	}
	check(t, writer.Close())

	file := lock.File{
		FileName: "demo-1.0.zip", Kind: lock.Sdist, Name: "demo", Version: "1.0",
		Size: int64(content.Len()), SHA256: fmt.Sprintf("%x", sha256.Sum256(content.Bytes())),
	}
	check(t, ws.Downloads.Put(file.SHA256, &content))
	return file
}
