package launch

import (
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/site/hostmpi"
	"stackbuild/test/check"
)

// directivesOf returns a script's directives on one line, without their marker.
func directivesOf(script, marker string) string {
	var directives []string
	for line := range strings.SplitSeq(script, "\n") {
		if directive, found := strings.CutPrefix(line, marker+" "); found {
			directives = append(directives, directive)
		}
	}
	return strings.Join(directives, " ")
}

// srunOptionsOf returns the options of the srun in a command for an environment, apart from those of every such line.
func srunOptionsOf(command string) string {
	_, rest, _ := strings.Cut(command, "srun --mpi=none --kill-on-bad-exit ")
	var options []string
	for word := range strings.FieldsSeq(rest) {
		if word == "sh" || word == "env" {
			break
		}
		options = append(options, word)
	}
	return strings.Join(options, " ")
}

func TestALineAsksForAGPUForEachRank(t *testing.T) {
	tests := []struct{ sbatch, want string }{
		{"--account=ml", "--ntasks-per-node=4 --gpus-per-node=4 --account=ml"},
		{"--gres=gpu:4", "--ntasks-per-node=4 --gres=gpu:4"},
		{"--gres=lscratch:10,gpu:a100:2", "--ntasks-per-node=2 --gres=lscratch:10,gpu:a100:2"},
		{"--gres=gpu:a100", "--ntasks-per-node=1 --gres=gpu:a100"},
		{"--gres gpu", "--ntasks-per-node=1 --gres gpu"},
		{"--gpus-per-node=2", "--ntasks-per-node=2 --gpus-per-node=2"},
		{"--gres=lscratch:10", "--ntasks-per-node=4 --gpus-per-node=4 --gres=lscratch:10"},
		{"--gres=gpumem:10G", "--ntasks-per-node=4 --gpus-per-node=4 --gres=gpumem:10G"},
		{"--gres-flags=enforce-binding", "--ntasks-per-node=4 --gpus-per-node=4 --gres-flags=enforce-binding"},
		{"--gpus=a100:2", "--ntasks-per-node=4 --gpus-per-node=a100:4"},
		{"--gpus-per-socket=1", "--ntasks-per-node=4 --gpus-per-node=4"},
		{"--ntasks-per-gpu=1", "--ntasks-per-node=4 --gpus-per-node=4"},
		{"--export=A=1,B", "--ntasks-per-node=4 --gpus-per-node=4 --export=ALL,A=1,B"},
		{"-G2", "--ntasks-per-node=4 --gpus-per-node=4"},
		{"--gpus-per-task=2", "--ntasks-per-node=2 --gpus-per-node=4"},
		{"--tres-per-task=cpu=8,gres/gpu:a100=1", "--ntasks-per-node=4 --gpus-per-node=a100:4 --tres-per-task=cpu=8"},
	}
	for _, test := range tests {
		job := plainTorchOn(abi.Site{GPUsPerNode: 4, Sbatch: []string{test.sbatch}})
		if got := srunOptionsOf(Line(job.LaunchCommand(8, nil))); got != "--ntasks=8 "+test.want {
			t.Errorf("%s: got %s", test.sbatch, got)
		}
	}
}

func TestAScriptAsksForNoMoreGPUsThanANodeHas(t *testing.T) {
	gloo := torchOn(abi.Site{GPUsPerNode: 1})
	gloo.Manifest.MPI = nil
	for _, job := range []Job{torchOn(gloo.Site), plainTorchOn(gloo.Site), gloo} {
		got := directivesOf(job.Script(1, []string{"train"}), "#SBATCH")
		if !strings.HasSuffix(got, "--nodes=1 --ntasks-per-node=1 --gpus-per-node=1") {
			t.Errorf("got %s", got)
		}
	}
}

func TestEachOptionReachesTheCommandThatTakesIt(t *testing.T) {
	job := plainTorchOn(abi.Site{Sbatch: []string{
		"--network=disable_rdzv_get", "-c 8", "--cpu-bind=cores", "--export=NONE", "--requeue", "--output log",
	}})
	script := job.Script(2, nil)

	for _, test := range []struct{ got, want string }{
		{
			srunOptionsOf(Line(job.LaunchCommand(2, nil))),
			"--ntasks=2 --network=disable_rdzv_get -c 8 --cpu-bind=cores --export=ALL",
		},
		{srunOptionsOf(script), "--export=ALL --network=disable_rdzv_get -c 8 --cpu-bind=cores"},
		{srunOptionsOf(job.ModuleLine()), "--network=disable_rdzv_get -c 8 --cpu-bind=cores stackbuild-rank python"},
		{directivesOf(script, "#SBATCH"), "=15 --network=disable_rdzv_get -c 8 --export=NONE --requeue --output log"},
	} {
		if !strings.HasSuffix(test.got, test.want) {
			t.Errorf("got %s\nwant %s", test.got, test.want)
		}
	}
}

func TestAPBSScriptMergesTheSitesRequest(t *testing.T) {
	const (
		own        = "-N stackbuild-check -j oe -V -l walltime=00:15:00 "
		threeNodes = "-l select=3:ncpus=4:mpiprocs=4:ngpus=4 -l place=scatter"
	)
	tests := []struct {
		qsub []string
		want string
	}{
		{nil, own + threeNodes},
		{
			[]string{"-l select=1:system=polaris,filesystems=home:eagle", "--disable_rdzv_get"},
			own + "-l select=3:system=polaris:mpiprocs=4:ngpus=4 -l place=scatter -l filesystems=home:eagle",
		},
		{
			[]string{"-lselect=8:ncpus=64:mpiprocs=64:ngpus=2", "-l place=scatter:excl"},
			own + "-l select=3:ncpus=64:ngpus=2:mpiprocs=2 -l place=scatter:excl",
		},
		{[]string{"-v PATH"}, "-N stackbuild-check -j oe -l walltime=00:15:00 " + threeNodes + " -v PATH"},
		{[]string{"-l mem=64gb"}, own + "-l select=3:ncpus=4:mpiprocs=4:ngpus=4:mem=64gb -l place=scatter"},
		{[]string{"-l ncpus=96,ngpus=8,mem=64gb"}, own + "-l ncpus=96,ngpus=8,mem=64gb"},
		{[]string{"-l select=1:ngpus=4+1:ngpus=4:mem=1gb"}, own + "-l select=1:ngpus=4+1:ngpus=4:mem=1gb"},
		{
			[]string{"-l walltime=1:00:00", `-N "it's mine"`, "-V", "-j eo"},
			threeNodes + ` -l walltime=1:00:00 -N it\'s\ mine -V -j eo`,
		},
	}
	for _, test := range tests {
		job := plainTorchOn(abi.Site{Scheduler: abi.PBS, GPUsPerNode: 4, Qsub: test.qsub})
		if got := directivesOf(job.Script(3, nil), "#PBS"); got != test.want {
			t.Errorf("%q:\n got %s\nwant %s", test.qsub, got, test.want)
		}
	}
}

func TestAPartitionIsAQueueUnderPBS(t *testing.T) {
	for option, want := range map[string]string{"-A ml": "gpu", "-q debug@server": "debug"} {
		job := Job{Site: abi.Site{Partition: "gpu", Qsub: []string{option}}}
		if !slices.Equal(job.Partitions(), []string{want}) || job.PartitionVariable() != "PBS_QUEUE" {
			t.Errorf("%s: got %v in %s", option, job.Partitions(), job.PartitionVariable())
		}
	}
}

func TestTheHostsOwnLauncherIsNamedByItsPath(t *testing.T) {
	for _, launcher := range []string{abi.Mpirun, abi.Mpiexec} {
		job := torchOn(abi.Site{Launcher: launcher, MPI: abi.OpenMPI, MPIMode: abi.Wi4MPI})
		job.HostMPI = &hostmpi.Replacement{Launchers: map[string]string{launcher: "/sw/bin/" + launcher}}
		if script := job.Script(2, nil); !strings.Contains(script, "\n/sw/bin/"+launcher+" -n") {
			t.Errorf("got:\n%s", script)
		}
	}
}

func TestAnMPIUnderPALSCanReachIt(t *testing.T) {
	job := torchOn(abi.Site{Launcher: abi.Mpiexec, MPI: abi.CrayMPICH})
	line := Line(job.LaunchCommand(2, nil))
	if !strings.Contains(line, "/var/run/palsd") || strings.Contains(line, "pmix") {
		t.Errorf("got %s", line)
	}
	job.Manifest.MPI = &abi.MPI{Family: abi.OpenMPI}
	line = Line(job.LaunchCommand(2, nil))
	if !strings.Contains(line, "--pmi=pmix") || !strings.Contains(line, "PMIX_MCA_gds=hash") {
		t.Errorf("got %s", line)
	}
}

func TestSiteOptionsReachTheirProgramsInAFormThatTheyTake(t *testing.T) {
	slurmLine := Line(torchOn(abi.Site{Sbatch: []string{"--signal=B:USR1@60", "-A ml"}}).LaunchCommand(2, nil))
	check.Contains(t, slurmLine, "-A ml")
	check.NotContains(t, slurmLine, "--signal")
	check.Contains(t, Line(torchOn(abi.Site{Sbatch: []string{"--signal=USR1@60"}}).LaunchCommand(2, nil)), "--signal")

	job := plainTorchOn(abi.Site{MPI: abi.OpenMPI, Qsub: []string{
		"-W group_list=ml", "-W block=true", "--mca btl ^openib", "--bind-to core",
	}})
	check.Contains(t, job.ModuleLine(), "-x PATH --mca btl '^openib' --bind-to core")
	check.NotContains(t, job.ModuleLine(), "--bind-to none")
	advice := strings.Join(job.LaunchAdvice(2, nil), "\n")
	check.Contains(t, advice, "-W group_list=ml")
	check.NotContains(t, advice, "block")
}

func TestAScriptFollowsTheSizeThatTheSiteSets(t *testing.T) {
	for _, site := range []abi.Site{{Sbatch: []string{"--nodes=1"}}, {Qsub: []string{"-l nodes=1:ppn=4"}}} {
		site.Fabric = abi.InfiniBand
		check.NotContains(t, torchOn(site).Script(2, nil), "--expect-transport")
	}

	crowded := torchOn(abi.Site{GPUsPerNode: 4, Sbatch: []string{"--ntasks-per-node=8"}})
	check.Contains(t, strings.Join(crowded.ScriptAdvice(2, []string{"train"}), "\n"), "8 ranks share 4 GPUs")
	check.NotContains(t, crowded.Script(2, nil), "--ntasks-per-node=8")
}

func TestSrunStartsTheRanksThatTheHostsMpirunCannot(t *testing.T) {
	check.Contains(t, Line(torchOn(abi.Site{MPI: abi.OpenMPI}).LaunchCommand(2, nil)), "srun --mpi=pmi2")
	check.Contains(t, Line(torchOn(abi.Site{MPI: abi.MPICH}).LaunchCommand(2, nil)), "mpirun -np 2")
}

func TestOnlySrunsRanksCountTheNodesOfTheirStep(t *testing.T) {
	for mpi, want := range map[string]bool{"": true, abi.MPICH: false} {
		job := torchOn(abi.Site{MPI: mpi, Fabric: abi.Slingshot})
		job.NCCL = &NCCLPlugin{Network: abi.OFINetwork}
		check.Equal(t, strings.Contains(Line(job.ContainerCommand()), "SLURM_STEP_NUM_NODES"), want)
	}
}

func TestAnOlderOpenMPIUnderANewerLauncher(t *testing.T) {
	for _, test := range []struct {
		image, host, launcher string
		usesSrun, usesHash    bool
	}{
		{image: "4.0.4", host: "4.1.6"},
		{image: "4.0.4", host: ""},
		{image: "4.0.4", host: "4.0.7", usesHash: true},
		{image: "4.1.6", host: "4.1.4", usesHash: true},
		{image: "5.0.3", host: "5.0.8", usesHash: true},
		{image: "4.0.4", host: "4.1.6", launcher: abi.Srun, usesSrun: true, usesHash: true},
		{image: "4.1.6", host: "5.0.8", usesSrun: true, usesHash: true},
	} {
		job := torchOn(abi.Site{Launcher: test.launcher, MPI: abi.OpenMPI, MPIVersion: test.host})
		job.Manifest.MPI = &abi.MPI{Name: abi.OpenMPI, Family: abi.OpenMPI, Version: test.image, PMI: []string{"pmix"}}
		line := Line(job.LaunchCommand(2, nil))
		if strings.HasPrefix(line, "srun") != test.usesSrun || strings.Contains(line, "gds=hash") != test.usesHash {
			t.Errorf("%+v: got %s", test, line)
		}
	}
}
