//go:build heavy

package test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stackbuild/internal/abi"
)

func TestHeavyPlainPyTorchAlwaysFinishes(t *testing.T) {
	const rounds = 50
	m := newMachine(t).warm()
	m.buildPlainPyTorch(t, "2.7.1", "")

	runRounds := func(t *testing.T) {
		for round := 1; round <= rounds; round++ {
			run := m.start(t, slices.Concat(torchrunOnLoopback(), []string{"stackbuild-selftest", "--device", "cpu"})...)
			select {
			case <-run.exited:
				run.expect(0, "passed: collectives, training; 2 ranks on cpu, over Gloo")
			case <-time.After(3 * time.Minute):
				// torchrun ends its ranks, which are in sessions of their own.
				check(t, run.Process.Signal(syscall.SIGTERM))
				<-run.exited
				t.Fatalf("round %d of %d hung:\n%s", round, rounds, &run.stderr)
			}
		}
	}
	t.Run("idle", runRounds)
	t.Run("beside two busy processes", func(t *testing.T) {
		for range 2 {
			busy := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
			busy.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			check(t, busy.Start())
			t.Cleanup(func() { _ = busy.Wait() })
		}
		runRounds(t)
	})
}

// TestHeavyCUDATensorFlow takes a release whose RUNPATH lacks cuSOLVER, with the default MPI and a Horovod that has no CUDA.
func TestHeavyCUDATensorFlow(t *testing.T) {
	const image = "oci:images:tf"
	m := newMachine(t).warm()
	m.write(t, "tf.hcl", `stack "tf" {
		framework = "tensorflow==2.21.0"
		python    = "3.12"
		nccl      = "none"
		test "keras" { script = "tests/keras3_fit.py" }
	}`)
	m.build(t, "tf.hcl")
	manifest := m.manifest(t, "tf")
	expectPassed(t, manifest, abi.Test{Name: "keras", Launcher: "mpirun", Ranks: 2})

	t.Run("CUDA's libraries are found by soname", func(t *testing.T) {
		sonames := []string{"libcudart.so.12", "libcublas.so.12", "libcufft.so.11", "libcusolver.so.11", "libcusparse.so.12", "libcudnn.so.9"}
		const load = "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"
		m.start(t, slices.Concat([]string{"run", image, "--", "python", "-c", load}, sonames)...).expect(0)
		// Runtimes that add the GPU driver make the cache again.
		m.start(t, "run", image, "--", "sh", "-ec", "ldconfig -X -C /tmp/cache; ldconfig -p -C /tmp/cache").expect(0, sonames...)
	})

	t.Run("a GPU that TensorFlow cannot use", func(t *testing.T) {
		m.write(t, "unusable_gpu.py", string(must(os.ReadFile("testdata/unusable_gpu.py"))))
		run := func(args ...string) *invocation {
			return m.start(t, slices.Concat([]string{"run", "-e", "CUDA_VISIBLE_DEVICES=", image, "--", "python", "unusable_gpu.py"}, args)...)
		}
		run().expect(1, "TensorFlow finds 0 GPUs", `"passed": false`)
		run("--listed").expect(1, "was asked to compute on GPU:0, and used", `"passed": false`)
	})

	t.Run("horovodrun writes each rank's output", func(t *testing.T) {
		expectEqual(t, strings.HasPrefix(manifest.MPI.Version, "4."), false)
		const rank = `echo "out $OMPI_COMM_WORLD_RANK"; echo "err $OMPI_COMM_WORLD_RANK" >&2`
		m.start(t, "run", image, "--", "horovodrun", "-np", "2", "--output-filename", "my logs", "sh", "-c", rank).
			expect(0, "out 0", "out 1", "err 0", "err 1")
		for _, number := range []string{"0", "1"} {
			expectEqual(t, m.read("my logs/1/rank."+number+"/stdout"), "out "+number+"\n")
			expectEqual(t, m.read("my logs/1/rank."+number+"/stderr"), "err "+number+"\n")
		}
		m.start(t, "run", image, "--", "horovodrun", "-np", "1", "--output-filename", "failed", "sh", "-c", "echo last words; exit 7").expect(7)
		expectEqual(t, m.read("failed/1/rank.0/stdout"), "last words\n")
	})
}
