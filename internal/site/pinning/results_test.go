package pinning

import (
	"fmt"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/site/launch"
)

const passedRun = `{"schema":1,"passed":true,"error":"","image":{"name":"a","input_hash":"sha256:1"},` +
	`"site":"topaz.h100","cluster":"topaz","hosts":["n1","n2"],"ranks":2,"device":"gpu","gpus":[],` +
	`"mpi":{"library":"/l","version":"v"},"transport":"ib","bandwidth":1e9,"checks":[]}`

func TestAResultIsFoundInAJobsOutput(t *testing.T) {
	for _, output := range []string{
		passedRun,
		"start\n0: " + passedRun + "\n{\"loss\": 1}\n",
		"[1,0]<stdout>:" + passedRun + " trailing",
		"{rank 0} " + passedRun,
		strings.ReplaceAll(passedRun, ",", ",\n  "),
	} {
		found := findResults([]byte(output))
		if len(found) != 1 || found[0].Image.InputHash != "sha256:1" {
			t.Errorf("%q gave %+v", output, found)
		}
	}

	if found := findResults([]byte(passedRun[:len(passedRun)-9])); found != nil {
		t.Errorf("a truncated line gave %+v", found)
	}
}

func TestWhichResultsCount(t *testing.T) {
	whole := abi.Site{Name: "topaz"}
	h100 := abi.Site{Name: "topaz.h100", Partition: "h100", GPUs: []int{90}}
	tests := []struct {
		// The result is passedRun, with the text from replaced by to.
		from, to string
		site     abi.Site
		// want is the reason why it does not count, or "" if it does.
		want string
	}{
		{site: h100},
		{site: whole},
		{from: `"topaz.h100"`, to: `""`, site: h100},
		{from: `"gpu"`, to: `"cpu"`, site: whole},
		{from: `"gpu"`, to: `"cpu"`, site: h100, want: "did not run on GPUs"},
		{from: `"topaz.h100"`, to: `"topaz"`, site: h100, want: "is from topaz"},
		{from: `"topaz.h100"`, to: `"topaz2"`, site: whole, want: "is from topaz2"},
		{from: `"topaz.h100","cluster":"topaz"`, to: `"","cluster":""`, site: whole, want: "names no site"},
		{from: `true,"error":""`, to: `false,"error":"tcp"`, site: h100, want: "failed: tcp"},
		{from: `"ranks":2`, to: `"ranks":1`, site: h100, want: "a world of 1"},
		{from: "sha256:1", to: "sha256:2", site: h100, want: "another image"},
	}

	for _, test := range tests {
		results := findResults([]byte(strings.Replace(passedRun, test.from, test.to, 1)))
		passed, missing := matchResults(results, "sha256:1", abi.Manifest{CUDA: &abi.CUDA{}}, []abi.Site{test.site})

		counts := len(passed) == 1
		givesReason := strings.Contains(strings.Join(missing, ""), test.want)
		if counts != (test.want == "") || len(passed)+len(missing) != 1 || !givesReason {
			t.Errorf("%+v gave %v, %v", test, passed, missing)
		}
	}
}

// step returns the line that one step of a job prints.
func step(jobID, collectives, transport string) string {
	fields := fmt.Sprintf(`"job":%q,"collectives":%q,"transport":%q`, jobID, collectives, transport)
	if collectives == nccl {
		fields += `,"nccl":{"network":"Libfabric"}`
	}
	return strings.Replace(passedRun, `"transport":"ib"`, fields, 1) + "\n"
}

func TestPyTorchOnGPUsMustHaveUsedNCCL(t *testing.T) {
	old := abi.Manifest{Framework: abi.Framework{Name: frameworks.PyTorch}, CUDA: &abi.CUDA{}}
	current := old
	current.Tests = []abi.Test{{Name: abi.DistributedTrainingTest}}
	tensorflow := abi.Manifest{Framework: abi.Framework{Name: frameworks.TensorFlow}, CUDA: &abi.CUDA{}}
	gpus := abi.Site{Name: "topaz", GPUs: []int{90}, Fabric: abi.InfiniBand}
	overMPI := step("7", "MPI", "ib")
	overNCCL := step("7", "NCCL", "ib")
	overTCP := step("7", "NCCL", "tcp")

	tests := map[string]struct {
		manifest abi.Manifest
		site     abi.Site
		output   string
		// refusal and note are parts of what pin says. If one is empty, there must be none.
		refusal, note string
	}{
		"NCCL":            {manifest: current, site: gpus, output: overNCCL},
		"MPI":             {manifest: current, site: gpus, output: overMPI, refusal: "over MPI and not over NCCL"},
		"MPI, then NCCL":  {manifest: current, site: gpus, output: overMPI + overNCCL},
		"NCCL, then MPI":  {manifest: current, site: gpus, output: overNCCL + overMPI},
		"no GPUs":         {manifest: current, site: abi.Site{Name: "topaz"}, output: overMPI},
		"TensorFlow":      {manifest: tensorflow, site: gpus, output: overMPI},
		"0.1.0 over MPI":  {manifest: old, site: gpus, output: overMPI, note: "shows nothing of NCCL"},
		"0.1.0 over NCCL": {manifest: old, site: gpus, output: overNCCL},

		"NCCL in a job that was killed": {
			manifest: current, site: gpus, output: step("6", "NCCL", "ib") + overMPI, refusal: "lacks the line",
		},
		"the first step failed": {
			manifest: current, site: gpus, output: failedRun() + "\n" + overNCCL, refusal: "failed: tcp",
		},
		"the second step failed": {
			manifest: current, site: gpus, output: overNCCL + failedRun() + "\n", refusal: "failed: tcp",
		},
		"the first step used TCP": {
			manifest: current, site: gpus, output: overTCP + overNCCL, refusal: "went over TCP, and not over infiniband",
		},
		"the second step used TCP": {
			manifest: current, site: gpus, output: overNCCL + overTCP, refusal: "went over TCP",
		},
		"an earlier job used TCP": {
			manifest: current, site: gpus, output: step("6", "NCCL", "tcp") + launch.Finished + "\n" + overNCCL,
		},
		"TCP is all that the site has": {
			manifest: current, site: abi.Site{Name: "topaz", GPUs: []int{90}}, output: overTCP,
		},
		"TCP within one host": {
			manifest: current, site: gpus, output: strings.Replace(overTCP, `,"n2"`, "", 1), note: "is of one host",
		},
		"0.1.0 over TCP": {
			manifest: tensorflow, site: gpus, note: "went over TCP",
			output: strings.Replace(passedRun, `"ib"`, `"tcp","collectives":"NCCL"`, 1) + "\n",
		},
		"another fabric": {
			manifest: current, site: gpus, output: step("7", "NCCL", "roce"), note: "its transport is roce",
		},
		"Gloo after MPI": {
			manifest: current, site: abi.Site{Name: "topaz", Fabric: abi.InfiniBand},
			output: overMPI + step("7", "Gloo", "tcp"),
		},
		"PBS": {
			manifest: current, site: abi.Site{Name: "topaz", GPUs: []int{90}, Qsub: []string{"-A ml"}},
			output: overMPI, refusal: "check --qsub",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			sites := []abi.Site{test.site}
			results := readOutput(t, test.output+launch.Finished+"\n")
			passed, missing := matchResults(results, "sha256:1", test.manifest, sites)
			expectMessage(t, missing, test.refusal)
			expectMessage(t, notesOnWeakResults(passed, test.manifest, sites), test.note)
		})
	}
}

func expectMessage(t *testing.T, messages []string, want string) {
	t.Helper()
	got := strings.Join(messages, "\n")
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTorchDistributedAloneDoesNotTestAnImagesMPI(t *testing.T) {
	manifest := abi.Manifest{Framework: abi.Framework{Name: frameworks.PyTorch}, CUDA: &abi.CUDA{}}
	manifest.Tests = []abi.Test{{Name: abi.DistributedTrainingTest}}
	distributed := strings.Replace(step("7", "NCCL", "ib"), `"checks":[]`, `"checks":["distributed training"]`, 1)
	missingFrom := func(output string) []string {
		results := readOutput(t, output+launch.Finished+"\n")
		_, missing := matchResults(results, "sha256:1", manifest, []abi.Site{{Name: "topaz", GPUs: []int{90}}})
		return missing
	}

	expectMessage(t, missingFrom(distributed), "")
	manifest.MPI = &abi.MPI{}
	expectMessage(t, missingFrom(distributed), "nothing of the image's MPI")
	expectMessage(t, missingFrom(step("7", "MPI", "ib")+distributed), "")
}
