package pipeline

import (
	"os"
	"testing"
)

func TestAProjectsOwnImagesDirectoryIsLeftAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	expect := func(path, want string) {
		t.Helper()
		if got := DefaultImageDir([]string{path}); got != want {
			t.Errorf("the images of %s go to %s, want %s", path, got, want)
		}
	}
	create := func(dir string) {
		t.Helper()
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}

	expect(".", "images")
	create("images/figures")
	expect(".", "stackbuild-images")
	expect("stackbuild.hcl", "stackbuild-images")
	expect("nightly.hcl", "images")
	create("images/blobs")
	expect(".", "images")
}
