//go:build heavy

package heavy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/launch"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: about 15 minutes. Jobs on two hosts: PyTorch with no MPI under Slurm, requests for GPUs, and PBS scripts.

// trainScript is an ordinary script, which knows nothing of its launcher.
const trainScript = `import os, socket, sys
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
place = os.environ["LOCAL_RANK"] + "/" + os.environ["LOCAL_WORLD_SIZE"]
sys.stdout.write(f"rank {dist.get_rank()}/{dist.get_world_size()} {socket.gethostname()} {place} {total.item()}\n")
dist.barrier()
`

// expectOneWorld checks that the ranks of trainScript formed one world, with two of them on each host.
func expectOneWorld(t *testing.T, output string) {
	t.Helper()
	want := []string{
		"rank 0/4 node08 0/2 10", "rank 1/4 node08 1/2 10", "rank 2/4 node09 0/2 10", "rank 3/4 node09 1/2 10",
	}
	if !slices.Equal(linesStartingWith("rank ", output), want) {
		t.Errorf("the ranks are not those of one world:\n%s", output)
	}
}

// linesStartingWith returns the sorted lines that have a prefix.
func linesStartingWith(prefix, output string) []string {
	return slices.Sorted(slices.Values(regexp.MustCompile(`(?m)^`+prefix+`.*`).FindAllString(output, -1)))
}

// succeed runs a script on the login node, and returns its output.
func (u clusterUser) succeed(t *testing.T, script string) string {
	t.Helper()
	output, status := u.shell(t, script)
	if status != 0 {
		t.Fatalf("%s\nexited with %d:\n%s", script, status, output)
	}
	return output
}

// submit runs a job script under Slurm, and returns the job's output.
func (u clusterUser) submit(t *testing.T, script string) string {
	t.Helper()
	u.Write(t, "job.sh", script)
	return u.succeed(t, `sbatch --wait --output job.txt job.sh; status=$?; cat job.txt; exit $status`)
}

// expectPinAccepts checks that a job's output shows a test on both hosts, and that pin accepts it.
func (u clusterUser) expectPinAccepts(t *testing.T, file, site, output string, ranks int) {
	t.Helper()
	result := findResult(t, output)
	check.Equal(t, result.Ranks, ranks)
	check.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(result.Hosts)))), 2)
	u.Write(t, "result.txt", output)
	u.Start(t, "pin", file, "--site", site, "--pins", t.TempDir()+"/pins.json", "--require-result", "result.txt").
		Expect(0)
}

func TestPyTorchWithNoMPISpansNodes(t *testing.T) {
	u := newClusterUser(t, twoNodes)
	stack := u.WriteStack(t, "torch",
		`framework = "torch==1.10.2"`, `python = "3.8"`, `horovod = "none"`, `mpi = "none"`)
	u.Start(t, "build", stack, "--to", "sif:torch.sif").Expect(0)
	u.Write(t, "train.py", trainScript)

	t.Run("Slurm", func(t *testing.T) { testPyTorchUnderSlurm(t, u) })
	t.Run("PBS", func(t *testing.T) { testPyTorchUnderPBS(t, u) })
}

func testPyTorchUnderSlurm(t *testing.T, u clusterUser) {
	// Two of these tasks fill a node.
	site := u.WriteSite(t, "here", `launcher = "srun"`, `gpus = []`,
		`sbatch = ["--cpus-per-task=8", "--ntasks-per-node=2"]`, `env = { OMP_NUM_THREADS = "1" }`)
	lineFor := func(command ...string) string {
		args := append([]string{"torch.sif", "--site", site, "--ranks", "4", "--"}, command...)
		return u.Check(t, 0, args...).Sites[0].Launch
	}

	t.Run("line", func(t *testing.T) {
		expectOneWorld(t, u.succeed(t, lineFor("python", "train.py")))
		u.expectPinAccepts(t, "torch.sif", site, u.succeed(t, lineFor(selfTest...)), 4)
	})
	t.Run("script", func(t *testing.T) {
		output := u.submit(t, u.Start(t, "check", "torch.sif", "--site", site, "--sbatch").Expect(0).Stdout())
		u.expectPinAccepts(t, "torch.sif", site, output, 4)
	})
	t.Run("a failed rank ends the job", func(t *testing.T) {
		output, status := u.shell(t, "timeout 100 "+lineFor("sh", "-c", `[ "$RANK" != 3 ] && exec sleep 200`))
		const timedOut = 124
		if status == 0 || status == timedOut {
			t.Errorf("it exited with %d:\n%s", status, output)
		}
	})
	t.Run("script with a command", func(t *testing.T) {
		args := []string{"check", "torch.sif", "--site", site, "--sbatch", "--", "python", "train.py"}
		expectOneWorld(t, u.submit(t, u.Start(t, args...).Expect(0).Stdout()))
	})
	t.Run("module", func(t *testing.T) {
		expectOneWorld(t, u.succeed(t, "export SLURM_NTASKS=4\n"+u.moduleScript(t, site)))
	})
}

// moduleScript installs torch.sif, and returns a script that runs train.py in the way that pin tells users to.
func (u clusterUser) moduleScript(t *testing.T, site string) string {
	t.Helper()
	dir := harness.TempDir(t)
	var report struct{ Pins []struct{ Launch string } }
	u.Start(t, "pin", "torch.sif", "--site", site, "--pins", dir+"/pins.json", "--install", dir, "--json").
		Expect(0).Decode(&report)

	line := regexp.MustCompile(`\bN\b`).ReplaceAllString(strings.ReplaceAll(report.Pins[0].Launch, "PER_NODE", "2"), "4")
	return fmt.Sprintf("PATH=%s:$PATH\n%s train.py", harness.Glob(dir + "/commands/*")[0], line)
}

// A pbsLauncher is the mpiexec of a PBS site.
type pbsLauncher struct {
	// mpi and release are what the site says of its MPI.
	mpi, release string
	// use returns the lines of a script that put the launcher on the PATH, and let it reach the other host.
	use func(t *testing.T) string
}

var (
	hydra    = pbsLauncher{mpi: abi.MPICH, release: "4.3.2", use: useHydra}
	openMPI4 = pbsLauncher{mpi: abi.OpenMPI, release: "4.1.6", use: useOpenMPI("4.1.6")}
	openMPI5 = pbsLauncher{mpi: abi.OpenMPI, release: "5.0.11", use: useOpenMPI("5.0.11")}
)

func (l pbsLauncher) setting() string {
	return fmt.Sprintf(`mpi = "%s==%s"`, l.mpi, l.release)
}

func useHydra(t *testing.T) string {
	t.Helper()
	return "export PATH=" + harness.CondaPrefix(t, "mpich=4.3.2") + "/bin:$PATH " +
		"HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=/run/ssh\n"
}

func useOpenMPI(release string) func(*testing.T) string {
	return func(t *testing.T) string {
		t.Helper()
		prefix := harness.CondaPrefix(t, "openmpi="+release)
		return "export PATH=" + prefix + "/bin:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " +
			// The other host would find the daemon of a system's Open MPI first, if one is installed.
			"OMPI_MCA_orte_launch_agent=" + prefix + "/bin/orted " +
			"OMPI_MCA_plm_rsh_agent=/run/ssh PRTE_MCA_plm_ssh_agent=/run/ssh\n"
	}
}

func usePALS(*testing.T) string {
	return "export PATH=" + harness.RepositoryPath("internal/site/launch/testdata/pals") + ":$PATH ON_HOST=/run/on\n"
}

// inPBSJob returns the lines of a script that set what PBS would for a job with some ranks on each host.
func (u clusterUser) inPBSJob(t *testing.T, perNode int) string {
	t.Helper()
	u.Write(t, "nodefile", strings.Repeat("node08\n", perNode)+strings.Repeat("node09\n", perNode))
	return `export PBS_O_WORKDIR=$PWD PBS_NODEFILE=$PWD/nodefile PBS_JOBID=7.node08 PBS_QUEUE=workq` + "\n"
}

// runPBSScript runs the job script that check prints. It reads the number of ranks on a node from the script,
// and starts the script in another directory, as PBS would.
func (u clusterUser) runPBSScript(t *testing.T, launcher pbsLauncher, args ...string) string {
	t.Helper()
	script := u.Start(t, append([]string{"check", "--qsub"}, args...)...).Expect(0).Stdout()
	u.Write(t, "job.pbs", script)
	check.Contains(t, script, "#PBS -l select=2:ncpus=1:mpiprocs=1\n")
	return u.succeed(t, launcher.use(t)+u.inPBSJob(t, 1)+`cd /; bash "$PBS_O_WORKDIR/job.pbs"`)
}

func testPyTorchUnderPBS(t *testing.T, u clusterUser) {
	site := u.WriteSite(t, "here", `scheduler = "pbs"`, `gpus = []`, hydra.setting())
	inJob := hydra.use(t) + u.inPBSJob(t, 2)
	line := u.Check(t, 0, "torch.sif", "--site", site, "--ranks", "4", "--", "python", "train.py").Sites[0].Launch
	expectOneWorld(t, u.succeed(t, inJob+line))
	expectOneWorld(t, u.succeed(t, inJob+u.moduleScript(t, site)))
	u.expectPinAccepts(t, "torch.sif", site, u.runPBSScript(t, hydra, "torch.sif", "--site", site), 2)
}

// jobWithNoImage runs the host's programs as if they were those of a PyTorch environment with no MPI.
func jobWithNoImage(site abi.Site) launch.Job {
	return launch.Job{
		Site:     site,
		Prefix:   "/usr",
		Manifest: abi.Manifest{Framework: abi.Framework{Name: frameworks.PyTorch, Version: "2.7.1"}, CUDA: &abi.CUDA{}},
	}
}

func TestEachLauncherTellsRanksTheirPlaces(t *testing.T) {
	u := clusterUser{Machine: harness.NewMachine(t), cluster: startCluster(t, twoNodes)}
	showRank := []string{"sh", "-c",
		`echo "rank $RANK/$WORLD_SIZE $(uname -n) $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR"; echo "port $MASTER_PORT"`}
	expectPlaces := func(t *testing.T, output string) {
		t.Helper()
		check.Equal(t, linesStartingWith("rank ", output), []string{
			"rank 0/4 node08 0/2 node08", "rank 1/4 node08 1/2 node08",
			"rank 2/4 node09 0/2 node08", "rank 3/4 node09 1/2 node08",
		})
		check.Equal(t, len(slices.Compact(linesStartingWith(`port \d`, output))), 1)
	}

	for name, launcher := range map[string]pbsLauncher{
		"Hydra":            hydra,
		"Open MPI 4":       openMPI4,
		"Open MPI 5":       openMPI5,
		"PALS stand-in":    {mpi: abi.CrayMPICH, use: usePALS},
		"unnamed Hydra":    {use: hydra.use},
		"unnamed Open MPI": {use: openMPI5.use},
	} {
		t.Run("PBS, "+name, func(t *testing.T) {
			inJob := launcher.use(t) + u.inPBSJob(t, 2)
			job := jobWithNoImage(abi.Site{Scheduler: abi.PBS, MPI: launcher.mpi, GPUsPerNode: 2})
			u.Write(t, "job.pbs", job.Script(2, showRank))
			expectPlaces(t, u.succeed(t, inJob+"bash job.pbs"))
			expectPlaces(t, u.succeed(t, inJob+launch.Line(job.LaunchCommand(4, showRank))))

			job.Site.GPUsPerNode = 0
			expectPlaces(t, u.succeed(t, inJob+launch.Line(job.LaunchCommand(4, showRank))))
		})
	}

	// The login node is node08, so only a job on the other node shows where the ranks are told to meet.
	t.Run("salloc and mpirun", func(t *testing.T) {
		job := jobWithNoImage(abi.Site{Launcher: abi.Mpirun, MPI: abi.MPICH})
		job.Prefix = harness.CondaPrefix(t, "mpich="+hydra.release)
		job.Manifest.MPI = &abi.MPI{Family: abi.MPICH}
		output := u.succeed(t, "salloc --nodelist=node09 --ntasks=2 "+launch.Line(job.LaunchCommand(2, showRank)))
		check.Equal(t, linesStartingWith("rank ", output),
			[]string{"rank 0/2 node09 0/2 node09", "rank 1/2 node09 1/2 node09"})
	})
}

func TestMPIImagesSpanNodesUnderPBS(t *testing.T) {
	u := newClusterUser(t, twoNodes)
	for _, test := range []struct {
		stack       string
		own, others pbsLauncher
	}{
		{stack: "mxnet2-cpu", own: openMPI4, others: hydra},
		{stack: "tf214-mpich", own: hydra, others: openMPI4},
	} {
		t.Run(test.stack, func(t *testing.T) {
			file := test.stack + ".sif"
			u.Start(t, "build", "--locked", test.stack+".hcl", "--to", "sif:"+file).Expect(0)

			site := u.WriteSite(t, "here", `launcher = "mpiexec"`, test.own.setting())
			u.expectPinAccepts(t, file, site, u.runPBSScript(t, test.own, file, "--site", site), 2)

			site = u.WriteSite(t, "here", `launcher = "mpiexec"`, test.others.setting())
			u.Start(t, "check", file, "--site", site).Expect(errkind.ExitRejected, "[site-mpi]", "world of its own")
		})
	}
}

func TestAnOlderOpenMPISpansNodesUnderSrunAndNotUnderOpenMPI5(t *testing.T) {
	u := newClusterUser(t, twoNodes)
	u.Start(t, "build", "--locked", "mxnet2-cpu.hcl", "--to", "sif:old.sif").Expect(0)

	site := u.WriteSite(t, "here", `launcher = "mpiexec"`, openMPI5.setting())
	u.Start(t, "check", "old.sif", "--site", site).Expect(errkind.ExitRejected, "[site-mpi]", "world of its own")

	// Open MPI keeps its session under Slurm's TmpFS.
	site = u.WriteSite(t, "here", `pmi = ["pmix"]`, `binds = ["/run/tmp"]`, `gpus = []`, openMPI5.setting())
	script := u.Start(t, "check", "--sbatch", "old.sif", "--site", site).Expect(0, "--nodes=2").Stdout()
	u.expectPinAccepts(t, "old.sif", site, u.submit(t, script), 2)
}

// TestEveryRankGetsAGPU asks real Slurm for GPUs that do not exist, and sees which it would give to each rank.
func TestEveryRankGetsAGPU(t *testing.T) {
	u := clusterUser{Machine: harness.NewMachine(t), cluster: startCluster(t, twoNodes)}
	// A rank takes the GPU at the index of its local rank.
	showGPU := []string{"sh", "-c",
		`echo "gpu $(uname -n) $(echo "$CUDA_VISIBLE_DEVICES," | cut -d, -f$((LOCAL_RANK + 1)))"`}
	expectGPUs := func(t *testing.T, output string, count int) {
		t.Helper()
		gpus := slices.Compact(linesStartingWith(`gpu node0\d \d`, output))
		if len(gpus) != count || len(linesStartingWith("gpu ", output)) != count {
			t.Errorf("want %d ranks, each with a GPU of its own:\n%s", count, output)
		}
	}

	for _, test := range []struct {
		sbatch      []string
		gpusPerNode int
		// inScript is the number of ranks in a script for two nodes.
		ranks, inScript int
	}{
		{gpusPerNode: 4, ranks: 7, inScript: 8},
		{sbatch: []string{"--gpus-per-node=4"}, ranks: 5, inScript: 8},
		{sbatch: []string{"--gres=gpu:4"}, gpusPerNode: 4, ranks: 8, inScript: 8},
		{sbatch: []string{"--gres=lscratch:10,gpu:a100:2"}, gpusPerNode: 4, ranks: 3, inScript: 4},
		{sbatch: []string{"--gres gpu:3"}, ranks: 6, inScript: 6},
		{sbatch: []string{"--gres=lscratch:10", "--gres-flags=disable-binding"}, gpusPerNode: 4, ranks: 8, inScript: 8},
		{sbatch: []string{"--gpus=a100:2"}, gpusPerNode: 4, ranks: 8, inScript: 8},
		{sbatch: []string{"--gpus-per-socket=1", "--ntasks-per-gpu=1"}, gpusPerNode: 4, ranks: 6, inScript: 8},
		{sbatch: []string{"--gpus-per-task=1"}, gpusPerNode: 4, ranks: 8, inScript: 8},
		{sbatch: []string{"--export=NONE", "--cpu-bind=none", "--requeue"}, gpusPerNode: 1, ranks: 2, inScript: 2},
	} {
		t.Run(strings.Join(test.sbatch, " "), func(t *testing.T) {
			job := jobWithNoImage(abi.Site{GPUs: []int{80}, GPUsPerNode: test.gpusPerNode, Sbatch: test.sbatch})
			expectGPUs(t, u.succeed(t, launch.Line(job.LaunchCommand(test.ranks, showGPU))), test.ranks)

			for nodes, ranks := range map[int]int{1: test.inScript / 2, 2: test.inScript} {
				expectGPUs(t, u.submit(t, job.Script(nodes, showGPU)), ranks)
			}
		})
	}
}
