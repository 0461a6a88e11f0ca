package stack

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding/unicode"
)

func namesOf(cells []Cell) []string {
	var names []string
	for _, cell := range cells {
		names = append(names, cell.Name)
	}
	return names
}

func TestVariables(t *testing.T) {
	source := `
		variable "python" { default = [3.10, "3.8"] }
		variable "release" { default = 1.90 }
		stack "s" {
			framework = "mxnet==${var.release}"
			python    = concat(var.python, [3.7])
			exclude { python = 3.7 }
		}`
	for flags, want := range map[string]string{
		"":                       "mxnet==1.90 s-3.10 s-3.8",
		"python=3.9 release=2":   "mxnet==2 s-3.9",
		"python=3.9 python=3.10": "mxnet==1.90 s-3.10 s-3.9",
		"python=3.9,3.10":        "mxnet==1.90 s-3.10 s-3.9",
		`python=["3.9",3.10]`:    "mxnet==1.90 s-3.10 s-3.9",
		"python=>=3.8,<3.10,3.6": "mxnet==1.90 s-3.6 s-ge3.8-lt3.10",
	} {
		overrides, _ := ParseOverrides(strings.Fields(flags))
		file, err := Parse("test.hcl", []byte(source), overrides)
		if err != nil {
			t.Fatal(err)
		}
		got := file.Cells[0].Values[Framework] + " " + strings.Join(namesOf(file.Cells), " ")
		if got != want || file.Overridden != (flags != "") {
			t.Errorf("%s gave %s", flags, got)
		}
	}

	_, err := Parse("test.hcl", []byte(source), Overrides{"pyton": {"3"}})
	if err == nil || !strings.Contains(err.Error(), `Did you mean "python"?`) {
		t.Errorf("got %v", err)
	}
}

// writeFiles writes files to a new directory, and returns a function that gives the path of each.
func writeFiles(t *testing.T, files map[string]string) func(string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return func(name string) string { return filepath.Join(dir, name) }
}

func hashOf(content string) string { return digest.FromString(content).Encoded() }

func TestRequirementsFilesAsPipReadsThem(t *testing.T) {
	// PowerShell writes the output of `pip freeze` in this encoding.
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	frozen, _ := utf16.String("Six==1.16.0\r\n-r ../requirements.txt\r\n")
	path := writeFiles(t, map[string]string{
		"s.hcl":           stackWith("packages = [\"six>=1\", \"attrs\"]\nrequirements = \"requirements.txt\""),
		"more/frozen.txt": frozen,
		"requirements.txt": "# A comment\n\nattrs\npandas[excel] >= 1.5, <2  # why\n-r more/frozen.txt\n" +
			"idna==3.4 \\\n  --hash=sha256:" + hashOf("a") + " \\\n  --hash=sha256:" + hashOf("b") + "\n" +
			"tomli; python_version<'3.11' and (os_name == \"posix\")",
	})
	files, err := ReadAll([]string{path("s.hcl")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := `[attrs idna==3.4 pandas[excel]>=1.5,<2 six==1.16.0 six>=1 ` +
		`tomli; python_version<'3.11' and (os_name == "posix")]`
	cell := files[0].Cells[0]
	if fmt.Sprint(cell.Packages) != want || cell.Location("packages/idna") != path("requirements.txt")+":6" {
		t.Errorf("got %v, with idna at %s", cell.Packages, cell.Location("packages/idna"))
	}
}

func TestAnErrorInAnotherFileIsShownThere(t *testing.T) {
	path := writeFiles(t, map[string]string{
		"s.hcl":    stackWith("packages = [\"numpy<1.20\"]\nrequirements = \"r.txt\"\nsites = [\"site.hcl\"]"),
		"r.txt":    "\nnumpy>=1.22\n--extra-index-url ftp://me:secret@example.org\n-e .\nhorovod",
		"site.hcl": `site "a" { fabric = "infinband" }`,
	})
	_, err := ReadAll([]string{path("s.hcl")}, nil)
	var all []string
	for _, each := range err.(interface{ Unwrap() []error }).Unwrap() {
		if strings.Contains(string(asFileError(t, each).Source), "secret") {
			t.Error("a password would be printed")
		}
		for _, diagnostic := range asFileError(t, each).Diagnostics {
			all = append(all, diagnostic.Error())
		}
	}
	for _, want := range []string{
		"r.txt:2,", "conflicts with numpy<1.20 (" + path("s.hcl") + ":3)",
		"r.txt:3,", "starts with https://",
		"r.txt:4,", "has no setup.py",
		`"infiniband"`,
	} {
		if !strings.Contains(strings.Join(all, "\n"), want) {
			t.Errorf("no %q in %q", want, all)
		}
	}
}

func TestSitesByNameAndByFile(t *testing.T) {
	path := writeFiles(t, map[string]string{
		"sites/topaz.hcl": `
			site "topaz" {
				gpus   = [7.0]
				driver = "535.104.05"
				mpi    = "OpenMPI/4.1.4"
				partition "h100" { gpus = ["sm_90"] }
			}`,
		"whole.hcl": stackWith(`sites = ["sites/topaz.hcl"]`),
		"part.hcl":  stackWith(`sites = ["sites/topaz.hcl#topaz.h100"]`),
		"named.hcl": stackWith(`sites = ["topaz.h100"]`),
	})
	for _, test := range []struct {
		files []string
		// want has the name and GPUs of each site.
		want []string
	}{
		{files: []string{"whole.hcl"}, want: []string{"topaz [70]", "topaz.h100 [90]"}},
		{files: []string{"part.hcl"}, want: []string{"topaz.h100 [90]"}},
		{files: []string{"named.hcl", "sites/topaz.hcl"}, want: []string{"topaz.h100 [90]"}},
	} {
		var paths []string
		for _, name := range test.files {
			paths = append(paths, path(name))
		}
		files, err := ReadAll(paths, nil)
		if err != nil {
			t.Fatal(err)
		}

		var got []string
		for _, site := range files[0].Cells[0].Sites {
			got = append(got, fmt.Sprint(site.Name, " ", site.GPUs))
			if site.Driver != "535.104.05" || site.MPI != "openmpi" || site.MPIVersion != "4.1.4" {
				t.Errorf("%+v lacks the site's driver or MPI", site)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%v gave %q, want %q", test.files, got, test.want)
		}
	}
}

func TestACellsOwnFileHoldsNoAddress(t *testing.T) {
	path := writeFiles(t, map[string]string{"t.py": "pass\r\n", "s.hcl": `
		stack "s" {
			framework = "mine"
			toolchain = "ci"
			base      = "docker://rockylinux:9"
			conda     = ["conda-forge::ucx 1.15", "libblas=*=*mkl"]
			jit       = false
			sites     = ["a"]
			cuda { toolkit = "/usr/local/cuda" }
			test "t" {
				script = "t.py"
				args   = ["a b", "$(c)"]
			}
		}
		site "a" {
			cpu = ["AVX2 fma"]
			partition "p" { pmi = ["pmix_v3"] }
		}
		toolchain "ci" { image = "example.org/ci:1" }
		wheel "mine" {
			url    = "https://user:secret@example.org/mxnet-2.0.0b2-py3-none-linux_x86_64.whl"
			sha256 = "` + strings.Repeat("A", 64) + `"
		}
		index "my.index" {
			url      = "https://user:secret@example.org/simple"
			packages = ["Torch_Vision"]
		}`})
	files, err := ReadAll([]string{path("s.hcl")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	cell := files[0].Cells[0]
	again, err := Parse(path("again.hcl"), cell.HCL(), Overrides{"index-my_index": {"https://example.com"}})
	if err != nil {
		t.Fatal(err)
	}
	written := string(cell.HCL())
	if strings.Contains(written, "secret") || written != string(again.Cells[0].HCL()) {
		t.Errorf("wrote\n%s\nthen\n%s", written, again.Cells[0].HCL())
	}
	if want := []string{"libblas=*=*mkl", "ucx=1.15"}; !slices.Equal(cell.Conda, want) {
		t.Errorf("conda is %q, want %q", cell.Conda, want)
	}
	if got := string(cell.Tests[0].Content); got != "pass\n" {
		t.Errorf("the script is %q", got)
	}
}

func TestReadPackedTakesOnlyTheVariablesThatItDeclares(t *testing.T) {
	path := writeFiles(t, map[string]string{"s.hcl": `
		variable "token" {}
		variable "index-i" {}
		stack "s" {
			framework = "torch"
			run "r" { command = var.token }
		}
		index "i" {
			url      = var.index-i
			packages = ["torch"]
		}`})
	file, used, err := ReadPacked(path("s.hcl"), Overrides{"token": {"true"}, "other": {"x"}}, path)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(used, []string{"token"}) {
		t.Errorf("used %q, want only token", used)
	}
	if got := file.Cells[0].PackedVariables(); !slices.Contains(got, "token") {
		t.Errorf("a new bundle would need %q, want token among them", got)
	}
}
