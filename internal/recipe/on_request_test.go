package recipe

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// runWithRequests runs Python code with the package "extra" on request, and returns its output and its requests.
func runWithRequests(t *testing.T, code string) (output string, requests []string) {
	t.Helper()
	site := newFakeSite(t)
	mounts := t.TempDir()
	fakeSite{t: t, dir: filepath.Join(mounts, "plain-packages-1", site.dir)}.install("extra", "")
	log := filepath.Join(t.TempDir(), "requests.txt")

	const start = "import on_request, site, sys; on_request.install(*sys.argv[1:]); site.addsitedir(sys.argv[1])\n"
	output, err := runPython(t, "", "-S", "-c", start+code, site.dir, mounts, log)
	if err != nil {
		t.Fatal(err, output)
	}
	recorded, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	return output, strings.Split(string(recorded), "\n")
}

func TestATestGetsAndRecordsWhatItRequests(t *testing.T) {
	const metadata = "from importlib import metadata\n"
	tests := []struct{ code, output, request string }{
		{"import extra; print(extra.__name__)", "extra", "module extra"},
		{"import importlib.util; print(importlib.util.find_spec('absent'))", "None", "module absent"},
		{"import pkgutil; print(pkgutil.get_importer('/on-request').find_module('google'))", "None", "module google"},
		{metadata + "print(metadata.version('Extra'))", "1", "distribution Extra"},
		{metadata + "print(list(metadata.distributions(name='absent')))", "[]", "distribution absent"},
		{
			"import importlib.util; importlib.util.find_spec('pkg_resources')\n" +
				"print(any('plain-packages-1' in entry for entry in sys.path))",
			"True", "all",
		},
	}
	for _, test := range tests {
		output, requests := runWithRequests(t, test.code)
		if output != test.output || !slices.Contains(requests, test.request) {
			t.Errorf("%s: got %q and the requests %q", test.code, output, requests)
		}
	}
}

func TestATestSeesNothingOfAWheelThatItDoesNotRequest(t *testing.T) {
	output, requests := runWithRequests(t, `
import engine, pkgutil
from importlib import metadata
print([found.name for found in metadata.distributions()], "extra" in [found.name for found in pkgutil.iter_modules()])
`)
	if output != "['engine'] False" {
		t.Errorf("got %s", output)
	}
	for _, request := range []string{"module engine", "module extra", "all"} {
		if slices.Contains(requests, request) {
			t.Errorf("it recorded %q", request)
		}
	}
}
