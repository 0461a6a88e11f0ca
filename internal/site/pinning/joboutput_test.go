package pinning

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/site/launch"
)

func TestOnlyTheOutputOfAFinishedJobCounts(t *testing.T) {
	const (
		result     = passedRun + "\n"
		finished   = launch.Finished + "\n"
		unfinished = `lacks the line "stackbuild: this job finished"`
	)
	otherSite := strings.ReplaceAll(result, "topaz", "onyx")

	// This maps a job's output to the reason why it does not count, or to "" if it does.
	problems := map[string]string{
		result + finished: "",
		"start\r\n" + passedRun + "\r\n" + launch.Finished + "\r\nCPU time: 3 s\n": "",
		strings.ReplaceAll(result, ",", ",\n  ") + finished:                        "",
		"srun: error: spank: x11.so: not found\n" + result + finished:              "",
		result + finished + "Cgroup mem limit exceeded: \n":                        "",
		result + finished + otherSite + finished:                                   "",

		result:                                 unfinished,
		finished + result:                      unfinished,
		result + "+ echo " + finished:          unfinished,
		result + otherSite + finished:          unfinished,
		result + launch.Failure + "\n":         "a later step",
		result + finished + "\n" + failedRun(): "failed: tcp",
	}
	for _, message := range []string{
		"slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2026-12-29T10:00:00 DUE TO TIME LIMIT ***",
		"srun: error: n2: task 1: Segmentation fault (core dumped)",
		"srun: error: n2: tasks 2-3: Exited with exit code 1",
		"slurmstepd: error: Detected 1 oom_kill event in StepId=12.0.",
		"prterun noticed that process rank 1 with PID 7 on node n2 exited on",
		"=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
		"torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
		"=>> PBS: job killed: walltime 912 exceeded limit 900",
		"=>> PBS: job killed: mem 2097152kb exceeded limit 1048576kb",
		"Cgroup mem limit exceeded: Task in /pbs_jobs.service/jobid/7.pbs killed as a result of limit",
		"Cgroup memsw limit exceeded: Killed process 81 (python)",
		"n2.example.org: rank 5 exited with code 1",
		"n2: rank 0 died from signal 15",
	} {
		problems[result+message+"\n"] = message
		// A script without `set -e` goes on to its last line.
		problems[result+message+"\n"+finished] = message
	}

	for output, want := range problems {
		results := readOutput(t, output)
		passed, got := matchResults(results, "sha256:1", abi.Manifest{}, []abi.Site{{Name: "topaz"}})
		if (len(passed) == 1) != (want == "") || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%q gave %v and %v, want the problem %q", output, passed, got, want)
		}
	}
}

// readOutput returns the results that `pin --require-result` finds in a file with this output.
func readOutput(t *testing.T, output string) []testResult {
	t.Helper()
	file := filepath.Join(t.TempDir(), "result.txt")
	if err := os.WriteFile(file, []byte(output), 0o600); err != nil {
		t.Fatal(err)
	}
	results, err := readResults([]string{file})
	if err != nil {
		t.Fatalf("%q: %v", output, err)
	}
	return results
}

func failedRun() string {
	return strings.Replace(passedRun, `true,"error":""`, `false,"error":"tcp"`, 1)
}
