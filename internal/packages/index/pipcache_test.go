package index

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/packages/statedir"
)

func newHome(t *testing.T) statedir.Dir {
	t.Helper()
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	home, err := statedir.Open()
	if err != nil {
		t.Fatal(err)
	}
	return home
}

func writeTestFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestPipIsAskedAgainOnlyIfItsSettingsMayHaveChanged(t *testing.T) {
	home := newHome(t)
	dir := t.TempDir()
	realPython, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Fatal(err)
	}
	python, marker := filepath.Join(dir, "python"), filepath.Join(dir, "asked")
	writeTestFile(t, python, "#!/bin/sh\ncase $3 in config) touch "+marker+"; esac\nexec "+string(realPython)+` "$@"`)

	settings := filepath.Join(dir, "pip.conf")
	t.Setenv("PIP_CONFIG_FILE", settings)
	expect := func(step, wantValue string, wantAsked bool) {
		t.Helper()
		options, err := newPipProgram(t.Context(), python, home).options(t.Context())
		asked := os.Remove(marker) == nil
		if err != nil || options["client-cert"] != wantValue || asked != wantAsked {
			t.Errorf("%s: got %q and %v; pip was asked: %t", step, options["client-cert"], err, asked)
		}
	}

	expect("at first", "", true)
	expect("no change", "", false)
	writeTestFile(t, settings, "[global]\nclient-cert = a\n")
	expect("a new file", "a", true)
	time.Sleep(fileid.Granularity)
	expect("a file that was too new to rely on", "a", true)
	expect("no change to the file", "a", false)

	t.Setenv("PIP_CLIENT_CERT", "b")
	expect("a new variable", "b", true)
	t.Setenv("PIP_EXTRA_INDEX_URL", "http://user:secret@127.0.0.1:1")
	expect("a password", "b", true)
	entries, _ := filepath.Glob(filepath.Join(home.Cache(), "*"))
	for _, entry := range entries {
		if text, _ := os.ReadFile(entry); strings.Contains(string(text), "secret") {
			t.Errorf("the password is stored in %s", entry)
		}
	}
}

func TestASettingThatMayHoldATokenIsNotCached(t *testing.T) {
	for value, want := range map[string]bool{
		"https://mirror.example.org:8443/root/pypi/+simple/":             false,
		"https://a.example.org/whl/cu126 https://b.example.org/simple":   false,
		"file:///data/Wheels2027":                                        false,
		"https://a.example.org/simple https://b.example.org/t/Tok3n/org": true,
		"https://example.org/0f9e8d7c/simple":                            true,
		"https://example.org/simple?key=1":                               true,
		"user:password@proxy:3128":                                       true,
	} {
		if got := mayHoldCredentials(map[string]string{"extra-index-url": value}); got != want {
			t.Errorf("%s: got %t", value, got)
		}
	}
}
