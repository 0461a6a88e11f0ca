//go:build gpu

package gpu

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stackbuild/internal/recipe"
	"stackbuild/test/check"
)

//go:embed testdata/share_gpus.py
var shareGPUs string

var (
	selfTest = []string{"-m", "stackbuild_selftest"}
	// flags leave out Horovod, if the environment has it.
	flags = []string{"--check", "distributed", "--device", "gpu", "--json", "--timeout", "90"}
	// loopbackOnly keeps NCCL off this machine's networks.
	loopbackOnly = []string{"NCCL_NET=Socket", "NCCL_IB_DISABLE=1", "NCCL_SOCKET_IFNAME=lo"}
)

// A result is what the self-test prints.
type result struct {
	Passed      bool   `json:"passed"`
	Error       string `json:"error"`
	Ranks       int    `json:"ranks"`
	Device      string `json:"device"`
	Collectives string `json:"collectives"`
	Transport   string `json:"transport"`
	GPUs        []struct {
		Capability int `json:"capability"`
	} `json:"gpus"`
	NCCL struct {
		Version string `json:"version"`
		Network string `json:"network"`
	} `json:"nccl"`
}

// A task is one Python process that can import the self-test.
type task struct {
	command        *exec.Cmd
	stdout, stderr bytes.Buffer
}

func startTask(t *testing.T, variables, args []string) *task {
	t.Helper()
	started := &task{command: exec.CommandContext(t.Context(), python, args...)}
	started.command.Dir = t.TempDir()
	check.NoError(t, os.CopyFS(filepath.Join(started.command.Dir, "stackbuild_selftest"), recipe.SelfTestSource()))
	started.command.Env = slices.Concat(os.Environ(), loopbackOnly, variables)
	started.command.Stdout = &started.stdout
	started.command.Stderr = &started.stderr
	check.NoError(t, started.command.Start())
	return started
}

// expect waits for the task, and returns the result that it printed, if any.
func (k *task) expect(t *testing.T, status int) result {
	t.Helper()
	err := k.command.Wait()
	t.Logf("%s%s", &k.stderr, &k.stdout)
	if k.command.ProcessState.ExitCode() != status {
		t.Fatalf("the task ended with %v, and should exit with %d", err, status)
	}

	var printed result
	for line := range strings.Lines(k.stdout.String()) {
		if strings.HasPrefix(line, "{") {
			check.NoError(t, json.Unmarshal([]byte(line), &printed))
		}
	}
	return printed
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// startRanks starts one task for each rank, as srun does. variablesOf gives a rank's further variables.
func startRanks(t *testing.T, count int, program []string, variablesOf func(rank int) []string) []*task {
	t.Helper()
	// Inside a job, the self-test would otherwise expect as many ranks as the job has.
	args := slices.Concat(program, flags, []string{"--ranks", strconv.Itoa(count)})
	world := []string{"MASTER_ADDR=127.0.0.1", "MASTER_PORT=" + freePort(t), fmt.Sprint("WORLD_SIZE=", count)}
	var tasks []*task
	for rank := range count {
		own := []string{fmt.Sprint("RANK=", rank), fmt.Sprint("LOCAL_RANK=", rank)}
		tasks = append(tasks, startTask(t, slices.Concat(world, own, variablesOf(rank)), args))
	}
	return tasks
}

// expectAll waits for every rank, and returns the result of the first.
func expectAll(t *testing.T, tasks []*task, status int) result {
	t.Helper()
	first := tasks[0].expect(t, status)
	for _, other := range tasks[1:] {
		other.expect(t, status)
	}
	return first
}

func expectPassedOverNCCL(t *testing.T, got result, ranks int) {
	t.Helper()
	check.Equal(t, got.Passed, true)
	check.Equal(t, got.Ranks, ranks)
	check.Equal(t, got.Device, "gpu")
	check.Equal(t, got.Collectives, "NCCL")
	check.Equal(t, got.NCCL.Network, "Socket")
	check.Equal(t, strings.HasPrefix(got.NCCL.Version, "2."), true)
	check.Equal(t, len(got.GPUs), ranks)
	for _, gpu := range got.GPUs {
		check.Equal(t, slices.Contains(capabilities(t), gpu.Capability), true)
	}
}

func TestSelfTestWithNoLauncher(t *testing.T) {
	visibleGPUs(t)
	got := startTask(t, nil, slices.Concat(selfTest, []string{"--ranks", "1", "--json"})).expect(t, 0)
	expectPassedOverNCCL(t, got, 1)
}

func TestSelfTestOnEveryGPUUnderTorchrun(t *testing.T) {
	count := len(visibleGPUs(t))
	torchrun := []string{
		"-m", "torch.distributed.run", fmt.Sprint("--nproc_per_node=", count),
		"--master_addr=127.0.0.1", "--master_port=" + freePort(t),
	}
	got := startTask(t, nil, slices.Concat(torchrun, selfTest, flags)).expect(t, 0)
	expectPassedOverNCCL(t, got, count)
	check.Equal(t, got.Transport, "shm")
}

func TestSelfTestWithOneGPUBoundToEachTask(t *testing.T) {
	gpus := visibleGPUs(t)
	tasks := startRanks(t, len(gpus), selfTest, func(rank int) []string {
		return []string{"CUDA_VISIBLE_DEVICES=" + gpus[rank]}
	})
	expectPassedOverNCCL(t, expectAll(t, tasks, 0), len(gpus))
}

// Only the launcher's own variable gives the local rank here, and it is not in the order of the ranks.
func TestSelfTestFollowsTheLaunchersLocalRank(t *testing.T) {
	count := len(visibleGPUs(t))
	withoutLocalRank := "import os, sys, stackbuild_selftest; del os.environ['LOCAL_RANK']; " +
		"sys.exit(stackbuild_selftest.main())"
	tasks := startRanks(t, count, []string{"-c", withoutLocalRank}, func(rank int) []string {
		return []string{fmt.Sprint("OMPI_COMM_WORLD_LOCAL_RANK=", count-1-rank)}
	})
	expectPassedOverNCCL(t, expectAll(t, tasks, 0), count)
}

func TestSelfTestRefusesMoreRanksThanGPUs(t *testing.T) {
	gpu := visibleGPUs(t)[0]
	tasks := startRanks(t, 2, selfTest, func(int) []string { return []string{"CUDA_VISIBLE_DEVICES=" + gpu} })
	for _, rank := range tasks {
		check.Contains(t, rank.expect(t, 1).Error, "ranks share a GPU")
	}
}

// This needs only one GPU, because NCCL takes the two ranks to be on different hosts.
func TestSelfTestNoticesNCCLOnSockets(t *testing.T) {
	visibleGPUs(t)
	tasks := startRanks(t, 2, []string{"-c", shareGPUs, "--expect-transport", "ib"}, func(rank int) []string {
		return []string{fmt.Sprint("NCCL_HOSTID=host", rank)}
	})
	got := expectAll(t, tasks, 1)
	check.Contains(t, got.Error, "went over tcp, and ib was expected")
	check.Equal(t, got.Collectives, "NCCL")
	check.Equal(t, got.NCCL.Network, "Socket")
}

func TestSelfTestShowsWhyNCCLDoesNotStart(t *testing.T) {
	visibleGPUs(t)
	rank := startRanks(t, 1, selfTest, func(int) []string { return []string{"NCCL_NET=Absent"} })[0]
	check.Contains(t, rank.expect(t, 1).Error, "NCCL")
	check.Contains(t, rank.stderr.String(), "NCCL WARN")
}
