package scaffold

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

type files = map[string]string

// newProject writes files into a new directory named "My App".
func newProject(t *testing.T, content files) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "My App")
	for name, text := range content {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var comment = regexp.MustCompile(`(?m)^\s*#.*`)

// withoutLayout returns a stack file on one line, without its comments.
func withoutLayout(text string) string {
	return strings.Join(strings.Fields(comment.ReplaceAllString(text, "")), " ")
}

const (
	packageHeader = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n" +
		"[project]\nname = 'Demo'\nversion = '1'\n"
	copyBlock   = ` copy "." { to = "/opt/project" }`
	noMPI       = ` mpi = "none" horovod = "none"`
	importTorch = "import os, torch.nn as nn\n"
)

func TestDraftsFromProjects(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		// target is a path from the project's directory.
		target     string
		want, note string
	}{
		"a package": {
			files: files{
				"pyproject.toml":   packageHeader + "dependencies = ['torch>=2']\n[dependency-groups]\ndev = ['pytest']",
				"requirements.txt": "tensorflow",
			},
			want: `stack "demo" { project "." { groups = [] } }`,
		},
		"a package that declares no dependencies": {
			files: files{"setup.py": "from setuptools import setup\nsetup()", "requirements.txt": "torch\n-e ."},
			want:  `stack "my-app" { requirements = ["requirements.txt"] project "." {} }`,
			note:  "they come from requirements.txt",
		},
		"a setup.py that lists the framework": {
			files: files{"setup.py": "setup(install_requires=['torch>=2'])", "a.py": importTorch},
			want:  `stack "my-app" { project "." {} }`,
		},
		"a setup.py that reads the requirements": {
			files: files{"setup.py": "setup(install_requires=read('requirements.txt'))", "requirements.txt": "torch"},
			want:  `stack "my-app" { requirements = ["requirements.txt"] project "." {} }`,
		},
		"scripts, and a linter's settings": {
			files: files{
				"pyproject.toml": "[tool.ruff]", "requirements/requirements.txt": "torch", "requirements/docs.txt": "",
			},
			want: `stack "my-app" { requirements = ["requirements/requirements.txt"]` + copyBlock + ` }`,
			note: "requirements/docs.txt",
		},
		"the file that has the framework": {
			files: files{"requirements.txt": "tqdm", "environment.yaml": "dependencies:\n- pytorch=2.1.2"},
			want:  `stack "my-app" { requirements = ["environment.yaml"]` + copyBlock + ` }`,
		},
		"files with credentials": {
			files: files{
				"requirements/base.txt": "torch\n-i https://me:hunter22@example.org/simple",
				"requirements/more.txt": "# https://example.org/?a=b\n-i https://me:${PASSWORD}@example.org/simple\n" +
					"git+ssh://git@example.org/a",
				"environment.yml": "dependencies: [ucx]\nvariables:\n  HF_TOKEN: hunter22",
			},
			want: `stack "my-app" { requirements = ["requirements/base.txt"] copy "." { to = "/opt/project" ` +
				`exclude = ["requirements/base.txt", "environment.yml"] } }`,
			note: "environment.yml is not copied",
		},
		"a framework that only the code shows": {
			files: files{
				"requirements.txt": "tqdm", "train.py": importTorch, "net/model.py": "\ufefffrom torch import nn\r\n",
				"export.py": "import tensorflow", "env/pyvenv.cfg": "", "env/a.py": "import tensorflow",
				"env/b.py": "import tensorflow", "other.py": "# import mxnet\nimport mxnet_like",
			},
			want: `stack "my-app" { framework = "torch"` + noMPI + ` requirements = ["requirements.txt"]` +
				copyBlock + ` }`,
			note: "torch is imported by train.py and net/model.py",
		},
		"one file, which requires MPI": {
			files:  files{"requirements/base.txt": "mpi4py", "train.py": importTorch},
			target: "requirements/base.txt",
			want:   `stack "my-app" { framework = "torch" horovod = "none" requirements = ["base.txt"] }`,
		},
		"a workspace with no package at its root": {
			files: files{
				"pyproject.toml":     "[tool.uv.workspace]\nmembers = ['lib']",
				"lib/pyproject.toml": packageHeader + "dependencies = ['torch']",
			},
			want: `stack "my-app" { project "." {} }`,
		},
		"a project that uv does not install": {
			files: files{"pyproject.toml": packageHeader + "dependencies = ['torch']\n[tool.uv]\npackage = false"},
			want:  `stack "demo" { project "." {}` + copyBlock + ` }`,
		},
		"a companion decides the release": {
			files:  files{"needs.txt": "torchvision==0.16.2", "train.py": importTorch},
			target: "needs.txt",
			want:   `stack "my-app" { requirements = ["needs.txt"] }`,
		},
		"nothing shows a framework": {
			files:  files{"needs.txt": "lightning"},
			target: "needs.txt",
			want:   `stack "my-app" { requirements = ["needs.txt"] }`,
		},
		"extras for several kinds of hardware": {
			files: files{"pyproject.toml": packageHeader + "[project.optional-dependencies]\ncpu = ['torch']\n" +
				"cu118 = ['torch']\ncu124 = ['torch', 'tqdm']\nrocm-gpu = ['torch']"},
			want: `stack "demo" { project "." { extras = ["cu124"] } }`,
			note: "cu118, cpu",
		},
		"an extra whose name has that of other hardware inside it": {
			files: files{"pyproject.toml": packageHeader + "optional-dependencies.machine-learning = ['torch']"},
			want:  `stack "demo" { project "." { extras = ["machine-learning"] } }`,
		},
		"an application of Poetry's that has a requirements file": {
			files: files{
				"pyproject.toml":   "[tool.poetry]\npackage-mode = false\ndependencies = { torch = '^2' }",
				"requirements.txt": "torch",
			},
			want: `stack "my-app" { requirements = ["requirements.txt"]` + copyBlock + ` }`,
		},
		"extras for several frameworks": {
			files: files{"a.py": importTorch, "pyproject.toml": packageHeader + "[project.optional-dependencies]\n" +
				"all = ['torch', 'tqdm', 'six']\ntf = ['tensorflow']\ntorch = ['torch', 'tqdm']"},
			want: `stack "demo" { project "." { extras = ["torch"] } }`,
		},
		"a framework that only the tests require": {
			files: files{
				"a.py":           importTorch,
				"pyproject.toml": packageHeader + "[project.optional-dependencies]\ntest = ['torch']",
			},
			want: `stack "demo" { framework = "torch"` + noMPI + ` project "." { extras = [] } }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			target := filepath.Join(newProject(t, test.files), test.target)
			result, err := Write(t.Context(), Request{Target: target})
			if err != nil {
				t.Fatal(err)
			}
			written, err := os.ReadFile(result.Path)
			if got := withoutLayout(string(written)); got != test.want {
				t.Errorf("got  %s (%v)\nwant %s", got, err, test.want)
			}
			if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, test.note) {
				t.Errorf("the notes lack %q:\n%s", test.note, notes)
			}
		})
	}
}

func TestPathsLeadFromTheOutput(t *testing.T) {
	dir := newProject(t, files{"requirements.txt": "torch"})
	result, err := Write(t.Context(), Request{Target: dir, Name: "mine", Output: filepath.Join(dir, "../mine.hcl")})
	if err != nil {
		t.Fatal(err)
	}
	want := `stack "mine" { requirements = ["My App/requirements.txt"] copy "My App" { to = "/opt/project" } }`
	if got := withoutLayout(result.Text); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestNothingIsWrittenForAProjectThatDoesNotRead(t *testing.T) {
	for want, content := range map[string]files{
		"requirements.txt:2":        {"requirements.txt": "torch\nnumpy >>> 1"},
		"pyproject.toml:1":          {"pyproject.toml": "[project\nname = 'a'"},
		"requirements-gpu.txt":      {"requirements-cpu.txt": "torch", "requirements-gpu.txt": "torch"},
		"name a stack file":         {"nightly.hcl": ""},
		"is a Python environment":   {"pyvenv.cfg": "", "requirements.txt": "torch"},
		"poetry export":             {"pyproject.toml": "[tool.poetry]\npackage-mode = false"},
		"lists a project's depende": {"pyproject.toml": "[tool.ruff]"},
	} {
		dir := newProject(t, content)
		if _, err := WriteMissing(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %s", content, err, want)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != len(content) {
			t.Errorf("%v became %v", content, entries)
		}
	}
}
