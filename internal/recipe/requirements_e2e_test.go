//go:build e2e

package recipe

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// These tests run the scripts that read requirements, which need the packaging library.

// runScript returns all the output of a command in the scripts directory.
func (h testHost) runScript(t *testing.T, args ...string) (string, error) {
	t.Helper()
	python := exec.CommandContext(t.Context(), h.python, append([]string{"-B"}, args...)...)
	python.Dir = "scripts"
	output, err := python.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (h testHost) sitePackages(t *testing.T) string {
	t.Helper()
	dir, err := h.runScript(t, "-c", `import sysconfig; print(sysconfig.get_paths()["purelib"])`)
	if err != nil {
		t.Fatalf("%v\n%s", err, dir)
	}
	return dir
}

// installPackage writes the release 1.0 of a package that has a module and a command.
func installPackage(t *testing.T, sitePackages, name string, requires ...string) {
	t.Helper()
	metadata := "Name: " + name + "\nVersion: 1.0\n"
	for _, requirement := range requires {
		metadata += "Requires-Dist: " + requirement + "\n"
	}
	files := map[string]string{
		name + ".py":                     "",
		"../../../bin/" + name:           "",
		name + "-1.0.dist-info/METADATA": metadata,
	}
	record := ""
	for file, content := range files {
		writeFile(t, filepath.Join(sitePackages, file), []byte(content))
		record += file + ",,\n"
	}
	writeFile(t, filepath.Join(sitePackages, name+"-1.0.dist-info/RECORD"), []byte(record))
}

func TestTheRequirementsOfABuiltWheelAreChecked(t *testing.T) {
	host := newTestHost(t, "packaging==25.0")
	sitePackages := host.sitePackages(t)
	installPackage(t, sitePackages, "some_lib")
	installPackage(t, sitePackages, "tensorflow_cpu")

	project := plan.LocalPackage{LocalPackage: stack.LocalPackage{Extras: "[gpu]"}, Metadata: sdist.Metadata{Name: "app"}}
	b := builder{
		build:  plan.Build{LocalPackages: []plan.LocalPackage{project}},
		inputs: lock.Cell{lock.WheelsInput: {Request: lock.Request{Overrides: []string{"replaced==2"}}}},
	}
	files := map[string][]byte{}
	b.requirementsLaunches(files)
	settings := filepath.Join(t.TempDir(), "settings.json")
	writeFile(t, settings, files["requirements.json"])

	expect := func(what, complaint string) {
		t.Helper()
		output, err := host.runScript(t, "check_requirements.py", settings)
		if (err == nil) != (complaint == "") || !strings.Contains(output, complaint) {
			t.Errorf("%s: got %v, want %q\n%s", what, err, complaint, output)
		}
	}
	expect("another name", "app is not installed")
	for requirement, complaint := range map[string]string{
		"Some.Lib (>=1)":               "",
		"some-lib (>=1.0.*)":           "",
		"tensorflow":                   "",
		"replaced<2":                   "",
		`absent; python_version < "3"`: "",
		`absent; extra == "docs"`:      "",
		`absent; extra == "gpu"`:       "requires absent, and the image does not have it",
		"absent>=1.0.*":                "requires absent, and the image does not have it",
		"some-lib>=2":                  "requires some-lib>=2, and the image has 1.0",
	} {
		installPackage(t, sitePackages, "app", requirement)
		expect(requirement, complaint)
	}
}

func TestOnlyTheRequiredPackagesAreSelected(t *testing.T) {
	host := newTestHost(t, "packaging==25.0")
	sitePackages := host.sitePackages(t)
	dir := t.TempDir()
	wheels := filepath.Join(dir, "layers/wheels", sitePackages)
	sources := filepath.Join(dir, "layers/sources", sitePackages)

	installPackage(t, sitePackages, "framework", `of-extra; extra == "http"`, `unrelated; extra == "docs"`)
	installPackage(t, wheels, "direct", "indirect>=1.*", "framework[http]", "absent")
	installPackage(t, sources, "indirect", "direct", "framework")
	installPackage(t, wheels, "of_extra")
	installPackage(t, wheels, "unrelated")
	requirements := filepath.Join(dir, "requirements.json")
	writeFile(t, requirements, []byte(`["direct @ ./direct.zip", "unrelated; python_version < '3'"]`))

	selected := filepath.Join(dir, "out")
	if output, err := host.runScript(t, "select_packages.py", requirements, dir+"/layers", selected); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for pattern, suffix := range map[string]string{"*.py": ".py", "../../../bin/*": ""} {
		files, _ := filepath.Glob(filepath.Join(selected, sitePackages, pattern))
		var names []string
		for _, file := range files {
			names = append(names, strings.TrimSuffix(filepath.Base(file), suffix))
		}
		expectList(t, pattern, names, "direct", "indirect", "of_extra")
	}
}
