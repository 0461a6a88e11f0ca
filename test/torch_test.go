package test

import (
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	"stackbuild/internal/abi"
)

const plainTorchImage = "oci:images:plain-torch"

// buildPlainPyTorch builds PyTorch with neither Horovod nor MPI, so that the self-test runs over Gloo under torchrun.
func (m machine) buildPlainPyTorch(t *testing.T, release, lines string) {
	t.Helper()
	m.write(t, "plain-torch.hcl", `stack "plain-torch" {
		framework = "torch==`+release+`"
		python    = "3.11"
		horovod   = "none"
		mpi       = "none"
		`+lines+`
	}`)
	m.build(t, "plain-torch.hcl")
}

// TestPlainPyTorch takes PyTorch 2.0, which is smaller than later releases. Its
// destroy_process_group can deadlock with the worker thread of Gloo, as can theirs up to 2.7.
func TestPlainPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("a real build")
	}
	m := newMachine(t).warm()
	m.write(t, "suite.py", `import os, unittest
class World(unittest.TestCase):
    @unittest.skipIf(os.environ["RANK"] == "0", "another rank runs it")
    def test_size(self):
        self.assertEqual(os.environ["WORLD_SIZE"], "2")
`)
	m.buildPlainPyTorch(t, "2.0.1", `jit = false
		test "suite" { script = "suite.py" }`)

	passed := m.manifest(t, "plain-torch").Tests
	for _, name := range []string{"collectives", "training", "distributed", "suite"} {
		if !slices.Contains(passed, abi.Test{Name: name, Launcher: "torchrun", Ranks: 2, Device: "cpu"}) {
			t.Errorf("%s is not among %v", name, passed)
		}
	}

	// A build meets the deadlock only by chance. This script makes it certain.
	m.write(t, "slow_gloo.py", string(must(os.ReadFile("testdata/slow_gloo.py"))))
	m.start(t, slices.Concat(torchrunOnLoopback(), []string{"python", "slow_gloo.py", "--device", "cpu"})...).
		expect(0, "passed: collectives, training; 2 ranks on cpu, over Gloo")
}

// torchrunOnLoopback returns the arguments that start a command on two ranks of the plain PyTorch image.
func torchrunOnLoopback() []string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return []string{
		"run", "-e", "GLOO_SOCKET_IFNAME=lo", plainTorchImage, "--",
		"torchrun", "--nproc_per_node=2", "--master_addr=127.0.0.1",
		fmt.Sprint("--master_port=", listener.Addr().(*net.TCPAddr).Port), "--no_python",
	}
}
