package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/stack"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// newPBSLoginNode returns a machine whose qsub is a stand-in, and whose home directory is "home".
func newPBSLoginNode(t *testing.T) harness.Machine {
	m := harness.NewMachine(t)
	m.WriteFiles(t, map[string]string{
		"pbs.conf":      "PBS_SERVER=head\n",
		"home/.profile": "",
		"qsub.log":      "",
		"bin/mpiexec":   "#!/bin/sh\n",
		"bin/qsub":      "#!/usr/bin/env python3\n" + harness.ReadFile("testdata/qsub.py"),
	})
	for _, program := range harness.Glob(m.Path("bin/*")) {
		check.NoError(t, os.Chmod(program, 0o755))
	}
	// The rest of the host's PATH is left out, since it may have a real scheduler.
	tools := []string{m.StatePath("../bin/python3")}
	for _, name := range []string{"cat", "chmod", "mktemp", "rm", "sha256sum"} {
		tools = append(tools, check.Must(exec.LookPath(name)))
	}
	for _, tool := range tools {
		check.NoError(t, os.Symlink(tool, m.Path("bin/"+filepath.Base(tool))))
	}
	return m.WithEnv("PATH="+m.Path("bin"), "HOME="+m.Path("home"),
		"PBS_CONF_FILE="+m.Path("pbs.conf"), "QSUB_LOG="+m.Path("qsub.log"), "LOGIN_NODE_PROGRAM="+harness.Program())
}

func probePBS(t *testing.T, m harness.Machine, args ...string) *harness.Process {
	t.Helper()
	return m.Start(t, append([]string{"probe", "--name", "hpc", "--qsub-option", "-A ml"}, args...)...)
}

func TestProbeDescribesPBSQueues(t *testing.T) {
	t.Parallel()
	m := newPBSLoginNode(t)
	probePBS(t, m, "--qsub", "gpu", "--qsub", "home-only", "-o", "hpc.hcl",
		"--qsub-option=-lselect=1:ngpus=1", "--qsub-option=-l filesystems=home:scratch").Expect(0)

	sites := check.Must(stack.ReadSites([]string{m.Path("hpc.hcl")}))
	check.Equal(t, len(sites), 3)
	for _, site := range sites {
		if site.Scheduler != abi.PBS || site.Launcher != abi.Mpiexec || site.GLIBC == "" {
			t.Errorf("%s is wrong in\n%s", site.Name, m.Read("hpc.hcl"))
		}
	}
	check.Equal(t, sites[1].Qsub, []string{"-q gpu", "-A ml", "-l filesystems=home:scratch"})
	check.Equal(t, m.Read("qsub.log"), strings.Repeat("queued for 00:05:00 with select=1:ngpus=1\n", 2))
	check.Equal(t, harness.Glob(m.Path("home/*")), []string{m.Path("home/.profile")})
}

func TestProbeSaysWhyAPBSJobFailed(t *testing.T) {
	t.Parallel()
	m := newPBSLoginNode(t)
	m.Start(t, "probe", "--name", "hpc", "--qsub", "gpu").
		Expect(errkind.ExitEnvironment, "Account_Name is required", "--qsub-option")
	probePBS(t, m, "--qsub", "gpu", "--qsub", "nope", "--qsub", "apart").
		Expect(errkind.ExitEnvironment, `partition "gpu"`, "queue nope: qsub: Unknown queue",
			"a filesystem that the node shares")
	probePBS(t, m, "--qsub", "closed", "--qsub-wait", "100ms").
		Expect(errkind.ExitEnvironment, "had not ended after 100ms", "--qsub-wait")
}

func TestAnInterruptedProbeDeletesItsPBSJob(t *testing.T) {
	t.Parallel()
	m := newPBSLoginNode(t)
	waiting := probePBS(t, m, "--qsub", "closed")
	waiting.WaitUntil("the job is queued", func() bool { return m.Read("qsub.log") != "" })
	waiting.Interrupt()

	check.Contains(t, m.Read("qsub.log"), "deleted")
	check.Equal(t, harness.Glob(m.Path("home/*")), []string{m.Path("home/.profile")})
}
