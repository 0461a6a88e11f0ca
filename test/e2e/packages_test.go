//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/pipeline"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

const extrasTest = `import os, subprocess, sys
import horovod.mxnet as hvd, iniconfig, teamlib
hvd.init()
assert (hvd.size(), iniconfig.VERSION, sys.argv[1:]) == (3, "0.0.1", ["$(two words)"])
assert teamlib.VERSION == os.environ["WANTED"], "the wrong teamlib"
subprocess.run(["tqdm", "--version"], check=True)
`

// writeExtrasStack writes a variant that adds a conda package, packages from a private index, and a test of them.
// It returns the stack's file, and the flag that gives the index's address.
func writeExtrasStack(t *testing.T, m harness.Machine) (file, indexFlag string) {
	// The public index has a newer iniconfig, and nothing of the other two.
	served := map[string]string{}
	for _, wheel := range []harness.Wheel{
		harness.PureWheel("teamtool", "1.0", "teamlib", "iniconfig"),
		harness.PureWheel("teamlib", "2.0"),
		harness.PureWheel("iniconfig", "0.0.1"),
	} {
		served[wheel.FileName()] = wheel.Content()
	}

	m.Write(t, "requirements.txt", "teamtool\r\n")
	m.Write(t, "extras.py", extrasTest)
	file = m.WriteVariant(t, "extras", `
		requirements = "requirements.txt"
		conda        = ["tqdm"]
		env          = { WANTED = "2.0" }
		test "extras" {
			script = "extras.py"
			args   = ["$(two words)"]
			ranks  = 3
		}`)
	m.Append(t, file, `
		variable "index" {}
		index "team" {
			url      = var.index
			packages = ["teamtool", "teamlib", "iniconfig"]
		}`)
	return file, "--var=index=" + harness.ServePrivateIndex(t, served) + "/simple"
}

func TestPackagesFromAPrivateIndexAreAddedWithoutCompiling(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)
	// --timings explains a cache miss by the cell's last build in the same directory.
	m.Build(t, "mxnet2-cpu.hcl")
	file, indexFlag := writeExtrasStack(t, m)
	const target = "oci:images:extras"

	built := m.Build(t, indexFlag, "--to", target, "--timings", file)
	timings := harness.TimingsByName(built)
	check.Equal(t, timings["compile Horovod"].Cached, true)
	check.Equal(t, timings["make the layer framework"].Cached, true)
	check.Equal(t, timings["test on real ranks"].Seconds > 0, true)
	check.Equal(t, timings["import the packages"].Missed, "new in the cell")
	harness.ExpectPassed(t, m.Manifest(t, "extras"), "extras", "mpirun", 3)
	harness.ExpectPassed(t, m.Manifest(t, "extras"), "import teamtool", "none", 1)
	harness.ExpectPassed(t, m.Manifest(t, "extras"), "import tqdm", "none", 1)

	// The index's address is in neither the image nor the lock, so it can change without a rebuild.
	origin := m.Start(t, "inspect", "--lock", target).Expect(0, `"from": "index.team"`).Stdout()
	check.NotContains(t, origin+m.Read("extras.lock.json"), "secret", "127.0.0.1")
	mirrored := m.Build(t, "--locked", "--var", "index="+harness.DeadAddress, "--to", target, file)
	check.Equal(t, mirrored.Status, pipeline.Cached)
	check.Equal(t, mirrored.Digest, built.Digest)

	// A change to the stack's test makes it run again.
	m.Edit(t, "extras.py", `os.environ["WANTED"]`, `"3.0"`)
	m.Start(t, "build", indexFlag, "--to", unpublished, "--timings", file).Expect(errkind.ExitRejected,
		`the step "test extras" failed`,
		"the wrong teamlib",
		"test extras (tests/extras/extras.py changed)")
	m.ExpectNoLeftovers(t, "unpublished")

	m.Write(t, "requirements.txt", "six\nteamlib==2.1\n")
	m.Start(t, "plan", indexFlag, file).Expect(errkind.ExitRejected, "requirements.txt:2", "nearest that it has: 2.0")
	wrongPassword := strings.Replace(indexFlag, "secret", "wrong", 1)
	m.Start(t, "plan", wrongPassword, file).Expect(errkind.ExitEnvironment, "check the credentials")
}

func TestTheFrameworkCanBeTheUsersOwnWheel(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)

	// A build number makes the real wheel one that no index has.
	public := m.LockedFile("framework")
	content := harness.ReadFile(m.DownloadPath(public))
	name := m.Write(t, strings.Replace(public.FileName, "-py3", "-7-py3", 1), content)

	stackWithWheel := func(settings string, args ...any) string {
		file := m.WriteVariant(t, "own")
		m.Edit(t, file, "mxnet==2.0.0b1", "mine")
		m.Write(t, file, m.Read(file)+"wheel \"mine\" {\n"+fmt.Sprintf(settings, args...)+"\n}\n")
		return file
	}

	cell := m.Build(t, "--to", "oci:images:own", stackWithWheel("path = %q", name))
	check.Equal(t, cell.Choices["framework"], "mine")
	check.Equal(t, m.Manifest(t, "own").Framework.Version, "2.0.0b1")
	check.Contains(t, m.Read("own.lock.json"), "wheel.mine/"+name)
	check.NotContains(t, m.Read("own.lock.json"), public.FileName)

	// With an empty state directory, the wheel has to be downloaded.
	url := harness.ServePrivateIndex(t, map[string]string{name: content}) + "/" + name
	file := stackWithWheel("url = %q\nsha256 = %q", url, public.SHA256)
	m.WithStateDir(t.TempDir()).Start(t, "lock", file).Expect(0, "written")

	file = stackWithWheel("path = %q\nsha256 = %q", name, strings.Repeat("0", 64))
	m.Start(t, "lock", file).Expect(errkind.ExitUsage, "own.hcl:10", public.SHA256)

	file = stackWithWheel("path = %q", "gone/"+name)
	m.Start(t, "lock", file).Expect(errkind.ExitUsage, "own.hcl:10", "there is no gone/")
}
