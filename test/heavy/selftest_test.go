//go:build heavy

package heavy

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/launch"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: about 25 minutes. 100 runs of the plain PyTorch self-test, CUDA TensorFlow, and programs from conda-forge.

// The tests under the tag gpu run the same code over the real NCCL.
func TestPinReadsTheResultOfPlainPyTorchOnMadeUpGPUs(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	m.BuildPlainPyTorch(t, "2.7.1")
	script := m.CopyTestdata(t, "made_up_gpus.py")
	onGPUs := func(gpus string, flags ...string) *harness.Process {
		return m.Torchrun(t, append([]string{"python", script, gpus, "--json", "--site", "topaz"}, flags...)...)
	}
	site := m.WriteSite(t, "topaz", `gpus = [70]`, `driver = "560.35.03"`)
	pin := func(run *harness.Process) *harness.Process {
		result := m.Write(t, "result.txt", run.Stdout()+run.Stderr()+launch.Finished+"\n")
		return m.Start(t, "pin", "oci:images:plain-torch", "--site", site, "--pins", "pins.json",
			"--require-result", result)
	}

	pin(onGPUs("ab", "--device", "cpu").Expect(0, "over Gloo")).Expect(errkind.ExitRejected, "did not run on GPUs")
	pin(onGPUs("a").Expect(1)).Expect(errkind.ExitRejected, "ranks share a GPU")
	pin(onGPUs("ab", "--expect-transport", "efa").Expect(1)).Expect(errkind.ExitRejected, "went over tcp")

	passed := onGPUs("ab").Expect(0, "2 ranks on gpu, over NCCL")
	var result struct{ NCCL map[string]string }
	passed.Decode(&result)
	check.Equal(t, result.NCCL["network"], "AWS Libfabric")
	check.Equal(t, result.NCCL["provider"], "tcp")
	pin(passed).Expect(0, "is of one host")
	check.Contains(t, m.Read("pins.json"), `"collectives": "NCCL"`)
}

func TestPlainPyTorchAlwaysFinishes(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	m.BuildPlainPyTorch(t, "2.7.1")

	t.Run("idle", func(t *testing.T) {
		repeatSelfTest(t, m)
	})
	t.Run("beside two busy processes", func(t *testing.T) {
		for range 2 {
			busy := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
			busy.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			startDaemon(t, busy)
		}
		repeatSelfTest(t, m)
	})
}

func repeatSelfTest(t *testing.T, m harness.Machine) {
	const rounds = 50
	for round := 1; round <= rounds; round++ {
		run := m.Torchrun(t, "stackbuild-selftest", "--device", "cpu")
		if !run.ExitsWithin(3 * time.Minute) {
			// On SIGTERM torchrun ends its ranks, which are in sessions of their own.
			check.NoError(t, run.Signal(syscall.SIGTERM))
			run.Wait()
			t.Fatalf("round %d of %d hung:\n%s", round, rounds, run.Stderr())
		}
		run.Expect(0, harness.PlainPyTorchPassed)
	}
}

// This takes a release whose RUNPATH lacks cuSOLVER, with the default MPI and a Horovod that has no CUDA.
func TestCUDATensorFlowWorksWithoutAGPU(t *testing.T) {
	const target = "oci:images:tf"
	m := harness.NewMachine(t).WithKeptState()
	m.Build(t, m.WriteStack(t, "tf", `
		framework = "tensorflow==2.21.0"
		python    = "3.12"
		nccl      = "none"
		test "keras" { script = "tests/keras3_fit.py" }`))
	manifest := m.Manifest(t, "tf")
	harness.ExpectPassed(t, manifest, "keras", "mpirun", 2)

	t.Run("CUDA's libraries are found by soname", func(t *testing.T) {
		sonames := []string{
			"libcudart.so.12", "libcublas.so.12", "libcufft.so.11",
			"libcusolver.so.11", "libcusparse.so.12", "libcudnn.so.9",
		}
		load := []string{"python", "-c", "import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]"}
		m.Run(t, target, append(load, sonames...)...).Expect(0)
		// Runtimes that add the GPU driver make the loader's cache again.
		m.RunScript(t, target, "ldconfig -X -C /tmp/cache; ldconfig -p -C /tmp/cache").Expect(0, sonames...)
	})

	t.Run("a GPU that TensorFlow cannot use", func(t *testing.T) {
		script := m.CopyTestdata(t, "unusable_gpu.py")
		args := []string{"run", "--contain", "-e", "CUDA_VISIBLE_DEVICES=", target, "--", "python", script}
		m.Start(t, args...).Expect(1, "TensorFlow finds 0 GPUs", `"passed": false`)
		m.Start(t, append(args, "--listed")...).Expect(1, "was asked to compute on GPU:0, and used", `"passed": false`)
	})

	t.Run("horovodrun writes each rank's output", func(t *testing.T) {
		if strings.HasPrefix(manifest.MPI.Version, "4.") {
			t.Errorf("this test is for Open MPI 5 or later, and the default is %s", manifest.MPI.Version)
		}
		const printRank = `echo "out $OMPI_COMM_WORLD_RANK"; echo "err $OMPI_COMM_WORLD_RANK" >&2`
		m.Run(t, target, "horovodrun", "-np", "2", "--output-filename", "my logs", "sh", "-c", printRank).
			Expect(0, "out 0", "out 1", "err 0", "err 1")
		for _, rank := range []string{"0", "1"} {
			check.Equal(t, m.Read("my logs/1/rank."+rank+"/stdout"), "out "+rank+"\n")
			check.Equal(t, m.Read("my logs/1/rank."+rank+"/stderr"), "err "+rank+"\n")
		}

		const fail = "echo last words; exit 7"
		m.Run(t, target, "horovodrun", "-np", "1", "--output-filename", "failed", "sh", "-c", fail).Expect(7)
		check.Equal(t, m.Read("failed/1/rank.0/stdout"), "last words\n")
	})
}

// MXNet requires the wheel graphviz, which is another project than conda-forge's package of that name.
func TestCondaProgramsWorkInTheImage(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	file := m.WritePlainStack(t, `conda = ["graphviz", "openjdk=8", "gxx_linux-64=12"]`, `packages = ["six"]`)
	built := m.Build(t, "--strict", file)

	m.RunScript(t, harness.PlainImage, `
		echo 'digraph { a -> b }' | dot -Tpng >graph.png
		"$JAVA_HOME/bin/java" -version
		echo 'int main() { return 0; }' | "$CXX" -x c++ - -o empty
		./empty`).Expect(0, "openjdk version")
	check.Equal(t, m.Read("graph.png")[1:4], "PNG")
	m.Start(t, "verify", file, harness.PlainImage).Expect(0, built.Digest)
}

// tf-keras requires the package tensorflow.
func TestPipAcceptsAFrameworksVariantForItsPlainName(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	m.Build(t, m.WriteStack(t, "alias", `
		framework = "tensorflow-cpu==2.16.2"
		horovod   = "none"
		mpi       = "none"
		packages  = ["tf-keras"]`))
	m.Run(t, "oci:images:alias", "pip", "check").Expect(0, "No broken requirements")
	check.Equal(t, m.Manifest(t, "alias").Framework.Package, "tensorflow-cpu")
}
