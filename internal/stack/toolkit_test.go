package stack

import (
	"path/filepath"
	"strings"
	"testing"
)

// parseCUDA parses a stack with a cuda block, beside a directory, a directory that is named like an archive, and a
// file that is no archive. In the block, HASH stands for a checksum.
func parseCUDA(t *testing.T, block string) (File, error) {
	t.Helper()
	path := writeFiles(t, map[string]string{"cuda/bin/nvcc": "", "unpacked.run/bin/nvcc": "", "nvcc.deb": ""})
	block = strings.ReplaceAll(block, "HASH", `"`+hashOf("")+`"`)
	return Parse(path("test.hcl"), []byte(stackWith("cuda {\n"+block+"\n}")), nil)
}

func TestTheKindOfAToolkitIsToldByItsName(t *testing.T) {
	for block, want := range map[string]string{
		`toolkit = "/usr"`:                                   "directory usr",
		`toolkit = "cuda"`:                                   "directory cuda",
		`toolkit = "unpacked.run"`:                           "directory unpacked.run",
		`toolkit = "nvidia/cuda:11.8.0-devel"`:               "image",
		`toolkit = "registry.example/cuda:11.8.run"`:         "image",
		`toolkit = "cuda_11.8.0_520.61.05_linux.run"`:        "archives cuda_11.8.0_520.61.05_linux.run",
		`toolkit = "../cuda_10.0.130_410.48_linux"`:          "archives cuda_10.0.130_410.48_linux",
		`toolkit = ["b/nvcc.tar.xz", "a/cudart.tar.gz"]`:     "archives cudart.tar.gz + nvcc.tar.xz",
		"toolkit = \"http://h/a.run?key=1\"\nsha256 = HASH":  "archives a.run",
		"toolkit = [\"http://h/a.tar.xz\"]\nsha256 = [HASH]": "archives a.tar.xz",
	} {
		file, err := parseCUDA(t, block)
		if err != nil {
			t.Errorf("%s: %v", block, err)
			continue
		}
		got := "image"
		if toolkit := file.Cells[0].Toolkit; toolkit.Dir != "" {
			got = "directory " + filepath.Base(toolkit.Dir)
		} else if len(toolkit.Archives) > 0 {
			got = "archives " + toolkit.Name
		}
		if got != want {
			t.Errorf("%s: want %s, got %s", block, want, got)
		}
	}
}

func TestEachArchiveKeepsItsChecksumWhenTheyAreSorted(t *testing.T) {
	file, err := parseCUDA(t, `toolkit = ["http://h/b.tar", "http://h/a.tar"]
		sha256 = ["`+hashOf("b.tar")+`", "`+hashOf("a.tar")+`"]`)
	if err != nil {
		t.Fatal(err)
	}
	archives := file.Cells[0].Toolkit.Archives
	if len(archives) != 2 || archives[0].SHA256 != hashOf("a.tar") || archives[0].URL != "http://h/a.tar" {
		t.Errorf("got %+v", archives)
	}
}

func TestMistakesInAToolkitNameTheFix(t *testing.T) {
	for block, want := range map[string]string{
		`toolkit = "http://h/cuda.run"`:                   "sha256",
		`toolkit = "nvcc.deb"`:                            "unpack .deb files into a directory",
		`toolkit = ["/usr", "a.tar"]`:                     "a directory or an image goes by itself",
		`toolkit = ["a/x.tar", "b/x.tar"]`:                "x.tar is already listed",
		"toolkit = \"/usr\"\nsha256 = HASH":               "with no sha256",
		"toolkit = [\"a.tar\", \"b.tar\"]\nsha256 = HASH": "one for each archive",
		"toolkit = \"a.tar\"\nsha256 = \"abc\"":           "sha256",
		"sha256 = HASH":                                   "one for each archive",
		`compat = "12.9"`:                                 "true",
	} {
		if _, err := parseCUDA(t, block); err == nil || !strings.Contains(asFileError(t, err).Error(), want) {
			t.Errorf("%s: want an error that says %q, got %v", block, want, err)
		}
	}
}
