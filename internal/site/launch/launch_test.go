package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/site/hostmpi"
)

// torchOn returns a job for a GPU image with PyTorch, Horovod and MPICH.
func torchOn(site abi.Site) Job {
	site.Name = "topaz"
	return Job{
		Site:  site,
		Image: "/images/a b.sif",
		Manifest: abi.Manifest{
			Framework:  abi.Framework{Name: frameworks.PyTorch, Version: "2.7.1"},
			Extensions: []abi.Extension{{Name: "horovod"}},
			CUDA:       &abi.CUDA{},
			NCCL:       &abi.NCCL{},
			Tests:      []abi.Test{{Name: abi.DistributedTrainingTest}},
			MPI:        &abi.MPI{Family: abi.MPICH, PMI: []string{"pmi2"}, Fabrics: []string{abi.EFA}},
		},
	}
}

func TestEachSiteGetsItsOwnLine(t *testing.T) {
	bothPlugins := []string{"pmi2", "pmix"}
	tests := []struct {
		site abi.Site
		// want has fragments of the line, in order, with " … " between them.
		want string
	}{
		{
			site: abi.Site{PMI: bothPlugins, Binds: []string{"/scratch"}},
			want: "srun --mpi=pmi2 --ntasks=4 sh -c 'unset PYTHONPATH … " +
				"apptainer exec … --nv --bind /scratch '/images/a b.sif' … job",
		},
		{
			site: abi.Site{MPI: "mpich", Runtime: abi.Singularity},
			want: "mpirun -np 4 sh … singularity exec",
		},
		{
			site: abi.Site{Partition: "h100", Sbatch: []string{"-A ml", `--comment="a b"`}},
			want: "--partition=h100 -A ml '--comment=a b' sh",
		},
		{
			site: abi.Site{GPUsPerNode: 2, Sbatch: []string{"--array=1-3", "-n 8"}},
			want: "--ntasks=4 --ntasks-per-node=2 --gpus-per-node=2 ",
		},
		{
			site: abi.Site{Partition: "h100", Sbatch: []string{"-p other"}},
			want: "--ntasks=4 -p other sh",
		},
		{
			site: abi.Site{Fabric: abi.EFA},
			want: "MPIR_CVAR_CH4_NETMOD=ofi job",
		},
		{
			site: abi.Site{Launcher: "srun", MPI: "craympich", MPIMode: abi.Bind, Runtime: abi.Sarus},
			want: "--mpi=cray_shasta … sarus run … --mpi … '/images/a b.sif' sh",
		},
		{
			site: abi.Site{PMI: bothPlugins, MPI: "openmpi", MPIMode: abi.Wi4MPI},
			want: "--mpi=pmix … PMIX_MCA_gds=hash",
		},
		{
			site: abi.Site{Runtime: abi.Enroot, Binds: []string{"/a:/b:ro"}},
			want: "/a:/b:ro … --container-mounts= … sh srun … '--container-image=/images/a b.sif' sh",
		},
		{
			site: abi.Site{Runtime: abi.PodmanHPC},
			want: "podman-hpc run … --userns=keep-id … --gpu",
		},
		{
			site: abi.Site{Binds: []string{"/a,b"}},
			want: `--mount 'type=bind,"source=/a,b","destination=/a,b"'`,
		},
	}

	for _, test := range tests {
		job := torchOn(test.site)
		job.Manifest.Framework = abi.Framework{Name: frameworks.MXNet}
		line := Line(job.LaunchCommand(4, []string{"job"}))
		rest := line
		for fragment := range strings.SplitSeq(test.want, " … ") {
			_, after, found := strings.Cut(rest, fragment)
			if !found {
				t.Errorf("%s\nlacks %s", line, fragment)
				break
			}
			rest = after
		}
	}
}

func TestAScriptQuotesSpecialCharacters(t *testing.T) {
	const oddPath = `/it's "$(a)" b`
	// This stands in for Slurm. Its srun prints one argument on each line.
	const fakeSlurm = `srun() { printf '%s\n' "$@"; }
`
	job := torchOn(abi.Site{
		GPUs:        []int{90},
		GPUsPerNode: 4,
		Fabric:      abi.InfiniBand,
		Sbatch:      []string{`--comment=a "b" #c`},
	})
	job.Image = oddPath
	job.HostMPI = &hostmpi.Replacement{LibraryPath: "/host"}
	script := job.Script(2, nil)

	output, err := exec.Command("bash", "-c", fakeSlurm+script).Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, script)
	}

	args := strings.Split(string(output), "\n")
	for _, want := range []string{oddPath, "LD_LIBRARY_PATH=/host", "gpu", "ib", "distributed"} {
		if !slices.Contains(args, want) {
			t.Errorf("srun was not given %s:\n%s", want, script)
		}
	}
	if !strings.Contains(script, "#SBATCH --gpus-per-node=4\n"+`#SBATCH "--comment=a \"b\" #c"`) {
		t.Errorf("the directives are wrong:\n%s", script)
	}
}

func TestOnlyAJobThatSucceedsPrintsItsFinalLine(t *testing.T) {
	job := torchOn(abi.Site{PMI: []string{"pmi2"}})
	script := job.Script(2, nil)
	line := Line(job.LaunchCommand(2, []string{"stackbuild-selftest", "--json"}))
	tests := []struct {
		name   string
		script string
		// srun is the body of a script that takes srun's place.
		srun     string
		finishes bool
	}{
		{name: "script", script: script, srun: "exit 0", finishes: true},
		{name: "script whose first step fails", script: script, srun: `[ "$1" = --mpi=none ]`},
		{name: "script whose last step fails", script: script, srun: `[ "$1" != --mpi=none ]`},
		{name: "script that is cancelled", script: script, srun: `kill -TERM "$PPID"`},
		{name: "script with a command", script: job.Script(2, []string{"job"}), srun: "exit 0", finishes: true},
		{name: "redirected line", script: line + " >result.txt; cat result.txt", srun: "exit 0", finishes: true},
		{name: "line that fails", script: line, srun: "exit 139"},
	}

	for _, test := range tests {
		dir := t.TempDir()
		writeScript(t, filepath.Join(dir, "srun"), "echo result\n"+test.srun)

		command := exec.Command("bash", "-c", test.script)
		command.Dir = dir
		command.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		output, err := command.Output()

		started := strings.HasPrefix(string(output), "result\n")
		finished := strings.HasSuffix(string(output), "\n"+Finished+"\n")
		succeeded := err == nil
		if !started || finished != test.finishes || succeeded != test.finishes {
			t.Errorf("the %s ended with %v, and printed:\n%s", test.name, err, output)
		}
	}
}

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestAScriptAsksOnlyForTheNodesThatItUses(t *testing.T) {
	gloo := torchOn(abi.Site{})
	gloo.Manifest.MPI = nil
	plain := gloo
	plain.Manifest.Extensions = nil
	command := []string{"train"}
	tests := []struct{ name, script, nodes string }{
		{"MPI", torchOn(abi.Site{}).Script(3, command), "3"},
		{"PyTorch alone", plain.Script(3, command), "3"},
		{"Gloo's tests, which include torch.distributed", gloo.Script(3, nil), "3"},
		{"Gloo", gloo.Script(3, command), "1"},
		{"no launcher", Job{Prefix: "/env"}.Script(3, command), "1"},
	}
	for _, test := range tests {
		if !strings.Contains(test.script, "#SBATCH --nodes="+test.nodes+"\n") {
			t.Errorf("%s: want %s nodes:\n%s", test.name, test.nodes, test.script)
		}
	}
}
