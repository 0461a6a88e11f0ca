package recipe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runPython runs Python in the scripts directory, with the modules of dir on its path. It returns all the output.
func runPython(t *testing.T, dir string, args ...string) (string, error) {
	t.Helper()
	python := exec.CommandContext(t.Context(), "python3", append([]string{"-B"}, args...)...)
	python.Dir = "scripts"
	python.Env = append(os.Environ(), "PYTHONPATH="+dir)
	output, err := python.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func TestOnlyTheImportsThatWorkAreClaimed(t *testing.T) {
	dir := t.TempDir()
	modules := map[string]string{
		"works":     "",
		"needs_gpu": "raise RuntimeError('no device at %x' % id(object()))",
		"exits":     "import sys; sys.exit(0)",
		"lacks":     "import absent",
		"broken":    "raise ImportError('ops.so: undefined symbol: _ZN2at4zeroE')",
	}
	for name, code := range modules {
		if err := os.WriteFile(filepath.Join(dir, name+".py"), []byte(code), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	failures, passed := filepath.Join(dir, "failures.json"), filepath.Join(dir, "passed.json")
	try := func(modules ...string) (string, error) {
		args := append([]string{"try_imports.py", failures, "pkg"}, modules...)
		return runPython(t, dir, append(args, "--ranks", "1", "--report", passed)...)
	}

	if output, err := try("needs_gpu", "works", "exits", "lacks"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	want := map[string]string{
		passed: `[{"name": "import works", "ranks": 1, "device": "cpu"}]`,
		failures: `[{"module": "needs_gpu", "reason": "RuntimeError"}, {"module": "exits", "reason": "SystemExit"}, ` +
			`{"module": "lacks", "reason": "ModuleNotFoundError: No module named 'absent'"}]`,
	}
	for file, text := range want {
		if got, _ := os.ReadFile(file); string(got) != text {
			t.Errorf("%s:\n got %s\nwant %s", filepath.Base(file), got, text)
		}
	}

	if output, err := try("broken"); err == nil || !strings.Contains(output, `extension "pkg" {}`) {
		t.Errorf("an undefined symbol gave %v\n%s", err, output)
	}
}

func TestScriptsAndTestsAreNotImported(t *testing.T) {
	output, err := runPython(t, "", "-c", `
from try_imports import modules_of
print(*modules_of("my-app", """
    train.py my_app.py tests/__init__.py lib/__init__.py lib/inner/__init__.py space/part/__init__.py
    _fast.cpython-38-x86_64-linux-gnu.so libhelper.so ../../../share/x/__init__.py""".split()))`)
	if want := "my_app _fast lib space.part"; err != nil || output != want {
		t.Errorf("got %q and %v, want %q", output, err, want)
	}
}

func TestAFailedBuildGetsAHintThatFitsItsSource(t *testing.T) {
	tests := []struct{ errors, settings, want string }{
		{"No module named 'Cython'", "", `extension "x" {} to the stack, and list "x" in packages`},
		{"No module named 'Cython'", "local=True", "build-system.requires in its pyproject.toml"},
		{"fatal error: sndfile.h: No such file", "compiles=True", "provides sndfile.h to conda"},
		{"error: command 'gcc' failed: No such file or directory", "", "it needs a compiler, which"},
		{"error: anything", "compiles=True, on_pin=True", "the pinned image has none"},
	}
	for _, test := range tests {
		output, err := runPython(t, "", "-c", `
import os, sys, build_source
os.environ["CC"] = ""
defaults = dict(name="x", local=False, compiles=False, on_pin=False)
print(build_source.hint_for(sys.argv[1], dict(defaults, `+test.settings+`)))`, test.errors)
		if err != nil || !strings.Contains(output, test.want) {
			t.Errorf("%s with %s: got %q and %v, want %q", test.errors, test.settings, output, err, test.want)
		}
	}
}
