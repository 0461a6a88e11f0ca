package stack

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"stackbuild/internal/base/errkind"
)

const (
	buildSystem = "[build-system]\nrequires = []\n"
	someCommit  = "0123456789012345678901234567890123456789"
)

// projectNamed returns a pyproject.toml in which the given lines start at line 3.
func projectNamed(name, lines string) string {
	return fmt.Sprintf("[project]\nname = %q\n%s\n", name, lines)
}

// readStack reads a stack with the given body, in a directory that holds the given files.
func readStack(t *testing.T, body string, files map[string]string) (Cell, string, error) {
	t.Helper()
	all := map[string]string{"s.hcl": "stack \"s\" {\n" + body + "\n}\n"}
	maps.Copy(all, files)
	path := writeFiles(t, all)
	read, err := ReadAll([]string{path("s.hcl")}, nil)
	if err != nil {
		return Cell{}, path(""), err
	}
	return read[0].Cells[0], path(""), nil
}

// flatForm describes all that a cell takes from its dependencies, with one line for each kind of thing.
func flatForm(cell Cell) []string {
	packages := slices.SortedFunc(slices.Values(cell.Packages), func(a, b Package) int {
		return cmp.Compare(a.Position, b.Position)
	})
	var axes, indexes []string
	for _, axis := range Axes {
		if _, isImplied := cell.Implied[axis]; isImplied {
			axes = append(axes, fmt.Sprintf("%s~%s", axis, cell.Values[axis]))
		} else if cell.Values[axis] != "" {
			axes = append(axes, fmt.Sprintf("%s=%s", axis, cell.Values[axis]))
		}
	}
	for _, index := range cell.Indexes {
		indexes = append(indexes, fmt.Sprintf("%s(%s)%s", index.Name, index.Role, strings.Join(index.Packages, "+")))
	}
	return []string{
		"axes: " + strings.Join(axes, " "),
		"packages: " + strings.Join(stringsOf(packages), " | "),
		"local: " + strings.Join(stringsOf(cell.LocalPackages), " | "),
		"constraints: " + strings.Join(stringsOf(cell.Constraints), " | "),
		"overrides: " + strings.Join(stringsOf(cell.Overrides), " | "),
		"indexes: " + strings.Join(indexes, " "),
		"conda: " + strings.Join(cell.Conda, " "),
		fmt.Sprint("policy: ", cell.Policy),
		fmt.Sprint("build: ", cell.BuildConstraints, cell.ExtraBuildRequires),
	}
}

func expectFlatForm(t *testing.T, cell Cell, want ...string) {
	t.Helper()
	got := flatForm(cell)
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("want\n%s\namong\n%s", line, strings.Join(got, "\n"))
		}
	}
}

// expectRoundTrip checks that a cell's HCL, read in the same directory, means the same and is written the same.
func expectRoundTrip(t *testing.T, cell Cell, dir string) {
	t.Helper()
	written := cell.HCL()
	overrides := Overrides{}
	for _, name := range declaredVariables(written) {
		overrides[name] = []string{"file:///"}
	}
	file, err := Parse(filepath.Join(dir, "flat.hcl"), written, overrides)
	if err != nil {
		t.Fatalf("%v in\n%s", err, written)
	}
	again := file.Cells[0]
	if !bytes.Equal(again.HCL(), written) || !reflect.DeepEqual(again.Policy, cell.Policy) {
		t.Errorf("wrote\n%s\nand then\n%s", written, again.HCL())
	}
	if len(cell.Implied) > 0 {
		expectFlatForm(t, again, flatForm(cell)...)
	}
}

func TestDependenciesAreFlattened(t *testing.T) {
	for name, test := range dependencyCases {
		t.Run(name, func(t *testing.T) {
			cell, dir, err := readStack(t, test.body, test.files)
			if err != nil {
				t.Fatal(err)
			}
			expectFlatForm(t, cell, test.want...)
			for _, want := range test.remarks {
				if !strings.Contains(fmt.Sprint(cell.Remarks), want) {
					t.Errorf("no remark has %q: %v", want, cell.Remarks)
				}
			}
			expectRoundTrip(t, cell, dir)
		})
	}
}

func TestDependencyFilesAsEditorsSaveThem(t *testing.T) {
	for form, save := range map[string]func(string) string{
		"BOM":          func(text string) string { return "\ufeff" + text },
		"CRLF":         func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"stray spaces": func(text string) string { return strings.ReplaceAll(text, "\n", " \t\n") },
		"UTF-16": func(text string) string {
			saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return saved
		},
	} {
		for name, test := range dependencyCases {
			t.Run(form+"/"+name, func(t *testing.T) {
				files := map[string]string{}
				for path, text := range test.files {
					files[path] = text
					// An archive's content is hashed.
					if len(text) > 1 {
						files[path] = save(text)
					}
				}
				cell, _, err := readStack(t, test.body, files)
				if err != nil {
					t.Fatal(err)
				}
				expectFlatForm(t, cell, test.want...)
			})
		}
	}
}

func TestErrorsInDependenciesNameTheLineAndTheFix(t *testing.T) {
	const project = `project "." {}`
	pip := func(text string) map[string]string { return map[string]string{"r.txt": text, "x-1.zip": "x"} }
	toml := func(lines string) map[string]string {
		return map[string]string{"pyproject.toml": projectNamed("a", lines)}
	}
	conda := func(text string) map[string]string { return map[string]string{"e.yml": text} }

	for _, test := range []struct {
		body     string
		files    map[string]string
		at, want string
	}{
		{files: pip("six\n--no-deps"), at: "r.txt:2", want: "not an option of requirements files"},
		{files: pip("six --config-settings a=b"), at: "r.txt:1", want: "extension block"},
		{files: pip("six==1\n--hash=sha256:00"), at: "r.txt:2", want: "backslash"},
		{files: pip("six==1 --hash=sha256:00"), at: "r.txt:1", want: "64 digits"},
		{files: pip("\nsix==1\n--require-hashes"), at: "r.txt:2", want: "add --hash"},
		{files: pip("./x-1.zip --hash=sha256:" + hashOf("y")), at: "r.txt:1", want: "not the one given"},
		{files: pip("./y-1.zip"), at: "r.txt:1", want: "no file"},
		{files: pip("-r https://example.org/r.txt"), at: "r.txt:1", want: "download it"},
		{files: pip("six @ file:///croot/six_1/work"), at: "r.txt:1", want: "six==VERSION"},
		{files: pip("-f https://example.org/w torch"), at: "r.txt:1", want: "line of its own"},
		{files: pip("./r.txt"), at: "r.txt:1", want: "with -r"},
		{files: pip("-f absent"), at: "r.txt:1", want: "correct the path"},
		{files: pip("hg+https://example.org/x"), at: "r.txt:1", want: "git+https://"},
		{files: pip("git+git@example.org:x/y"), at: "r.txt:1", want: "git+ssh://"},
		{files: pip("git+https://${STACKBUILD_UNSET}@example.org/x"), at: "r.txt:1", want: "is not set"},
		{files: pip("torch @ git+https://example.org/torch"), at: "r.txt:1", want: "build its wheel"},
		{body: "horovod = \"none\"\nrequirements = \"r.txt\"", files: pip("horovod"), at: "r.txt:1", want: "s.hcl:2"},
		{body: `requirements = "Pipfile"`, at: "s.hcl:2", want: "export a requirements.txt"},
		{body: `constraints = ["."]` + "\nframework = \"torch\"", at: "s.hcl:2", want: "NAME==VERSION"},
		{body: project, at: "s.hcl:2", want: "no setup.py"},
		{
			body: project, files: toml("dependencies = [\n'six',\n'idna >> 1',\n]"),
			at: "pyproject.toml:5", want: "such as",
		},
		{body: project, files: toml("\ndependencies = 'six'"), at: "pyproject.toml:4", want: "takes no string"},
		{
			body: project, files: toml("dependencies = ['six'\n[tool]"),
			at: "pyproject.toml:4", want: "correct this line",
		},
		{
			body: project, files: toml("dependencies = ['b']\n[tool.uv.sources]\nb = { index = 'x' }"),
			at: "pyproject.toml:5", want: "[[tool.uv.index]]",
		},
		{
			body: project, files: toml("dependencies = ['b']\n[tool.uv.sources]\nb = { workspace = true }"),
			at: "pyproject.toml:5", want: "tool.uv.workspace.members",
		},
		{
			body:  project,
			files: toml("[[tool.uv.index]]\nurl = 'https://example.org'\n[[tool.uv.index]]\nurl = 'ftp://x'"),
			at:    "pyproject.toml:5", want: "https://",
		},
		{
			body:  `project "." { groups = ["a"] }`,
			files: toml("[dependency-groups]\na = [{ include-group = 'b' }]\nb = [{ include-group = 'a' }]"),
			at:    "pyproject.toml:5", want: "a includes b includes a",
		},
		{
			body: `project "." { extras = ["gpy"] }`, files: toml("optional-dependencies.gpu = []"),
			at: "s.hcl:2", want: `Did you mean "gpu"?`,
		},
		{
			body: "python = 3.8\n" + project, files: toml("requires-python = '>=3.9'"),
			at: "pyproject.toml:3", want: "s.hcl:2",
		},
		{
			body: `requirements = "pyproject.toml"`, files: toml("dynamic = ['dependencies']"),
			at: "s.hcl:2", want: "project block",
		},
		{
			body: `requirements = "e.yml"`, files: conda("dependencies:\n- a\n- b c d e"),
			at: "e.yml:3", want: "ucx=1.15",
		},
		{body: `requirements = "e.yml"`, files: conda("name: x\ndependencies: a"), at: "e.yml:2", want: "has a list"},
		{
			body: `requirements = "e.yml"`, files: conda("dependencies:\n- pip:\n  - six >> 1"),
			at: "e.yml:3", want: "such as",
		},
	} {
		_, _, err := readStack(t, cmp.Or(test.body, `requirements = "r.txt"`), test.files)
		got := asFileError(t, err).Diagnostics
		if len(got) != 1 || !strings.HasSuffix(location(*got[0].Subject), test.at) ||
			!strings.Contains(got[0].Detail, test.want) {
			t.Errorf("%q gave %v, want %q at %s", test.files, err, test.want, test.at)
		}
	}
}

func TestAUVLockIsHonouredOnceItIsExported(t *testing.T) {
	files := maps.Clone(workspaceFiles)
	files["uv.lock"] = "[[package]]\nname = \"torch\"\n"
	before, dir, err := readStack(t, `project "." {}`, files)
	if err != nil || len(before.UVLocks) != 1 {
		t.Fatalf("got %v, %v", before.UVLocks, err)
	}

	const publicHost = "https://files.example.org"
	publicFile := publicHost + "/packages/aa/bb/" + strings.Repeat("c", 60) + "/six-1.16.0.tar.gz"
	cell, err := before.WithExportedLock(before.UVLocks[0], []byte(`lock-version = "1.0"
[[packages]]
name = "colorama"
version = "0.4.6"
marker = "sys_platform == 'win32'"
[[packages]]
name = "core"
directory = { path = "libs/core" }
[[packages]]
name = "deep"
archive = { url = "https://example.org/deep.zip", hashes = { sha256 = "`+hashOf("deep")+`" } }
[[packages]]
name = "ops"
vcs = { type = "git", url = "https://git.example.org/ops.git", commit-id = "`+someCommit+`", subdirectory = "python" }
[[packages]]
name = "six"
version = "1.16.0"
index = "https://public.example.org/simple"
sdist = { url = "`+publicFile+`", hashes = { sha256 = "`+hashOf("six")+`" } }
[[packages]]
name = "torch"
version = "2.6.0+cpu"
index = "https://cpu.example.org/simple/"
`))
	if err != nil {
		t.Fatal(err)
	}

	ops := "ops @ git+https://git.example.org/ops.git@" + someCommit + "#subdirectory=python"
	expectFlatForm(t, cell,
		"axes: framework~torch==2.6.0+cpu mpi~none python~3.11 horovod~none",
		"packages: torch>=2.4 | six | numba | "+ops+" | torchvision; python_version < '3.12' | deep",
		"constraints: six==1.16.0 | torch<2.8 | torch==2.6.0+cpu",
		"overrides: deep @ https://example.org/deep.zip#sha256="+hashOf("deep")+" | numpy==2.1.0 | "+ops+
			` | triton; sys_platform == "never"`,
		"indexes: cpu()torch+torchvision extra-1(extra)")
	if !slices.Equal(cell.Hashes()["six"], []string{hashOf("six")}) || len(cell.UVLocks) > 0 {
		t.Errorf("the hashes are %v, and the pending locks %v", cell.Hashes(), cell.UVLocks)
	}
	if remarks := fmt.Sprint(cell.Remarks); strings.Count(remarks, "uv.lock has no") != 1 ||
		!strings.Contains(remarks, "has no numba") {
		t.Errorf("the remarks are %s", remarks)
	}
	if got := cell.Constraints[2].Location; got != filepath.Join(dir, "uv.lock:2") {
		t.Errorf("the pin of torch is at %s", got)
	}
	if len(before.Constraints) != 1 || before.Values[Framework] != "torch>=2.4,<2.8" {
		t.Errorf("the original cell became %q", flatForm(before))
	}
	expectRoundTrip(t, cell, dir)
}

func TestAProjectsPatternsHoldForItsMembers(t *testing.T) {
	cell, dir, err := readStack(t, `project "." {
			exclude = [".env", "libs/*/key.pem", "**/*.ckpt"]
		}
		directory "vendor/tool" { include = ["gen/*"] }`, workspaceFiles)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, files := range cell.HostFiles() {
		got = append(got, fmt.Sprint(files.Exclude[len(buildArtifacts):], files.Include))
	}
	want := []string{"[key.pem **/*.ckpt] []", "[**/*.ckpt] [gen/*]", "[.env libs/*/key.pem **/*.ckpt] []"}
	if !slices.Equal(got, want) || !bytes.Contains(cell.HCL(), []byte("key.pem")) {
		t.Errorf("got %q, want %q, written as\n%s", got, want, cell.HCL())
	}
	expectRoundTrip(t, cell, dir)
}

func TestEveryHashOfAFrameworksWheelIsKept(t *testing.T) {
	line := "https://example.org/torch-2.7.1-cp311-cp311-linux_x86_64.whl --hash=sha256:%s --hash=sha256:%s"
	files := map[string]string{"r.txt": fmt.Sprintf(line, hashOf("a"), hashOf("b"))}
	cell, _, err := readStack(t, `requirements = "r.txt"`, files)
	if err != nil || len(cell.Hashes()["torch"]) != 2 {
		t.Errorf("got %+v, %v", cell.Settings, err)
	}
}

func TestImpliedAxesKnowTheirLines(t *testing.T) {
	cell, dir, err := readStack(t, `requirements = "r.txt"`, map[string]string{"r.txt": "six\n\ntorch"})
	if err != nil {
		t.Fatal(err)
	}
	if cell.Implied[Framework] != "from r.txt:3" || cell.Location("framework") != filepath.Join(dir, "r.txt:3") {
		t.Errorf("got %q at %s", cell.Implied[Framework], cell.Location("framework"))
	}
}

func TestCredentialsInRequirementsAreNeverWritten(t *testing.T) {
	t.Setenv("LOGIN", "SECRET-user-info")
	t.Setenv("REPO_TOKEN", "SECRET-in-a-path")
	t.Setenv("TOKENIZERS_REF", "release-1.2")
	t.Setenv("UV_INDEX_MY_TEAM_USERNAME", "me")
	t.Setenv("UV_INDEX_MY_TEAM_PASSWORD", "SECRET-for-uv")
	path := writeFiles(t, map[string]string{
		"r.txt": "a @ git+https://${LOGIN}@example.org/a@${TOKENIZERS_REF}\n" +
			"https://example.org/${REPO_TOKEN}/b.zip",
		"e.yml":          "dependencies: [ucx]\nvariables: {WANDB_API_KEY: SECRET-for-jobs, TOKENIZERS_PARALLELISM: no}",
		"pyproject.toml": projectNamed("p", "[[tool.uv.index]]\nname = 'my-team'\nurl = 'https://example.org/simple'"),
	})
	file, err := Parse(path("s.hcl"), []byte(`
		variable "who" {}
		stack "s" {
			packages     = ["c @ git+https://${var.who}@example.org/c"]
			requirements = ["r.txt", "pyproject.toml", "e.yml"]
		}`), Overrides{"who": {"SECRET-from-a-flag"}})
	if err != nil {
		t.Fatal(err)
	}

	cell := file.Cells[0]
	fetched := fmt.Sprint(cell.Addresses(), cell.Indexes)
	if strings.Count(fetched, "SECRET") != 4 || cell.Addresses()["git+https://example.org/a@release-1.2"] == "" {
		t.Errorf("would fetch %s", fetched)
	}
	if cell.Env["TOKENIZERS_PARALLELISM"] != "no" {
		t.Errorf("the env is %v", cell.Env)
	}
	shown := []string{
		string(cell.PackedHCL()), cell.VariantName(), fmt.Sprint(cell.Packages), cell.Masker().Replace(fetched),
	}
	for _, text := range shown {
		if strings.Contains(text, "SECRET") {
			t.Errorf("a secret is in\n%s", text)
		}
	}
}

func TestAnExtensionOfARequiredPackage(t *testing.T) {
	cell, dir, err := readStack(t, `packages = ["deepspeed==0.16.1", "flash-attn<2.8"]
		extension "deepspeed" { ops = ["cpu_adam"] }
		extension "flash-attn" { version = ">=2.7" }`, nil)
	if err != nil {
		t.Fatal(err)
	}
	expectFlatForm(t, cell, "packages: deepspeed==0.16.1")
	if configured, own := cell.Extensions[0], cell.Extensions[1]; !configured.Required || own.Required ||
		own.Source != "flash-attn>=2.7,<2.8" {
		t.Errorf("got %+v", cell.Extensions)
	}
	expectRoundTrip(t, cell, dir)

	written := cell.HCL()
	cell.Policy.NoBinary = []string{"deepspeed"}
	cell.Extensions = append(cell.Extensions, Extension{Name: "mpi4py", Required: true, Automatic: true})
	if !bytes.Equal(cell.HCL(), written) {
		t.Errorf("what locking adds was written:\n%s", cell.HCL())
	}
}

func TestABundleHasTheDirectoriesAndNotTheArchives(t *testing.T) {
	cell, dir, err := readStack(t, `packages = ["./x-1.zip", "./lib"]`,
		map[string]string{"x-1.zip": "x", "lib/setup.py": ""})
	if err != nil {
		t.Fatal(err)
	}
	if got := cell.HostFiles(); len(got) != 1 || got[0].Path != filepath.Join(dir, "lib") ||
		!slices.Contains(got[0].Exclude, "build") {
		t.Errorf("the host's files are %+v", got)
	}

	path := writeFiles(t, map[string]string{"stack.hcl": string(cell.PackedHCL()), "1/setup.py": ""})
	places := map[string]string{"./lib": "1"}
	packed, _, err := ReadPacked(path("stack.hcl"), nil, func(text string) string {
		return path(cmp.Or(places[text], "absent"))
	})
	if err != nil || packed.Cells[0].Fingerprint() != cell.Fingerprint() {
		t.Fatalf("got %v, %v", packed.Cells, err)
	}
	if got := packed.Cells[0].LocalPackages[0].Dir; got.Path != path("1") || !got.Packed {
		t.Errorf("the directory is %+v", got)
	}
}

func TestAnIndexBlockReplacesTheIndexOfItsName(t *testing.T) {
	path := writeFiles(t, workspaceFiles)
	file, err := Parse(path("s.hcl"), []byte(`
		stack "s" {
			project "." {}
		}
		stack "t" { framework = "mxnet" }
		index "cpu" {
			url      = "https://mirror.example.org"
			packages = ["torchaudio"]
		}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := file.Cells[0].IndexOf("torch"); got.URL != "https://mirror.example.org" {
		t.Errorf("torch comes from %+v", got)
	}
	expectFlatForm(t, file.Cells[1], "indexes: cpu()torchaudio")
}

func FuzzDependencies(f *testing.F) {
	names := []string{"r.txt", "pyproject.toml", "pylock.toml", "environment.yml"}
	for _, test := range dependencyCases {
		for path, text := range test.files {
			f.Add(uint8(max(0, slices.Index(names, strings.Replace(path, ".gpu", "", 1)))), text)
		}
	}

	f.Add(uint8(0), "ftp://example.org/x#")

	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		// These could lead to files that are not the fuzzer's own.
		// HCL also rewrites text that is not in Unicode's composed form.
		if leavesDirectory.MatchString(text) || !utf8.ValidString(text) || !norm.NFC.IsNormalString(text) {
			return
		}
		name := names[int(kind)%len(names)]
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		defer os.Remove(filepath.Join(dir, name))

		file, err := Parse(filepath.Join(dir, "s.hcl"), fmt.Appendf(nil, `stack "s" { requirements = %q }`, name), nil)
		if err == nil {
			expectRoundTrip(t, file.Cells[0], dir)
		} else if errkind.ExitStatus(err) != errkind.ExitUsage {
			t.Fatalf("%v is not a usage error", err)
		}
	})
}

var leavesDirectory = regexp.MustCompile(`\.\.|~/|\\[^\n]|file:|\$\{|(^|[\s"'=@]|-\w+)/`)
