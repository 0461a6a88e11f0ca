//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"stackbuild/internal/base/errkind"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// machineWithHome returns a machine whose home directory is a symlink to a directory that has the project and
// the state directory in it.
func machineWithHome(t *testing.T) (m harness.Machine, home string) {
	t.Helper()
	m = harness.NewMachine(t)
	home = filepath.Join(t.TempDir(), "home")
	check.NoError(t, os.Symlink(filepath.Dir(m.Dir), home))
	return m.WithEnv("HOME=" + home), home
}

func TestWhatRunWritesIsKeptOrRefused(t *testing.T) {
	t.Parallel()
	m, home := machineWithHome(t)
	guest := writeGuestImage(t, map[string]string{"var/lib/x": ""})
	inTmp := filepath.Join(t.TempDir(), "file")

	m.Start(t, "run", guest, "--", "/guest", "write", "$HOME/checkpoint", inTmp, "here", "/out", "/var/x", "/run/x").
		Expect(0, "/out: read-only", "/var/x: read-only", "/run/x: read-only")
	for _, path := range []string{home + "/checkpoint", inTmp, m.Path("here")} {
		check.Equal(t, harness.ReadFile(path), "written")
	}
	m.Start(t, "run", guest, "--", "/guest", "rename", "here", home+"/moved").Expect(0)

	m.Run(t, guest, "/guest", "write", "$HOME/contained", "/tmp/x").Expect(0, "wrote $HOME/contained", "wrote /tmp/x")
	check.Empty(t, harness.Glob(home+"/contained"))

	m.WithEnv("HOME=/nonexistent").Start(t, "run", guest, "--", "/guest", "write", "$HOME/x").
		Expect(0, "wrote $HOME/x", "is lost afterwards")
}

func TestRunPassesTheUsersVariablesByteForByte(t *testing.T) {
	t.Parallel()
	m, _ := machineWithHome(t)
	run := m.WithEnv("MINE=caf\xe9", "PYTHONPATH=/shadow").
		Start(t, "run", writeGuestImage(t, nil), "--", "/guest", "env").Expect(0, `"MINE=caf\xe9"`)
	check.NotContains(t, run.Stdout(), "/shadow")
}

func TestRunBindsFilesAndDirectories(t *testing.T) {
	t.Parallel()
	m, _ := machineWithHome(t)
	m.WriteFiles(t, map[string]string{"data/set": "the data", "config": "the config"})
	guest := writeGuestImage(t, map[string]string{
		"usr/lib/own": "the image's own", "usr/bin/tool": "", "lib": "-> /usr/lib",
	})

	m.Start(t, "run", guest, "--bind", "data:/lib/new/data,config:/etc/app/config", "--",
		"/guest", "show", "/usr/lib/new/data/set", "/etc/app/config", "/lib/own").
		Expect(0, "the data", "the config", "the image's own")

	// A file system that is mounted below a read-only bind is read-only too.
	withTmpfs(t, m, m.Path("data/inner"), "nosuid,nodev").
		Start(t, "run", guest, "--bind", "data:/ro:ro", "--bind", "data:/rw", "--",
			"/guest", "write", "/ro/a", "/ro/inner/a", "/rw/b", "/rw/inner/b").
		Expect(0, "/ro/a: read-only", "/ro/inner/a: read-only", "wrote /rw/b", "wrote /rw/inner/b")
	check.Equal(t, m.Read("data/b"), "written")

	for bind, want := range map[string]string{
		"config:/usr":              "that is a directory",
		"data:/guest":              "that is a file",
		"data:/in,config:/in/file": "is in a directory of the host",
	} {
		m.Start(t, "run", guest, "--bind", bind, "--", "/guest", "show").Expect(errkind.ExitUsage, want)
	}
	check.Empty(t, harness.Glob(m.Path("data/file")))
	m.Start(t, "run", guest, "--bind", "data:/usr", "--", "tool").
		Expect(127, "the bind at /usr hides the image's /usr/bin")
}

func TestRunOfAStackFileBuildsOnlyWhenItMust(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t).WithEnv("HOME=" + t.TempDir())
	check.NoError(t, os.RemoveAll(m.Path("images")))
	m.Write(t, "word", "first")
	m.Edit(t, "mxnet2-cpu.hcl", "{\n", "{\n  copy \"word\" { to = \"/opt/word\" }\n")
	args := []string{"run", "--offline", "mxnet2-cpu.hcl", "--", "cat", "/opt/word"}

	built := m.Start(t, args...).Expect(0, "mxnet2-cpu: built")
	check.Equal(t, built.Stdout(), "first")
	check.Empty(t, harness.Glob(m.Path("images")))

	again := m.Start(t, args...).Expect(0)
	check.Equal(t, again.Stdout()+again.Stderr(), "first")

	m.Start(t, "run", "--locked", "mxnet2-cpu.hcl", "--", "horovodrun", "-np", "2", "stackbuild-selftest").
		Expect(0, "2 ranks on cpu")
}
