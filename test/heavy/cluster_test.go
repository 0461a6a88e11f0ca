//go:build heavy

package heavy

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/launch"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: 19 minutes. Launch lines and job scripts under real Slurm and Apptainer, with six MPIs; modules; Dockerfiles.

// A selfTestResult is what `stackbuild-selftest --json` prints.
type selfTestResult struct {
	Passed    bool
	Error     string
	Site      string
	Transport string
	Hosts     []string
	Ranks     int
	Bandwidth int64
	MPI       struct{ Version string }
}

// findResult returns the self-test's result in a job's output.
func findResult(t *testing.T, output string) selfTestResult {
	t.Helper()
	line := regexp.MustCompile(`\{"schema".*\}`).FindString(output)
	var result selfTestResult
	if err := json.Unmarshal([]byte(line), &result); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return result
}

// A clusterUser is a machine on a cluster. Its shell has variables that would break an image if they got in.
type clusterUser struct {
	harness.Machine
	cluster  cluster
	shellEnv []string
}

func newClusterUser(t *testing.T, nodes topology) clusterUser {
	t.Helper()
	shadow := t.TempDir()
	check.NoError(t, os.WriteFile(shadow+"/numpy.py", []byte("raise SystemExit('shadowed by PYTHONPATH')"), 0o644))
	return clusterUser{
		Machine: harness.NewMachine(t).WithKeptState(),
		cluster: startCluster(t, nodes),
		shellEnv: []string{
			"PATH=" + apptainerPrefix(t) + "/bin:" + os.Getenv("PATH"),
			"PYTHONPATH=" + shadow,
			"APPTAINER_CLEANENV=1",
			"SINGULARITY_CONTAINALL=1",
			"APPTAINER_COMPAT=1",
			"APPTAINER_USERNS=1",
			"APPTAINER_QUIET=1",
		},
	}
}

// shell runs a script on the login node, and returns its output and exit status.
func (u clusterUser) shell(t *testing.T, script string) (string, int) {
	t.Helper()
	return u.cluster.run(t, u.Dir, u.shellEnv, script)
}

// launchLine returns the line that check prints for running a command at a site.
func (u clusterUser) launchLine(t *testing.T, file, site string, command ...string) string {
	t.Helper()
	return u.Check(t, 0, append([]string{file, "--site", site, "--"}, command...)...).Sites[0].Launch
}

// writeJobScript writes job.sh, the script that check prints for a self-test on one node.
func (u clusterUser) writeJobScript(t *testing.T, file, site string) {
	t.Helper()
	script := u.Start(t, "check", file, "--site", site, "--sbatch", "--nodes", "1").Expect(0).Stdout()
	u.Write(t, "job.sh", script)
}

var selfTest = []string{"stackbuild-selftest", "--json"}

func TestImagesRunOnACluster(t *testing.T) {
	u := newClusterUser(t, oneNode)
	u.Start(t, "build", "--locked", "--devel", "mxnet2-cpu.hcl", "--to", "oci:images", "--to", "sif:{cell}.sif").
		Expect(0)

	t.Run("modules", func(t *testing.T) { testInstalledModules(t, u.Machine) })
	t.Run("sbatch", func(t *testing.T) { testSbatch(t, u) })
	t.Run("Dockerfiles", func(t *testing.T) { testDockerfiles(t, u.Machine) })
	t.Run("bundle", func(t *testing.T) { testBundleWithNoNetwork(t, u.Machine) })
	t.Run("PMI/openmpi==4.0.4", func(t *testing.T) { testPMI(t, u, "mxnet2-cpu.sif") })
	t.Run("PMI/mpich==4.1.2", func(t *testing.T) {
		u.Start(t, "build", "--locked", "tf214-mpich.hcl", "--to", "sif:tf.sif").Expect(0)
		u.Start(t, "build", "--locked", "tf214-mpich.hcl", "--devel").Expect(0)
		testPMI(t, u, "tf.sif")
		t.Run("bind", func(t *testing.T) { testBindingTheHostsMPICH(t, u, "tf.sif") })
	})
	t.Run("PyTorch with Horovod", func(t *testing.T) { testPyTorchWithHorovod(t, u) })
	for _, mpi := range []string{"openmpi==4.1.6", "openmpi==5.0.11", "mpich==4.3.2", "mvapich==4.1"} {
		t.Run("PMI/"+mpi, func(t *testing.T) {
			// With this site the recipe adds what the MPI needs for the fabric, and the audit checks that it has.
			file := u.WriteVariant(t, "mpi", `sites = ["ib"]`)
			u.Edit(t, file, "openmpi==4.0.4", mpi)
			u.Append(t, file, "site \"ib\" {\nfabric = \"infiniband\"\npmi = [\"pmi2\", \"pmix\"]\n}")
			u.Build(t, "--strict", file, "--to", "sif:mpi.sif")
			testPMI(t, u, "mpi.sif")
			if mpi == "mpich==4.3.2" {
				t.Run("two hosts", func(t *testing.T) { testTwoHosts(t, u, "mpi.sif") })
			}
		})
	}
}

// testPMI runs the launch line under each of srun's plugins. Check must accept exactly those under which it works.
func testPMI(t *testing.T, u clusterUser, file string) {
	line := u.launchLine(t, file, u.WriteSite(t, "here", `pmi = ["pmi2", "pmix"]`), selfTest...)
	for _, plugin := range []string{"none", "pmi2", "pmix"} {
		verdict := u.Start(t, "check", file, "--site", u.WriteSite(t, "here", fmt.Sprintf("pmi = [%q]", plugin)))
		checkStatus := verdict.Wait()
		withPlugin := regexp.MustCompile(`--mpi=\w+`).ReplaceAllString(line, "--time=2 --mpi="+plugin)
		output, jobStatus := u.shell(t, withPlugin)
		t.Logf("%s: check exits with %d, and the job with %d; a world of 1: %v",
			plugin, checkStatus, jobStatus, strings.Contains(output, "world of 1"))

		if jobStatus != 0 {
			if strings.Contains(line, "--mpi="+plugin) {
				t.Errorf("the plugin that check chose fails: %s:\n%s", line, output)
			}
			verdict.Expect(errkind.ExitRejected, "[site-pmi]")
			continue
		}
		verdict.Expect(0, "--mpi="+plugin)
		result := findResult(t, output)
		check.Equal(t, result.Ranks, 2)
		check.Equal(t, result.Site, "here")
		check.Equal(t, result.Transport, "shm")
	}
}

// testSbatch submits the job script for a site whose settings need quoting, and pins with its result.
func testSbatch(t *testing.T, u clusterUser) {
	const jobName = `it's "my" #1 $(job)`
	boundDir := u.Path(`it's "a", $b`)
	check.NoError(t, os.Mkdir(boundDir, 0o755))
	site := u.WriteSite(t, "here", fmt.Sprintf(`
		pmi    = ["pmix"]
		binds  = [%q]
		sbatch = [%q, "-o result.txt"]
		partition "p" {}`, boundDir, "--job-name="+jobName)) + "#here.p"

	u.writeJobScript(t, "mxnet2-cpu.sif", site)
	output, status := u.shell(t, `scontrol show job "$(sbatch --wait --parsable job.sh)"`)
	if status != 0 || !strings.Contains(output, "JobName="+jobName) {
		t.Fatalf("%s\n%s", u.Read("job.sh"), output)
	}
	if result := findResult(t, u.Read("result.txt")); !result.Passed || result.Bandwidth == 0 {
		t.Fatal(u.Read("result.txt"))
	}

	// The result counts only for the image that ran.
	flags := []string{"--site", site, "--pins", "tested.json", "--require-result", "result.txt"}
	u.Start(t, append([]string{"pin", "mxnet2-cpu.sif"}, flags...)...).Expect(0)
	u.Start(t, append([]string{"pin", "mxnet2-cpu-devel.sif"}, flags...)...).Expect(errkind.ExitRejected)
	testUnfinishedJob(t, u, site)

	site = u.WriteSite(t, "here", `pmi = ["pmix"]`, fmt.Sprintf(`binds = [%q]`, boundDir+":/mnt"))
	line := u.launchLine(t, "mxnet2-cpu.sif", site, "touch", "/mnt/bound")
	output, _ = u.shell(t, line)
	if _, err := os.Stat(boundDir + "/bound"); err != nil {
		t.Errorf("%s:\n%s", line, output)
	}
}

// testUnfinishedJob cancels job.sh after its self-test has passed, which makes the result unusable.
// The output of a bare launch line has no final line either, but is usable.
func testUnfinishedJob(t *testing.T, u clusterUser, site string) {
	pinWith := func(result string) *harness.Process {
		return u.Start(t, "pin", "mxnet2-cpu.sif", "--site", site, "--pins", result+".json", "--require-result", result)
	}

	finalLine := `echo "` + launch.Finished + `"`
	u.Write(t, "cancelled.sh", u.Read("job.sh"))
	u.Edit(t, "cancelled.sh", finalLine, `scancel "$SLURM_JOB_ID"; sleep 60`+"\n"+finalLine)
	u.shell(t, "sbatch --wait --output cancelled.txt cancelled.sh")
	check.Equal(t, findResult(t, u.Read("cancelled.txt")).Passed, true)
	pinWith("cancelled.txt").Expect(errkind.ExitRejected, "CANCELLED")

	line := u.launchLine(t, "mxnet2-cpu.sif", site, selfTest...)
	if _, status := u.shell(t, line+" >line.txt 2>&1"); status != 0 {
		t.Fatalf("%s:\n%s", line, u.Read("line.txt"))
	}
	pinWith("line.txt").Expect(0)
}

// testPyTorchWithHorovod runs both steps of the job script. It takes an old PyTorch, which is far smaller than today's.
func testPyTorchWithHorovod(t *testing.T, u clusterUser) {
	file := u.WriteStack(t, "torch", `
		framework = "torch==1.10.2"
		nccl      = "none"
		mpi       = "openmpi==4.0.4"
		python    = 3.8`)
	u.Start(t, "build", file, "--to", "sif:torch.sif").Expect(0)
	u.Start(t, "build", file, "--devel").Expect(0)

	u.writeJobScript(t, "torch.sif", u.WriteSite(t, "here", `pmi = ["pmix"]`))
	output, status := u.shell(t, `sbatch --wait --output torch.txt job.sh; status=$?; cat torch.txt; exit $status`)
	if status != 0 || !findResult(t, output).Passed {
		t.Error(output)
	}
	check.Contains(t, output, "passed: distributed, distributed training; 2 ranks")
}

// testBindingTheHostsMPICH replaces an image's MPICH 4.1.2 with conda-forge's and with Debian's.
func testBindingTheHostsMPICH(t *testing.T, u clusterUser, file string) {
	siteThatBinds := func(library, moreSettings string) string {
		return u.WriteSite(t, "here",
			`pmi = ["pmi2"]`, `mpi_mode = "bind"`, fmt.Sprintf(`mpi_library = %q`, library), moreSettings)
	}

	debianProgram(t, "mpiexec.hydra", "mpich")
	for library, version := range map[string]string{
		harness.CondaPrefix(t, "mpich=4.3.2") + "/lib/libmpi.so.12": "4.3.2",
		"/usr/lib/x86_64-linux-gnu/libmpich.so.12":                  "",
	} {
		line := u.launchLine(t, file, siteThatBinds(library, ""), selfTest...)
		output, _ := u.shell(t, line)
		result := findResult(t, output)
		usedTheHosts := strings.HasSuffix(result.MPI.Version, version) && !strings.Contains(result.MPI.Version, "4.1.2")
		if !result.Passed || result.Ranks != 2 || !usedTheHosts {
			t.Errorf("%s:\n%s", line, output)
		}
	}

	// What the library is outranks what the site calls it.
	site := siteThatBinds(harness.CondaPrefix(t, "openmpi=4.1.6")+"/lib/libmpi.so.40", `mpi = "mpich"`)
	refused := u.Check(t, errkind.ExitRejected, append([]string{file, "--site", site, "--"}, selfTest...)...)
	harness.ExpectFindingSays(t, abi.Select(refused.Findings, abi.Error)[0], "openmpi 4.1.6", "mpich 4.1.2")
}

// testTwoHosts checks that the self-test sees TCP between two hosts, and fails if it was told to expect InfiniBand.
func testTwoHosts(t *testing.T, u clusterUser, file string) {
	u.cluster = startCluster(t, twoNodes)
	u.Write(t, "hosts", "node08\nnode09\n")
	site := u.WriteSite(t, "here", `launcher = "mpirun"`, `mpi = "mpich==4.3.2"`)
	setup := useHydra(t) + "export HYDRA_HOST_FILE=hosts\n"

	for transport, wantPassed := range map[string]bool{"tcp": true, "ib": false} {
		line := u.launchLine(t, file, site, "stackbuild-selftest", "--json", "--expect-transport", transport)
		output, status := u.shell(t, setup+line)

		result := findResult(t, output)
		if (status == 0) != wantPassed || result.Passed != wantPassed {
			t.Errorf("expecting %s, it exited with %d:\n%s", transport, status, output)
		}
		check.Equal(t, result.Transport, "tcp")
		check.Equal(t, len(result.Hosts), 2)
	}
}
