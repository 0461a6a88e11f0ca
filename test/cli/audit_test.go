package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/report/schema"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// machineWithVirtualenv returns a machine with an empty virtualenv named env, which uses the host's Python and
// loader. It also returns the environment's site-packages, relative to the project directory.
func machineWithVirtualenv(t *testing.T) (harness.Machine, string) {
	t.Helper()
	m := harness.NewMachine(t).WithoutIndexes()
	harness.Shell(t, `python3 -m venv --without-pip "$1"`, m.Path("env"))
	sitePackages := harness.Glob(m.Path("env/lib/python*/site-packages"))[0]
	return m, check.Must(filepath.Rel(m.Dir, sitePackages))
}

func TestAuditDefaultsToTheActiveVirtualenv(t *testing.T) {
	t.Parallel()
	m, _ := machineWithVirtualenv(t)
	m.WithEnv("VIRTUAL_ENV=" + m.Path("env")).AuditPasses(t)
}

func TestAuditPrintsNoControlCharacters(t *testing.T) {
	t.Parallel()
	m, sitePackages := machineWithVirtualenv(t)
	m.Write(t, sitePackages+"/evil\x1b[2J/x.abi3.so", harness.ExtensionModule("lib\x1b]0;title\a\u009b.so"))

	asText := m.Start(t, "audit", "--inventory", "env/bin/python").Expect(errkind.ExitRejected, "missing-library")
	asJSON := m.Start(t, "audit", "--json", "env").Expect(errkind.ExitRejected)
	if output := asText.Stdout() + asJSON.Stdout(); strings.ContainsAny(output, "\x1b\a\u009b") {
		t.Errorf("control characters were printed: %q", output)
	}
}

func TestAuditOfAWheelAgainstAVirtualenv(t *testing.T) {
	t.Parallel()
	m, sitePackages := machineWithVirtualenv(t)
	wheel := m.WriteWheel(t, harness.Wheel{
		Name:    "user",
		Version: "1.0",
		Tag:     "py3-none-linux_x86_64",
		Files:   map[string]string{"user/x.abi3.so": harness.ExtensionModule("libsite.so.1")},
	})
	m.Write(t, "libsite.so.1", string(elftest.Library{}.Bytes()))
	m.Write(t, "job.env", "SHLVL=1\r\nLD_LIBRARY_PATH="+m.Dir+"\r\n")

	m.Start(t, "audit", wheel).Expect(0, "libsite.so.1 was not checked", "--against")
	m.AuditFails(t, "missing-library", wheel, "--against", "env")
	m.AuditPasses(t, wheel, "--against", "env", "--env", "job.env")

	// The audit's own environment counts only if it is asked for.
	withLibraryPath := m.WithEnv("LD_LIBRARY_PATH=.")
	withLibraryPath.AuditPasses(t, wheel, "--against", "env", "--env", "current")
	withLibraryPath.AuditFails(t, "missing-library", wheel, "--against", "env")

	// Nothing was installed.
	check.Empty(t, check.Must(os.ReadDir(m.Path(sitePackages))))
}

func TestAuditAndInitRefuseBadUsage(t *testing.T) {
	t.Parallel()
	m, _ := machineWithVirtualenv(t)
	m.Start(t, "init", "env").Expect(errkind.ExitUsage, "no "+frameworks.Titles())
	m.Start(t, "audit", "tests").Expect(errkind.ExitUsage, "holds bin/python")
	m.Start(t, "audit", "env", "--against", "env").Expect(errkind.ExitUsage, "not a wheel")
	m.Start(t, "audit", "env", "--contains", "openssl<").Expect(errkind.ExitUsage, "--contains openssl")
}

const python311Tag = "cp311-cp311-linux_x86_64"

// writeWheelOfOneFile writes a wheel of the package ext, and returns its file's name.
func writeWheelOfOneFile(t *testing.T, m harness.Machine, tag, path, content string) string {
	t.Helper()
	return m.WriteWheel(t, harness.Wheel{Name: "ext", Version: "1", Tag: tag, Files: map[string]string{path: content}})
}

func TestAuditOfOneWheelAgainstAnother(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	libc10 := elftest.Library{Exports: []string{"_ZN3c103newEv"}}
	torch := m.WriteWheel(t, harness.Wheel{
		Name:    "torch",
		Version: "2.7.1",
		Tag:     python311Tag,
		Files:   map[string]string{"torch/lib/libc10.so": string(libc10.Bytes())},
	})
	wheelThatImports := func(symbol string) string {
		library := elftest.Library{Needed: []string{"libc10.so", "libc.so.6"}, Imports: []string{symbol, "malloc"}}
		return writeWheelOfOneFile(t, m, python311Tag, "ext/x.so", string(library.Bytes()))
	}

	m.AuditPasses(t, wheelThatImports("_ZN3c103newEv"), "--against", torch)

	result := m.AuditFails(t, "unresolved-symbol", wheelThatImports("_ZN3c103oldEv"), "--against", torch)
	harness.ExpectFindingSays(t, result.Findings[0], "c10::old()", "torch 2.7.1")

	const module = "ext/x.cpython-39-x86_64-linux-gnu.so"
	forPython39 := writeWheelOfOneFile(t, m, "cp39-cp39-linux_x86_64", module, harness.ExtensionModule())
	m.AuditFails(t, "python-abi", forPython39, "--against", torch)
}

func TestAuditOfBrokenWheels(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)

	forWindows := writeWheelOfOneFile(t, m, "cp311-cp311-win_amd64", "ext/x.pyd", "MZ")
	m.AuditFails(t, "damaged-file", forWindows)

	// A name with a hash is that of a library that the wheel should have bundled.
	module := harness.ExtensionModule("libpq-e8a033dd.so.5")
	incomplete := writeWheelOfOneFile(t, m, python311Tag, "ext/x.abi3.so", module)
	m.AuditFails(t, "missing-library", incomplete)

	truncated := m.Write(t, "short.whl", m.Read(incomplete)[:200])
	m.Start(t, "audit", truncated).Expect(errkind.ExitUsage, "short.whl is corrupt")

	escaping := writeWheelOfOneFile(t, m, python311Tag, "../../escaped.so", harness.ExtensionModule())
	m.Start(t, "audit", escaping).Expect(errkind.ExitUsage, "points outside")
}

func TestInitFixesWhatTheAuditFound(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t).WithoutIndexes()
	const sitePackages = "/usr/lib/python3.10/site-packages/"
	files := map[string]string{
		"/usr/bin/python3.10":                             string(elftest.Library{}.Bytes()),
		sitePackages + "torch/lib/libc10.so":              harness.ExtensionModule(),
		sitePackages + "mine-1.dist-info/METADATA":        "Name: mine\nVersion: 1\nRequires-Dist: tqdm\n",
		sitePackages + "mine-1.dist-info/direct_url.json": `{"url": "file:///src"}`,

		sitePackages + "nvidia/cu13/lib/libcufft.so.12":       string(elftest.Library{}.Bytes()),
		sitePackages + "nvidia_cufft-12.0.dist-info/METADATA": "Name: nvidia-cufft\nVersion: 12.0\n",
		sitePackages + "nvidia_cufft-12.0.dist-info/RECORD":   "nvidia/cu13/lib/libcufft.so.12,,\n",
	}
	for name, version := range map[string]string{
		"torch": "1.13.1+cu117", "torchvision": "0.21.0", "mpi4py": "3.1.4", "tqdm": "4.66.0", "numpy": "1.26.0",
	} {
		metadata := "Name: " + name + "\nVersion: " + version + "\nRequires-Dist: numpy\n"
		files[sitePackages+name+"-"+version+".dist-info/METADATA"] = metadata
	}

	var draft schema.Init
	m.Start(t, "init", "--json", m.WriteSmallImage(t, "old", nil, files)).Expect(0).Decode(&draft)

	_, body, _ := strings.Cut(m.Read("torch.hcl"), `stack "torch"`)
	check.Equal(t, harness.OneLine(body), harness.OneLine(`{
		framework = "torch==1.13.1"
		python    = "3.10"
		packages  = [ "torchvision==0.14.1", "tqdm==4.66.0", ]
		conda     = [ "mpi4py", ]
	}`))
	check.Equal(t, len(draft.Notes), 3)
	check.Contains(t, fmt.Sprint(draft.Notes), "+cu117")
	m.Start(t, "plan", "--offline", "torch.hcl").Expect(0)
}

func TestInitOnAnImageWithNoMPIAsksForNone(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t).WithoutIndexes()
	const sitePackages = "/usr/lib/python3.10/site-packages/"
	image := m.WriteSmallImage(t, "serial", nil, map[string]string{
		"/usr/bin/python3.10":                           string(elftest.Library{}.Bytes()),
		sitePackages + "torch/lib/libc10.so":            harness.ExtensionModule(),
		sitePackages + "torch-2.7.1.dist-info/METADATA": "Name: torch\nVersion: 2.7.1\n",
	})

	m.Start(t, "init", image).Expect(0, `mpi = "none"`)
	check.Equal(t, m.Start(t, "plan", "--json", "--offline", "torch.hcl").Expect(0).Cell().Choices["mpi"], "none")
}
