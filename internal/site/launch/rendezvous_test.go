package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/test/check"
)

// plainTorchOn returns a job for an environment that has PyTorch, and neither Horovod nor MPI.
func plainTorchOn(site abi.Site) Job {
	job := torchOn(site)
	job.Prefix = "/env"
	job.Manifest.MPI = nil
	job.Manifest.Extensions = nil
	return job
}

// showRank prints the variables that init_process_group and most scripts read.
var showRank = []string{"sh", "-c", `echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR`}

// run runs a command with only the given variables, and returns both of its streams.
func run(t *testing.T, variables, args []string) (string, error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Env = append([]string{"PATH=/usr/bin:/bin"}, variables...)
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

var srunVariables = strings.Fields(
	"SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=7 SLURM_GTIDS=4,5,6 SLURM_JOB_ID=41 SLURM_STEP_ID=0")

func TestRanksUnderSrunMeetOnTheFirstHost(t *testing.T) {
	command := append(plainTorchOn(abi.Site{}).RankCommand(), showRank...)
	for list, first := range map[string]string{
		"login":                      "login",
		"gpu3,gpu[1-2]":              "gpu3",
		"nid[001008-001009,001012]":  "nid001008",
		"gpu-a[7,9],cpu1":            "gpu-a7",
		"x1000c0s3b0n[0-1],x1000c1n": "x1000c0s3b0n0",
		"ip-10-0-1-[23,45]":          "ip-10-0-1-23",
	} {
		variables := slices.Concat(srunVariables, []string{"SLURM_STEP_NODELIST=" + list, "RANK=0", "WORLD_SIZE=1"})
		if got, err := run(t, variables, command); got != "5/7 1/3 "+first {
			t.Errorf("%s: got %q, %v", list, got, err)
		}
	}
}

func TestJobsAndStepsGetPortsOfTheirOwn(t *testing.T) {
	command := append(plainTorchOn(abi.Site{}).RankCommand(), "printenv", "MASTER_PORT")
	portWith := func(variables ...string) string {
		port, err := run(t, slices.Concat(srunVariables, []string{"SLURM_STEP_NODELIST=n"}, variables), command)
		if err != nil {
			t.Fatal(port, err)
		}
		return port
	}

	ports := []string{
		portWith(), portWith("SLURM_JOB_ID=42"), portWith("SLURM_STEP_ID=1"), portWith("SLURM_JOB_ID=67108863"),
	}
	slices.Sort(ports)
	if len(slices.Compact(slices.Clone(ports))) != len(ports) || ports[0] < "20000" || ports[3] >= "32768" {
		t.Errorf("got %v", ports)
	}
	if port := portWith("MASTER_PORT=1234"); port != "1234" {
		t.Errorf("the user's port became %s", port)
	}
}

func TestARankThatCannotSeeItsLauncherFails(t *testing.T) {
	world := []string{"WORLD_SIZE=4", "MASTER_ADDR=n1", "MASTER_PORT=1"}
	tests := []struct {
		site      abi.Site
		variables []string
		missing   string
	}{
		{site: abi.Site{}, variables: world, missing: "SLURM_STEP_NODELIST"},
		{site: abi.Site{Scheduler: abi.PBS}, variables: world, missing: "_RANK"},
		{site: abi.Site{Scheduler: abi.PBS}, variables: []string{"PMI_RANK=0"}, missing: "WORLD_SIZE"},
		{
			site:      abi.Site{Scheduler: abi.PBS, MPI: abi.OpenMPI},
			variables: slices.Concat(world, []string{"PMI_RANK=0", "MPI_LOCALRANKID=0"}),
			missing:   "OMPI_COMM_WORLD_RANK",
		},
	}
	for _, test := range tests {
		output, err := run(t, test.variables, append(plainTorchOn(test.site).RankCommand(), "true"))
		if err == nil || !strings.Contains(output, test.missing) {
			t.Errorf("%+v: got %q, %v", test.site, output, err)
		}
	}
}

func TestPALSStartsOneWorld(t *testing.T) {
	pals, err := filepath.Abs("testdata/pals")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/nodes", []byte("n1\nn1\nn2\nn2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	outsideAJob := []string{"PATH=" + pals + ":/usr/bin:/bin"}
	inAJob := slices.Concat(outsideAJob, []string{"PBS_NODEFILE=" + dir + "/nodes", "PBS_O_WORKDIR=" + dir})
	job := plainTorchOn(abi.Site{MPI: abi.CrayMPICH, GPUsPerNode: 2, Qsub: []string{"--disable_rdzv_get"}})

	want := []string{"0/4 0/2 n1", "1/4 1/2 n1", "2/4 0/2 n1", "3/4 1/2 n1"}
	output, err := run(t, inAJob, job.LaunchCommand(4, showRank))
	if !slices.Equal(slices.Sorted(strings.SplitSeq(output, "\n")), want) {
		t.Errorf("the line gave %q, %v", output, err)
	}
	output, err = run(t, inAJob, []string{"bash", "-c", job.Script(2, showRank)})
	if !slices.Equal(slices.Sorted(strings.SplitSeq(output, "\n")), append(want, Finished)) {
		t.Errorf("the script gave %q, %v", output, err)
	}

	failsElsewhere := job.Script(2, []string{"sh", "-c", `test -e nodes && echo here; test "$RANK" != 3`})
	output, err = run(t, inAJob, []string{"bash", "-c", failsElsewhere})
	if err == nil || output != strings.Repeat("here\n", 4)+Failure {
		t.Errorf("the failing script gave %q, %v", output, err)
	}
	output, err = run(t, outsideAJob, job.LaunchCommand(4, showRank))
	if err == nil || !strings.Contains(output, "inside a PBS job") {
		t.Errorf("outside a job, the line gave %q, %v", output, err)
	}
}

func TestAdviceSaysWhereRanksCannotSpanNodes(t *testing.T) {
	gloo := torchOn(abi.Site{GPUsPerNode: 4})
	gloo.Manifest.MPI = nil
	oldImage := plainTorchOn(abi.Site{GPUsPerNode: 1})
	oldImage.Manifest.Tests = []abi.Test{{Name: "collectives"}}
	withoutScheduler := plainTorchOn(abi.Site{Launcher: abi.Mpirun})
	fixedSize := plainTorchOn(abi.Site{Qsub: []string{"-l ncpus=96"}})
	unknownGPUs := plainTorchOn(abi.Site{GPUs: []int{80}})
	oneRank := Job{Manifest: abi.Manifest{Tests: oldImage.Manifest.Tests}}
	command := []string{"train"}

	for want, advice := range map[string][]string{
		"all the ranks run on one node, because Horovod": gloo.LaunchAdvice(4, command),
		"starts 4 of the 8 ranks":                        gloo.LaunchAdvice(8, command),
		"asks for one node, because Horovod":             gloo.ScriptAdvice(2, command),
		"starts one rank":                                Job{}.LaunchAdvice(2, command),
		`add scheduler = "slurm"`:                        withoutScheduler.LaunchAdvice(2, nil),
		"--nodes has no effect":                          fixedSize.ScriptAdvice(2, nil),
		"add gpus_per_node":                              unknownGPUs.LaunchAdvice(2, nil),
		"build the image with an MPI":                    oneRank.ScriptAdvice(2, nil),
		"give --nodes 2":                                 oldImage.ScriptAdvice(1, nil),
		"cannot test torch.distributed over NCCL":        oldImage.ScriptAdvice(2, nil),
		"`qsub -I -l select=2:ncpus=4:mpiprocs=4:ngpus=4 -l place=scatter -A ml`": plainTorchOn(
			abi.Site{GPUsPerNode: 4, Qsub: []string{"-A ml", "-o log"}}).LaunchAdvice(8, command),
	} {
		if !strings.Contains(strings.Join(advice, "\n"), want) {
			t.Errorf("%q lacks %s", advice, want)
		}
	}
	if advice := plainTorchOn(abi.Site{GPUsPerNode: 4}).LaunchAdvice(8, command); advice != nil {
		t.Errorf("got %q", advice)
	}
}

func TestAScriptExpectsTheFabricOnlyWhereItCanBeUsed(t *testing.T) {
	site := abi.Site{GPUsPerNode: 4, Fabric: abi.Slingshot}
	onCPUs := plainTorchOn(abi.Site{NoGPUs: true, Fabric: abi.Slingshot})
	oldImage := torchOn(site)
	oldImage.Manifest.Tests = []abi.Test{{Name: "collectives"}}
	staticNCCL := plainTorchOn(site)
	staticNCCL.Manifest.NCCL = nil
	const overNCCL = "--json --expect-transport slingshot\n"

	tests := []struct{ name, script, lastStepEnds string }{
		{"NCCL", plainTorchOn(site).Script(2, nil), "stackbuild-selftest --device gpu " + overNCCL},
		{"NCCL inside the wheel", staticNCCL.Script(2, nil), overNCCL},
		{"one node", plainTorchOn(site).Script(1, nil), "stackbuild-selftest --device gpu --json\n"},
		{"Gloo", onCPUs.Script(2, nil), "stackbuild-selftest --json\n"},
		{"beside Horovod", torchOn(site).Script(2, nil), "--device gpu --check distributed " + overNCCL},
		{"release 0.1.0", oldImage.Script(2, nil), "stackbuild-selftest --check distributed\n"},
	}
	for _, test := range tests {
		if !strings.HasSuffix(test.script, test.lastStepEnds+"\n"+`echo "`+Finished+`"`+"\n") {
			t.Errorf("%s:\n%s", test.name, test.script)
		}
	}
}

func TestAProgramWhosePathLooksLikeAVariableIsRun(t *testing.T) {
	program := filepath.Join(t.TempDir(), "lr=0.1.sh")
	check.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho trained\n"), 0o755))

	job := Job{Prefix: "/env", Site: abi.Site{Launcher: abi.Mpirun, Env: map[string]string{"A": "1"}}}
	command := job.LaunchCommand(1, []string{program})
	output := check.Must(exec.CommandContext(t.Context(), command[0], command[1:]...).Output())
	check.Equal(t, string(output), "trained\n")
}
