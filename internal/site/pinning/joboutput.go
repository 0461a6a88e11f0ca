package pinning

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"stackbuild/internal/site/launch"
)

// failureMessage matches what schedulers, launchers and shells print when a job or one of its ranks ends badly.
// It leaves out the errors that they also print for successful jobs, such as those of a Slurm plugin.
var failureMessage = regexp.MustCompile(strings.Join([]string{
	// Slurm.
	`\*\*\* (JOB|STEP) \S+ ON \S+ (CANCELLED|FAILED|TERMINATED)`,
	`srun: error: \S+: tasks? [\d,-]+: `,
	`srun: (error: )?(Job step aborted|Force Terminated|Node failure)`,
	`oom[-_]kill event`,
	// PBS, at a limit such as walltime or mem. Its cgroups hook also reports a job that only filled the page cache,
	// and then names no process.
	`PBS: job killed`,
	`Cgroup \w+ limit exceeded: (Killed process|Task in)`,
	// The mpiexec of HPE's PALS.
	`: (rank \d+|shepherd) (exited with code [1-9]|died from signal)`,
	// LSF.
	`\bTERM_(RUNLIMIT|MEMLIMIT|CPULIMIT|OWNER|ADMIN|PREEMPT)\b`,
	// Open MPI, MPICH, Horovod and torchrun.
	`noticed that process rank \d+`,
	`has exited due to process rank`,
	`detected that one or more processes exited`,
	`a non-zero exit code\. Per user-direction`,
	`MPI_ABORT was invoked|application called MPI_Abort`,
	`BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES`,
	`ChildFailedError`,
	// A rank, or the shell that started it.
	`Segmentation fault|\(core dumped\)|Fatal Python error|stackbuild-selftest failed`,
}, "|"))

// findJobResults returns the results in a file, and marks those whose job did not print [launch.Finished].
// A file may hold the output of several jobs, so that line vouches only for the result just before it,
// and for earlier results with the same job ID.
// Text after it, such as a scheduler's statistics, does no harm.
func findJobResults(data []byte) []testResult {
	var all []testResult
	var jobOutput []byte
	for line := range bytes.Lines(data) {
		if string(bytes.TrimSpace(line)) != launch.Finished {
			jobOutput = append(jobOutput, line...)
			continue
		}
		all = append(all, resultsOfJob(jobOutput, true)...)
		jobOutput = nil
	}
	return append(all, resultsOfJob(jobOutput, false)...)
}

// resultsOfJob returns the results in the output up to the end of a job.
func resultsOfJob(output []byte, finished bool) []testResult {
	results := findResults(output)
	for i := range results {
		isLast := i == len(results)-1
		isOfThisJob := isLast || results[i].isOfSameJob(results[len(results)-1])
		results[i].unfinished = !finished || !isOfThisJob
	}
	return results
}

// findResults reads output that is one JSON object, or that has results on some of its lines.
func findResults(output []byte) []testResult {
	var whole testResult
	if err := json.Unmarshal(output, &whole); err == nil && whole.Schema > 0 {
		return []testResult{whole}
	}

	var results []testResult
	for line := range bytes.Lines(output) {
		if result, found := findResultInLine(line); found {
			results = append(results, result)
		}
	}
	return results
}

// findResultInLine skips a launcher's prefix, which may have braces of its own, and ignores text after the result.
func findResultInLine(line []byte) (testResult, bool) {
	// The limit keeps a long line that is full of braces from taking quadratic time.
	const maxAttempts = 16

	if !bytes.Contains(line, []byte(`"input_hash"`)) {
		return testResult{}, false
	}
	for range maxAttempts {
		start := bytes.IndexByte(line, '{')
		if start < 0 {
			break
		}
		var result testResult
		if err := json.NewDecoder(bytes.NewReader(line[start:])).Decode(&result); err == nil && result.Schema > 0 {
			return result, true
		}
		line = line[start+1:]
	}
	return testResult{}, false
}

// jobFailure says how a job failed, going by its results and the rest of its output.
// It returns "" if nothing shows a failure.
func jobFailure(results []testResult, output []byte) string {
	for _, result := range results {
		if !result.Passed {
			return cmp.Or(result.Error, noReason)
		}
	}
	for line := range bytes.Lines(output) {
		if failureMessage.Match(line) {
			return fmt.Sprintf("its job printed %q", bytes.TrimSpace(line))
		}
	}
	if bytes.Contains(output, []byte(launch.Failure)) {
		return "a later step of its job did"
	}
	return ""
}
