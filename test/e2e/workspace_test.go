//go:build e2e

package e2e

import (
	"archive/zip"
	"io"
	"os"
	"strings"
	"testing"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/store"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// workspaceProject is the root of a uv workspace. hydra-core needs antlr4-python3-runtime, which has no wheel.
const workspaceProject = `[project]
name = "pkg"
version = "0.1.0"
requires-python = ">=3.8"
dependencies = ["mxnet==2.0.0b1+cpu", "numpy<1.24", "hydra-core>=1.3", "opencv-python", "member", "greeter"]

[project.scripts]
greet = "greeter:greet"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.uv]
environments = ["python_version == '3.8' and sys_platform == 'linux'"]

[tool.uv.workspace]
members = ["libs/*"]

[tool.uv.sources]
member = { workspace = true }
greeter = { git = "file://REPOSITORY", branch = "main" }
mxnet = [{ index = "cpu", marker = "sys_platform == 'linux'" }]

[[tool.uv.index]]
name = "cpu"
url = "INDEX"
explicit = true
`

const workspaceMember = `[project]
name = "member"
version = "2.0"
description = "A member of the workspace"
dependencies = ["six"]

[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
`

const workspaceMain = `from importlib.metadata import version
import cv2, greeter, hydra, member, mxnet, numpy
assert cv2.resize(numpy.zeros((4, 4)), (2, 2)).shape == (2, 2)
print(version("mxnet"), version("antlr4-python3-runtime"), member.VALUE, greeter.GREETING)
`

// withLocalVersion returns the content of a wheel of MXNet 2.0.0b1 that is renamed to 2.0.0b1+cpu.
func withLocalVersion(t *testing.T, path string) string {
	original := check.Must(zip.OpenReader(path))
	defer original.Close()
	rename := strings.NewReplacer(
		"mxnet-2.0.0b1.", "mxnet-2.0.0b1+cpu.",
		"\nVersion: 2.0.0b1\n", "\nVersion: 2.0.0b1+cpu\n",
	)

	var content strings.Builder
	renamed := zip.NewWriter(&content)
	for _, member := range original.File {
		if !strings.HasPrefix(member.Name, "mxnet-2.0.0b1.") {
			check.NoError(t, renamed.Copy(member))
			continue
		}
		text := check.Must(io.ReadAll(check.Must(member.Open())))
		check.Must(rename.WriteString(check.Must(renamed.Create(rename.Replace(member.Name))), string(text)))
	}
	check.NoError(t, renamed.Close())
	return content.String()
}

// commitGreeter commits a release of a package that has only a setup.py.
func commitGreeter(t *testing.T, repository, greeting string) {
	harness.Shell(t, `
		cd "$1"
		git init --quiet --initial-branch main
		echo 'import setuptools; setuptools.setup(name="greeter", version="1", py_modules=["greeter"])' >setup.py
		printf 'GREETING = "%s"\ndef greet(): print(GREETING)\n' "$2" >greeter.py
		git add .
		git -c user.name=test -c user.email=test@example.org commit --quiet --message "$2"`,
		repository, greeting)
}

func TestAUVWorkspaceIsBuiltAndRunWithNoStackFile(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)
	mxnet := m.LockedFile(lock.FrameworkInput)
	index := harness.ServePrivateIndex(t, map[string]string{
		strings.Replace(mxnet.FileName, "2.0.0b1", "2.0.0b1+cpu", 1): withLocalVersion(t, m.DownloadPath(mxnet)),
	})
	repository := harness.TempDir(t)
	commitGreeter(t, repository, "locked")

	// The index's password is given as uv takes it, so that it is in none of the project's files.
	credentials := []string{"UV_INDEX_CPU_USERNAME=team", "UV_INDEX_CPU_PASSWORD=secret"}
	index = strings.Replace(index, "team:secret@", "", 1)
	m = m.WithEnv(credentials...)
	// A test machine has no git of its own.
	m = m.WithEnv("PATH=" + os.Getenv("PATH"))
	m.Dir = harness.TempDir(t)
	m.WriteFiles(t, map[string]string{
		"pyproject.toml":             strings.NewReplacer("REPOSITORY", repository, "INDEX", index).Replace(workspaceProject),
		".python-version":            "3.8\n",
		"pkg/__init__.py":            "",
		"pkg/__main__.py":            workspaceMain,
		"libs/member/pyproject.toml": workspaceMember,
		"libs/member/member.py":      "VALUE = 7\n",
	})
	uv := check.Must(harness.Downloads(t).Tool(t.Context(), store.UV))
	harness.Shell(t, `
		python=$(python3 -c 'import sys; print(sys.executable)')
		env "${@:4}" "$1" lock --directory "$2" --cache-dir "$3" --python "$python" --system-certs`,
		append([]string{uv, m.Dir, harness.TempDir(t)}, credentials...)...)
	uvLock := m.Read("uv.lock")
	commitGreeter(t, repository, "later")

	built := m.Build(t, ".")
	check.Equal(t, m.Read("uv.lock"), uvLock)
	check.NotContains(t, m.Read("stackbuild.lock.json"), "secret")
	m.Start(t, "plan", ".", "--locked").
		Expect(0, "built from source", "antlr4-python3-runtime 4.9.3", "opencv-python needs")
	for _, file := range m.ReadLock("stackbuild")["pkg"][lock.WheelsInput].All() {
		if strings.Contains(uvLock, "\nname = \""+file.Name+"\"\n") {
			check.Contains(t, uvLock, "\nname = \""+file.Name+"\"\nversion = \""+file.Version+"\"\n")
		}
	}

	// With -I, Python finds only the installed project, and not the one in the current directory.
	m.Start(t, "run", ".", "--", "python", "-I", "-m", "pkg").Expect(0, "2.0.0b1+cpu 4.9.3 7 locked")
	m.Start(t, "run", ".", "--", "greet").Expect(0, "locked")
	m.Start(t, "build", ".", "--locked").Expect(0, "pkg: cached", built.Digest)

	// A copy of the project, elsewhere and with nothing cached, gives the same image.
	elsewhere := m
	elsewhere.Dir = harness.TempDir(t)
	check.NoError(t, os.RemoveAll(m.Path("images")))
	elsewhere.CopyDir(t, m.Dir, "copy")
	check.Equal(t, elsewhere.Build(t, "copy", "--locked", "--no-cache").Digest, built.Digest)

	m.Edit(t, "pyproject.toml", `"member", `, `"member", "tqdm", `)
	m.Start(t, "build", ".", "--locked").Expect(errkind.ExitUsage, "pyproject.toml:5", "tqdm")
}
