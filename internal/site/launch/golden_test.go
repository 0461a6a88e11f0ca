package launch

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/site/hostmpi"
	"stackbuild/internal/site/runtimes"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// TestGolden compares everything that the package writes for a runtime with testdata/RUNTIME.golden.
func TestGolden(t *testing.T) {
	for _, runtime := range abi.Runtimes {
		t.Run(runtime, func(t *testing.T) {
			expectGolden(t, runtime, renderGolden(runtime))
		})
	}
}

// TestGoldenOfPBS has the commands of an environment, which leave out all that the other files show.
func TestGoldenOfPBS(t *testing.T) {
	var out strings.Builder
	for _, mpi := range []string{abi.CrayMPICH, abi.MPICH, abi.OpenMPI, ""} {
		site := abi.Site{MPI: mpi, GPUsPerNode: 4, Fabric: abi.InfiniBand, Partition: "gpu", Qsub: []string{"-A ml"}}
		renderJob(&out, "PyTorch alone, under the launcher of "+cmp.Or(mpi, "any MPI"), plainTorchOn(site))
	}

	job := torchOn(abi.Site{Scheduler: abi.PBS, Launcher: abi.Mpirun, MPI: abi.MPICH})
	job.Prefix = "/env"
	renderJob(&out, "Horovod with MPI", job)
	job.Manifest.MPI = nil
	renderJob(&out, "Horovod with Gloo", job)
	expectGolden(t, "pbs", out.String())
}

func expectGolden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name + ".golden"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; run this test with -update to write it", err)
	}
	if got != string(want) {
		t.Errorf("%s is out of date; run this test with -update, and review the difference", path)
	}
}

func TestTheDefaultRuntimeIsApptainer(t *testing.T) {
	if renderGolden("") != renderGolden(abi.Apptainer) {
		t.Error("a site that names no runtime does not get Apptainer's commands")
	}
}

func renderGolden(runtime string) string {
	var out strings.Builder
	renderImageNames(&out, runtime)
	renderMPIModes(&out, runtime)
	renderImageKinds(&out, runtime)
	return out.String()
}

func renderImageNames(out io.Writer, runtime string) {
	fmt.Fprintln(out, "=== image names")
	for _, reference := range []oci.Reference{
		{Form: oci.SIF, Location: "/images/a.sif"},
		{Form: oci.Squashfs, Location: "/images/a.sqsh"},
		{Form: oci.Layout, Location: "/images", Tag: "a"},
		{Form: oci.OCIArchive, Location: "/images/a.tar"},
		{Form: oci.DockerArchive, Location: "/images/a.tar"},
		{Form: oci.AnyArchive, Location: "/images/a.tar"},
		{Form: oci.Registry, Location: "example.org/a:1"},
		{Form: oci.Containerd, Location: "example.org/a:1"},
	} {
		name, advice := runtimes.Of(abi.Site{Runtime: runtime}).ImageName(reference)
		fmt.Fprintf(out, "%s => %s\n", reference, name)
		if advice != "" {
			fmt.Fprintf(out, "  # %s\n", advice)
		}
	}
}

// renderMPIModes writes a GPU image's commands under every launcher and MPI mode.
func renderMPIModes(out io.Writer, runtime string) {
	replacement := &hostmpi.Replacement{
		Binds: []runtimes.Bind{
			{Source: "/sw/mpi/lib/libmpi.so.12", Target: "/opt/host-mpi/libmpi.so.12", ReadOnly: true},
			{Source: "/elsewhere", Target: "/scratch", ReadOnly: true},
		},
		LibraryPath: "/opt/host-mpi",
		PMI:         []string{"pmix"},
	}
	modes := []struct {
		title   string
		mode    string
		hostMPI *hostmpi.Replacement
	}{
		{title: "hybrid", mode: abi.Hybrid},
		{title: "bind, with the host's library", mode: abi.Bind, hostMPI: replacement},
		{title: "bind, without the host's library", mode: abi.Bind},
		{title: "wi4mpi", mode: abi.Wi4MPI},
	}

	for _, launcher := range []string{"srun", "mpirun"} {
		for _, mode := range modes {
			job := torchOn(abi.Site{
				Runtime:     runtime,
				Launcher:    launcher,
				PMI:         []string{"pmi2", "pmix"},
				MPI:         abi.MPICH,
				MPIMode:     mode.mode,
				GPUsPerNode: 4,
				Fabric:      abi.EFA,
				Partition:   "h100",
				Sbatch:      []string{"-A ml", "--output=log"},
				Binds:       []string{"/scratch", "/data:/in:ro", `/a"b:/c`},
			})
			job.HostMPI = mode.hostMPI
			renderJob(out, launcher+", "+mode.title, job)
		}
	}
}

// renderImageKinds writes the commands of CPU images that differ in how their ranks start.
func renderImageKinds(out io.Writer, runtime string) {
	horovod := []abi.Extension{{Name: "horovod"}}
	selfTest := []abi.Test{{}}
	openMPI := &abi.MPI{Family: abi.OpenMPI, PMI: []string{"pmi2", "pmix"}}
	mxnet := abi.Framework{Name: frameworks.MXNet, Version: "1.9.1"}
	torch := abi.Framework{Name: frameworks.PyTorch, Version: "2.7.1"}
	kinds := []struct {
		title    string
		launcher string
		manifest abi.Manifest
	}{
		{title: "Open MPI", manifest: abi.Manifest{Framework: mxnet, Extensions: horovod, MPI: openMPI}},
		{title: "MPI without Horovod", manifest: abi.Manifest{MPI: openMPI}},
		{title: "Gloo", manifest: abi.Manifest{Framework: mxnet, Extensions: horovod, Tests: selfTest}},
		{title: "PyTorch alone", manifest: abi.Manifest{Framework: torch}},
		{title: "PyTorch alone", launcher: "mpirun", manifest: abi.Manifest{Framework: torch, Tests: selfTest}},
		{title: "no framework"},
	}

	for _, kind := range kinds {
		site := abi.Site{Name: "topaz", Runtime: runtime, Launcher: kind.launcher}
		title := cmp.Or(kind.launcher, "no launcher given") + ", " + kind.title
		renderJob(out, title, Job{Site: site, Image: "/images/a.sif", Manifest: kind.manifest})
	}
}

func renderJob(out io.Writer, title string, job Job) {
	fmt.Fprintf(out, "\n=== %s\n", title)
	fmt.Fprintf(out, "--- launch line\n%s\n", Line(job.LaunchCommand(2, nil)))
	fmt.Fprintf(out, "--- command of a module\n%s\n", Line(append(job.ContainerCommand(), "python")))
	fmt.Fprintf(out, "--- launcher of a module\n%s\n", job.ModuleLine())
	fmt.Fprintf(out, "--- job script\n%s", job.Script(2, nil))
	fmt.Fprintf(out, "--- job script with a command, on one node\n%s", job.Script(1, []string{"train"}))
}
