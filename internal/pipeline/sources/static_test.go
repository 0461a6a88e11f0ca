package sources_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/pipeline/sources"
)

const (
	staticProject = "[project]\nname = 'Demo'\ndynamic = ['version']\ndependencies = ['torch']\n"
	hatchling     = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
)

func TestADirectoryIsStaticWithoutItsVersion(t *testing.T) {
	dir := files{"pyproject.toml": staticProject, "PKG-INFO": "Name: stale\nVersion: 9\n"}.directory(t)
	got, err := sources.ReadStatic(dir, map[string][]string{"demo": {"Cython"}, "other": {"six"}})
	expectMetadata(t, got, err, sdist.Metadata{
		Name: "demo", Requires: []string{"torch"}, BuildRequires: []string{"setuptools>=40.8.0", "wheel", "cython"},
	})
}

func TestWhatIsNotStatic(t *testing.T) {
	for name, source := range map[string]files{
		"setup.py alone":       {"setup.py": "setup(name='demo')"},
		"dynamic dependencies": {"pyproject.toml": "[project]\nname = 'demo'\ndynamic = ['dependencies']"},
		"setup_requires":       {"pyproject.toml": staticProject, "setup.cfg": "[options]\nsetup_requires = pbr"},
		"Poetry's own table":   {"pyproject.toml": "[project]\nname = 'demo'\n[tool.poetry.dependencies]\na = '*'"},
		"an unknown backend":   {"pyproject.toml": staticProject + "[build-system]\nbuild-backend = 'other'"},
		"a hook's requirements": {
			"pyproject.toml": staticProject + hatchling + "[tool.hatch.build.hooks.a]\ndependencies = ['a']",
		},
	} {
		if _, err := sources.ReadStatic(source.directory(t), nil); !errors.Is(err, sources.ErrNotStatic) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatABuildCompiles(t *testing.T) {
	tests := []struct {
		name, toml string
		files      files
		native     bool
		framework  string
	}{
		{name: "vendored C under Hatch", toml: hatchling, files: files{"demo/vendor/a.c": ""}},
		{name: "a Hatch hook", toml: hatchling + "[tool.hatch.build.hooks.custom]", files: files{"a.c": ""}, native: true},
		{name: "C beside a setup.py", files: files{"setup.py": "", "src/a.F90": ""}, native: true},
		{name: "examples", files: files{"setup.py": "", "examples/a.c": "", "env/pyvenv.cfg": "", "env/a.c": ""}},
		{name: "ignored C", files: files{"setup.py": "", ".gitignore": "data/", "data/a.c": ""}},
		{name: "generated C", files: files{"setup.py": "setup(cffi_modules=['b.py:ffi'])"}, native: true},
		{name: "a comment", files: files{"setup.py": "# import torch\n'''\nimport torch\n'''"}},
		{name: "an optional import", files: files{"setup.py": "try:\n  import torch\nexcept ImportError: pass"}},
		{name: "compiling at run time", files: files{"setup.py": "", "demo/a.py": "import torch.utils.cpp_extension"}},
		{name: "an import", files: files{"setup.py": "import os, torch as t"}, framework: "pytorch"},
		{
			name:      "an import in the package",
			files:     files{"setup.py": "import d.b", "d/__init__.py": "from . import a", "d/a.py": "import mxnet"},
			framework: "mxnet",
		},
		{
			name: "a helper",
			files: files{
				"setup.py": "from tools import ops", "tools/ops.py": "def f():\n  return tf.sysconfig.get_lib()", "a.cc": "",
			},
			native: true, framework: "tensorflow",
		},
		{
			name:   "CMake",
			toml:   "[build-system]\nbuild-backend = 'scikit_build_core.build'",
			files:  files{"CMakeLists.txt": "find_package(Torch REQUIRED)"},
			native: true, framework: "pytorch",
		},
		{name: "a pure build", toml: "[build-system]\nrequires = ['torch']", files: files{"setup.py": ""}},
		{
			name: "a build requirement", toml: "[build-system]\nrequires = ['torch']", files: files{"setup.py": "", "a.cu": ""},
			native: true, framework: "pytorch",
		},
	}
	for _, test := range tests {
		test.files["pyproject.toml"] = staticProject + test.toml
		got, err := sources.ReadStatic(test.files.directory(t), nil)
		if err != nil || got.Native != test.native || got.Framework != test.framework {
			t.Errorf("%s: got %+v and the error %v", test.name, got, err)
		}
	}
}

func TestWhatCannotBeBuilt(t *testing.T) {
	for want, source := range map[string]files{
		"Rust":           {"pyproject.toml": staticProject + "[build-system]\nrequires = ['maturin>=1']"},
		"neither":        {"README": ""},
		"cannot be read": {"pyproject.toml": "[project"},
	} {
		_, err := sources.ReadStatic(source.directory(t), nil)
		if failed, ok := errors.AsType[*sources.BuildError](err); !ok || !strings.Contains(failed.Reason, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFingerprintCoversOnlyWhatDecidesMetadata(t *testing.T) {
	base := files{
		"pyproject.toml": "[tool.setuptools.dynamic]\ndependencies.file = ['./deps/a']\nreadme.file = 'README'\n",
		"setup.py":       "import os\nsetup()\n",
		"setup.cfg":      "[metadata]\nversion = file: VERSION\nlong_description = file: README\n",
	}
	fingerprint := func(changes files) string {
		source := maps.Clone(base)
		maps.Copy(source, changes)
		hash, err := sources.Fingerprint(source.directory(t))
		check(t, err)
		return hash
	}

	original := fingerprint(nil)
	if fingerprint(files{"setup.py": "\ufeffimport os\r\nsetup()\r\n", "README": "a", "demo/a.py": "a"}) != original {
		t.Error("line ends, prose or code changed it")
	}
	if fingerprint(files{".gitignore": "*-local.txt", "requirements-local.txt": "a"}) != original {
		t.Error("a file that another checkout lacks changed it")
	}
	for _, name := range []string{"setup.py", "VERSION", "deps/a", "dev-requirements.txt", "requirements/a.txt"} {
		if fingerprint(files{name: "a"}) == original {
			t.Errorf("%s did not change it", name)
		}
	}
}
