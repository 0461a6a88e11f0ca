package recipe

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// buildWithThreeExtensions plans a stack in which a needs b to run, b needs c to compile, and c needs Horovod.
func buildWithThreeExtensions(t *testing.T) plan.Build {
	t.Helper()
	file, err := stack.Parse("test.hcl", []byte(`stack "s" {
		framework = "tensorflow-cpu==2.14.0"
		extension "a" {}
		extension "b" { build_requires = ["cython==3.0.11"] }
		extension "c" { needs = ["horovod"] }
	}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	build := *new(plan.Planner).Plan(file.Cells[0], plan.Known{}).Build
	build.Extensions[0].Metadata = extension.Metadata{Requires: []string{"b>=1", "tensorflow>=2", "six"}}
	build.Extensions[1].Metadata = extension.Metadata{
		BuildRequires: []string{"c", "cython<3", "numpy>=2", "setuptools>=61", "tensorflow"},
	}
	return build
}

func expectList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestExtensionsAreNeverFetchedAsWheels(t *testing.T) {
	requests := Requests(buildWithThreeExtensions(t), nil)

	wheels := requests[lock.WheelsInput]
	expectList(t, "required wheels", wheels.Groups[1].Specs, "setuptools>=61", "six")
	expectList(t, "overrides", wheels.Overrides, excludingOverrides("a", "b", "c", "horovod")...)
	expectList(t, "wheels for compiling b", requests[BuildRequiresInput("b")].Specs(), "cython==3.0.11")
}

func TestExtensionsAreCompiledAfterWhatTheyRequire(t *testing.T) {
	r := New(buildWithThreeExtensions(t), lock.Cell{})
	onlyCompiled := func(names []Name) []Name {
		return slices.DeleteFunc(slices.Clone(names), func(name Name) bool { return !IsCompiled(name) })
	}

	expectList(t, "image", onlyCompiled(r.Image), "horovod", "compiled-c", "compiled-b", "compiled-a")
	index := slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == "compiled-a" })
	expectList(t, "root of a", onlyCompiled(r.Steps[index].Root), "compiled-b", "compiled-c", "horovod")
}

func TestTheCompilerFollowsTheStackAndNotTheBuild(t *testing.T) {
	const prelude = `
from compiler_wrapper import for_gcc, for_nvcc
settings = dict(abi="0", standard=17, native=["-mavx"], flags={"-DWIDE": "-DNARROW"},
                headers=[], architectures=[80, 90])
def gcc(name, line): print(*for_gcc(name, line.split(), settings, False))
def nvcc(line): print(*for_nvcc(line.split(), settings))
`
	const gccStart = "-D_GLIBCXX_USE_CXX11_ABI=0 -frecord-gcc-switches "
	tests := []struct{ call, want string }{
		{
			call: `gcc("g++", "-c a.cc -g -std=c++14 -march=native -DWIDE")`,
			want: gccStart + "-std=gnu++17 -c a.cc -std=c++17 -mavx -DNARROW -idirafter /opt/stack/include",
		},
		{
			call: `gcc("gcc", "-c a.c -std=c99 -Wl,--sysroot=/")`,
			want: gccStart + "-c a.c -std=c99 -idirafter /opt/stack/include",
		},
		{
			call: `nvcc("a.cu -std=c++20 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a ` +
				`-arch=native --threads 4")`,
			want: "a.cu -std=c++20 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a",
		},
		{
			call: `nvcc("a.cu")`,
			want: "-std=c++17 a.cu -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 " +
				"-gencode=arch=compute_90,code=compute_90",
		},
	}
	for _, test := range tests {
		python := exec.CommandContext(t.Context(), "python3", "-Bc", prelude+test.call)
		python.Dir = "scripts"
		output, err := python.CombinedOutput()
		if err != nil || strings.TrimSpace(string(output)) != test.want {
			t.Errorf("%s: %v\n got %swant %s", test.call, err, output, test.want)
		}
	}
}

func TestAnEmptyCryptHeaderIsSuppliedOnlyIfTheCompilerHasNone(t *testing.T) {
	for compiler, want := range map[string]string{"true": "False", "false": "True"} {
		output, err := runPython(t, "", "-c", `
import pathlib, sys, compile_extension
include_dir = pathlib.Path(sys.argv[1])
compile_extension.supply_crypt_header(include_dir, sys.argv[2])
print((include_dir / "crypt.h").exists())`, t.TempDir(), compiler)
		if err != nil || output != want {
			t.Errorf("with the compiler %s: got %q and %v, want %s", compiler, output, err, want)
		}
	}
}
