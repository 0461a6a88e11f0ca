package stack

import (
	"slices"
	"strings"
	"testing"
)

// parseLibraries reads a stack with the given blocks, beside a directory src and a patch.
func parseLibraries(t *testing.T, blocks string, variables Overrides) (File, error) {
	t.Helper()
	path := writeFiles(t, map[string]string{"src/Makefile": "", "fix.patch": ""})("test.hcl")
	return Parse(path, []byte(multiline(`variable "v" { default = "" };stack "s" {;framework = "torch";`+blocks+`;}`)),
		variables)
}

func TestALibraryIsWrittenAsItWasRead(t *testing.T) {
	file, err := parseLibraries(t, `
		library "fabric" {
			url       = "https://u:secret@a.example/libfabric-1.22.0.tar.bz2"
			sha256    = "`+strings.Repeat("0", 64)+`"
			configure = ["--enable-tcp", "CFLAGS=-O2 -g"]
			replaces  = ["libfabric1"]
		}
		library "gdr" {
			path        = "src"
			version     = "v2.5"
			subfolder   = "lib"
			include     = ["*.o"]
			patches     = ["fix.patch"]
			build       = "make"
			make        = ["lib"]
			install     = ["lib_install"]
			needs       = ["fabric", "CUDA"]
			conda       = ["zlib"]
			build_conda = ["bison"]
		}`, nil)
	if err != nil {
		t.Fatal(err)
	}

	written := string(file.Cells[0].HCL())
	if strings.Contains(written, "secret") || strings.Contains(written, "a.example") {
		t.Errorf("the URL is in\n%s", written)
	}
	again, err := Parse(file.Path, []byte(written), nil)
	if err != nil {
		t.Fatalf("%v in\n%s", err, written)
	}
	if got := string(again.Cells[0].HCL()); got != written {
		t.Errorf("wrote\n%s\nand after reading that, wrote\n%s", written, got)
	}
	fabric, gdr := again.Cells[0].Libraries[0], again.Cells[0].Libraries[1]
	if fabric.Version != "1.22.0" || gdr.Version != "2.5" || !slices.Equal(gdr.Needs, []string{"cuda", "fabric"}) {
		t.Errorf("read back %+v and %+v", fabric, gdr)
	}
}

func TestALibrarysPrivateValuesAreNotWritten(t *testing.T) {
	file, err := parseLibraries(t, `library "x" {
		path      = "src"
		configure = ["--with-key=${var.v}"]
		make      = ["KEY=${var.v}"]
		install   = ["KEY=${var.v}"]
		env       = { KEY = "written-in-the-file" }
	}`, Overrides{"v": {"from-a-variable"}})
	if err != nil {
		t.Fatal(err)
	}
	written := string(file.Cells[0].HCL())
	if strings.Contains(written, "from-a-variable") || strings.Contains(written, "written-in-the-file") {
		t.Errorf("a private value is in\n%s", written)
	}
}

func TestALibrarysVersionComesFromItsArchive(t *testing.T) {
	for archive, want := range map[string]string{
		"aws-ofi-nccl-1.14.2.tar.gz":      "1.14.2",
		"v2.5.tar.gz":                     "2.5",
		"hdf5_1.10.8+repack1.orig.tar.gz": "1.10.8",
		"libfabric-2.0.0rc1.tar.bz2":      "2.0.0rc1",
		"main.tgz":                        "",
	} {
		file, err := parseLibraries(t, `library "x" { path = "`+archive+`" }`, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Cells[0].Libraries[0].Version; got != want {
			t.Errorf("%s: got %q, want %q", archive, got, want)
		}
	}
}

func TestOptionsOfConfigureImplyNeeds(t *testing.T) {
	for options, want := range map[string][]string{
		`"--with-libfabric", "--with-cuda"`:        {"cuda", "libfabric"},
		`"--with-ofi=/opt/stack", "--with-mpi"`:    {"libfabric", "mpi"},
		`"--with-cuda=no", "--without-libfabric"`:  nil,
		`"--with-libfabric=embedded", "--with-x"`:  nil,
		`"-DCMAKE_C_FLAGS=-DA -DB", "--with-zlib"`: nil,
	} {
		file, err := parseLibraries(t,
			`library "libfabric" { path = "src" };library "x" {;path = "src";configure = [`+options+`];}`, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Cells[0].Libraries[1].Needs; !slices.Equal(got, want) {
			t.Errorf("%s: the needs are %q, want %q", options, got, want)
		}
	}
}

func TestErrorsInALibraryNameTheFix(t *testing.T) {
	with := func(line string) string { return `library "x" {;path = "src";` + line + `;}` }
	for blocks, want := range map[string]string{
		`library "x" {}`:                                     "either a path or a url",
		`library "x" { path = "absent" }`:                    "relative to its stack file",
		`library "x" { url = "https://a.example/x.tar.gz" }`: "Missing sha256",
		`library "x" { path = "fix.patch" }`:                 "not a tar archive",
		`library "openmpi" { path = "src" }`:                 "mpi block",
		`library "nccl" { path = "src" }`:                    "chosen by an axis",
		`library "cuda" { path = "src" }`:                    "Choose another name",

		with(`build = "meson"`):                            "cmake",
		with(`build = "make";configure = ["-DA"]`):         "Give make its variables",
		with(`configure = ["--prefix=/usr"]`):              "remove --prefix",
		with(`configure = ["--with-a --with-b"]`):          "list each by itself",
		with(`configure = ["-DA=1 -DB=2"]`):                "list each by itself",
		with(`make = ["lib lib_install"]`):                 "list each by itself",
		with(`install = ["DESTDIR=/x"]`):                   "remove DESTDIR",
		with(`conda = ["mpich"]`):                          `needs = ["mpi"]`,
		with(`needs = ["cudda"]`):                          `"cuda"`,
		with(`needs = ["x"]`):                              "x needs x",
		with(`replaces = ["libfabric>=1"]`):                "the name alone",
		with(``) + `;library "x" { path = "src" }`:         "Duplicate",
		with(`sha256 = "` + strings.Repeat("0", 64) + `"`): "Only an archive",
	} {
		if _, err := parseLibraries(t, blocks, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", blocks, want, err)
		}
	}
}

func TestAnMPIAndALibraryCannotNeedEachOther(t *testing.T) {
	const blocks = `mpi = "ours";library "ucx" {;path = "src";needs = ["mpi"];};};` +
		`mpi "ours" {;path = "openmpi-4.1.4.tar.xz";configure = ["--with-ucx"]`
	_, err := parseLibraries(t, blocks, nil)
	if err == nil || !strings.Contains(err.Error(), "mpi needs ucx needs mpi") {
		t.Errorf("want the cycle, got %v", err)
	}
}

func TestAStackOnAPinnedImageCannotAddALibrary(t *testing.T) {
	text := multiline(`stack "s" {;from = "oci:images:base";library "x" { path = "x.tar.gz" };}`)
	_, err := Parse("test.hcl", []byte(text), nil)
	if err == nil || !strings.Contains(err.Error(), "cannot set library") {
		t.Errorf("got %v", err)
	}
}
