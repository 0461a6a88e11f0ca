package recipe

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// planStack plans the only cell of a stack file.
func planStack(t *testing.T, text string) plan.Build {
	t.Helper()
	file, err := stack.Parse("test.hcl", []byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	planned := new(plan.Planner).Plan(file.Cells[0], plan.Known{})
	if planned.Build == nil {
		t.Fatalf("the cell is refused: %+v", planned.Findings)
	}
	return *planned.Build
}

const stackWithLibrariesAroundAnMPI = `
	stack "s" {
		framework = "tensorflow-cpu==2.14.0"
		mpi       = "ours"
		library "hdf5" {
			path  = "hdf5-1.14.6.tar.gz"
			needs = ["mpi"]
		}
		library "libfabric" {
			path      = "libfabric-1.22.0.tar.bz2"
			configure = ["--with-gdrcopy", "--with-hwloc", "--with-numa=/usr"]
		}
		library "gdrcopy" { path = "v2.5.tar.gz" }
		library "unrelated" { path = "unrelated-1.0.tar.gz" }
	}
	mpi "ours" {
		path      = "openmpi-4.1.4.tar.xz"
		configure = ["--with-ofi"]
	}`

func nativeStepsIn(names []Name) []Name {
	return slices.DeleteFunc(slices.Clone(names), func(name Name) bool {
		return name != mpiStep && !strings.HasPrefix(string(name), "library-")
	})
}

func TestLibrariesAndTheMPIAreCompiledOnWhatTheyNeed(t *testing.T) {
	r := New(planStack(t, stackWithLibrariesAroundAnMPI), lock.Cell{})

	expectList(t, "image", nativeStepsIn(r.Image),
		"library-gdrcopy", "library-libfabric", mpiStep, "library-hdf5", "library-unrelated")
	expectList(t, "root of the MPI", nativeStepsIn(stepNamed(t, r, mpiStep).Root),
		"library-gdrcopy", "library-libfabric")
	expectList(t, "root of hdf5", nativeStepsIn(stepNamed(t, r, "library-hdf5").Root),
		"library-gdrcopy", "library-libfabric", mpiStep)
	expectList(t, "root of unrelated", nativeStepsIn(stepNamed(t, r, "library-unrelated").Root))

	var settings nativeSettings
	if err := json.Unmarshal(stepNamed(t, r, "library-libfabric").Scripts[settingsFile], &settings); err != nil {
		t.Fatal(err)
	}
	expectList(t, "options of libfabric", settings.Configure,
		"--with-gdrcopy=/opt/stack", "--with-hwloc=/opt/stack", "--with-numa=/usr")
}

func TestALibraryTakesThePlaceOfItsPackage(t *testing.T) {
	request := Requests(planStack(t, stackWithLibrariesAroundAnMPI), nil)[lock.RuntimeInput]
	if specs := request.Specs(); slices.Contains(specs, "libfabric") || !slices.Contains(specs, "libhwloc") {
		t.Errorf("it asks for %v", specs)
	}
	if !slices.Contains(request.Replaced, "libfabric1") {
		t.Errorf("it replaces %v", request.Replaced)
	}
}

func TestTheBuildSystemIsChosenFromTheSource(t *testing.T) {
	const script = `
import pathlib, sys, compile_library
print(compile_library.choose_build_system(sys.argv[2], pathlib.Path(sys.argv[1]), sys.argv[3:]))`
	for _, test := range []struct{ files, stated, options, want string }{
		{files: "configure CMakeLists.txt", options: "--enable-parallel", want: "autotools"},
		{files: "configure CMakeLists.txt", options: "-DPARALLEL=ON", want: "cmake"},
		{files: "CMakeLists.txt Makefile", stated: "make", want: "make"},
		{files: "Makefile include", want: "make"},
		{files: "include", want: "headers"},
		{files: "README", want: "hint: set subfolder"},
		{files: "Makefile", stated: "cmake", want: "error: the source has no CMakeLists.txt"},
		{files: "Makefile", options: "--with-a", want: "give make its variables"},
		{files: "CMakeLists.txt", options: "--with-a", want: `"-DNAME=VALUE"`},
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(test.files) {
			writeFile(t, filepath.Join(dir, name), nil)
		}
		args := append([]string{"-c", script, dir, test.stated}, strings.Fields(test.options)...)
		output, err := runPython(t, "", args...)
		if err == nil && output != test.want || err != nil && !strings.Contains(output, test.want) {
			t.Errorf("%+v: got %q and %v", test, output, err)
		}
	}
}

func TestAFailedCompileOfALibraryGetsAHint(t *testing.T) {
	const script = `
import sys
from compile_library import ERROR_LINE, HINTS, hint_for
errors = [line for line in sys.argv[1].splitlines() if ERROR_LINE.search(line.encode())]
print(hint_for("\n".join(errors), HINTS, "no hint"))`
	for log, want := range map[string]string{
		"a.c:1:10: fatal error: cuda_runtime.h: No such file or directory": `add "cuda" to its needs`,
		"a.c:1:10: fatal error: mpi.h: No such file or directory":          `add "mpi" to its needs`,
		"a.c:1:10: fatal error: numa.h: No such file or directory":         "package that has numa.h",
		"ld: cannot find -lcurl":                                                "package that has curl",
		"./configure: line 9: bison: command not found":                         "program bison to build_conda",
		"make: *** No rule to make target 'install'.  Stop.":                    "no target install",
		"checking for mpicc... not found\nconfigure: error: something is wrong": "no hint",
	} {
		if output, err := runPython(t, "", "-c", script, log); err != nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %q and %v, want %q", log, output, err, want)
		}
	}
}

func TestAFileOfALibraryMayHaveNoOtherOwner(t *testing.T) {
	dir := t.TempDir()
	record := filepath.Join(dir, "records/a.json")
	writeFile(t, record, []byte(`{"name": "a", "files": ["/opt/stack/lib/liba.so"]}`))
	writeFile(t, filepath.Join(dir, "conda/b.json"), []byte(`{"name": "b", "files": ["lib/libb.so"]}`))
	expect := func(want string) {
		t.Helper()
		output, err := runPython(t, "", "check_library.py", record, filepath.Join(dir, "conda"))
		if (err == nil) != (want == "") || !strings.Contains(output, want) {
			t.Errorf("got %q and %v, want %q", output, err, want)
		}
	}

	expect("")
	writeFile(t, filepath.Join(dir, "conda/c.json"), []byte(`{"name": "c", "files": ["lib/liba.so"]}`))
	expect(`replaces = ["c"]`)
	writeFile(t, filepath.Join(dir, "records/d.json"), []byte(`{"name": "d", "files": ["/opt/stack/lib/liba.so"]}`))
	expect("a and d both install /opt/stack/lib/liba.so")
}
