package pinning

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/pins"
)

const (
	resultSchema   = 1
	maxResultBytes = 64 << 20
	// minRanks is the smallest world in which ranks have to communicate.
	minRanks = 2
	// nccl and tcp are the self-test's names for a library and for a transport.
	nccl = "NCCL"
	tcp  = "tcp"
	// noReason stands in for the error of a failed result that gives none.
	noReason = "it does not say why"
)

// A testResult is what `stackbuild-selftest --json` printed.
type testResult struct {
	Schema int    `json:"schema"`
	Passed bool   `json:"passed"`
	Error  string `json:"error"`
	Image  struct {
		Name      string `json:"name"`
		InputHash string `json:"input_hash"`
	} `json:"image"`
	// Site comes from the launch line that `stackbuild check` prints, and Cluster from Slurm.
	Site      string   `json:"site"`
	Cluster   string   `json:"cluster"`
	Hosts     []string `json:"hosts"`
	Ranks     int      `json:"ranks"`
	Device    string   `json:"device"`
	Transport string   `json:"transport"`
	// Collectives is the library that carried them.
	Collectives string `json:"collectives"`
	// NCCL is what NCCL said in its log, if it ran and the self-test is one that reads the log.
	NCCL struct {
		Network string `json:"network"`
	} `json:"nccl"`
	// Checks names those that passed.
	Checks []string `json:"checks"`
	// JobID is the scheduler's. The self-test of stackbuild 0.1.0 does not report it.
	JobID string `json:"job"`

	// file is where the result was read from.
	file string
	// unfinished is set if the line that marks the end of its job is missing.
	unfinished bool
}

// readResults returns the results in the files that --require-result names.
func readResults(paths []string) ([]testResult, error) {
	var all []testResult
	for _, path := range paths {
		results, err := readResultFile(path)
		if err != nil {
			return nil, err
		}
		all = append(all, results...)
	}
	return all, nil
}

// readResultFile returns the results in a job's output. If the output shows a failure, none of them has passed.
func readResultFile(path string) ([]testResult, error) {
	output, err := readAtMost(path, maxResultBytes+1)
	if err != nil {
		return nil, errkind.Usage("cannot read the result: %w; "+
			"give the output of a job that ran `stackbuild-selftest --json`", err)
	}
	if len(output) > maxResultBytes {
		return nil, errkind.Usage("%s is over the limit of 64 MiB for a result; "+
			"run the self-test in a job of its own, such as the one that `stackbuild check` prints", path)
	}
	output = textfile.Decode(output)

	results := findJobResults(output)
	if len(results) == 0 {
		// A job that crashes prints no result, so this is a refusal and not a usage error.
		return nil, errkind.Rejected("%s holds no result; see that its job ran `stackbuild-selftest --json` to the end",
			path)
	}

	// One rank or one step may have passed in a job that failed as a whole.
	failure := jobFailure(results, output)
	for i := range results {
		result := &results[i]
		if result.Schema > resultSchema {
			return nil, errkind.Usage("%s has result schema %d, and this stackbuild reads schema %d; "+
				"use a newer stackbuild", path, result.Schema, resultSchema)
		}
		result.file = path
		if failure != "" {
			result.Passed = false
			result.Error = failure
		}
	}
	return results, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// matchResults finds for each site a result which shows that the image passed there.
// For each site that has none, it returns a message that says why.
func matchResults(
	results []testResult, inputHash string, manifest abi.Manifest, sites []abi.Site,
) (passed []pins.TestResult, missing []string) {
	if inputHash == "" {
		return nil, []string{"stackbuild did not build it, so no result can name it; leave out --require-result"}
	}

	for _, site := range sites {
		result, reasons := chooseResult(results, inputHash, launch.Job{Site: site, Manifest: manifest})
		if result == nil {
			missing = append(missing, fmt.Sprintf("no result shows that it passed on %s (%s); "+
				"run the job of `stackbuild check %s` there",
				site.Name, strings.Join(reasons, "; "), launch.ScriptFlag(site)))
			continue
		}
		passed = append(passed, pins.TestResult{
			Site:        site.Name,
			Hosts:       result.hostCount(),
			Ranks:       result.Ranks,
			Device:      result.Device,
			Transport:   result.Transport,
			Collectives: result.Collectives,
		})
	}
	return passed, missing
}

// chooseResult returns the first result that counts for a job, or else the reasons why none does.
func chooseResult(results []testResult, inputHash string, job launch.Job) (*testResult, []string) {
	// `--check distributed` leaves out MPI and Horovod, so an image that has them needs a standard result too.
	testsAllCollectives := !job.HasMPIOrHorovod() || slices.ContainsFunc(results, func(result testResult) bool {
		return !slices.Contains(result.Checks, abi.DistributedTrainingTest) && result.whyInvalid(inputHash, job) == ""
	})

	var reasons []string
	for _, result := range results {
		reason := cmp.Or(result.whyInvalid(inputHash, job), result.whyNotOverNCCL(job),
			whyNCCLMissedFabric(result, results, job.Site))
		if reason == "" && !testsAllCollectives {
			reason = "shows only torch.distributed, and nothing of the image's MPI or Horovod"
		}
		if reason == "" {
			return &result, nil
		}
		reasons = append(reasons, result.file+" "+reason)
	}
	return nil, set.Sorted(reasons)
}

// whyNCCLMissedFabric is like whyInvalid, for a job in which NCCL fell back to TCP between hosts that have a fast
// fabric. It looks at every step of the result's job, so that a good step does not hide a bad one.
func whyNCCLMissedFabric(result testResult, all []testResult, site abi.Site) string {
	if !site.HasFastFabric() {
		return ""
	}
	steps := []testResult{result}
	for _, other := range all {
		if other.isOfSameJob(result) {
			steps = append(steps, other)
		}
	}
	for _, step := range steps {
		if step.NCCL.Network != "" && step.Transport == tcp && step.hostCount() > 1 {
			return fmt.Sprintf("shows that NCCL's network %.30s went over TCP, and not over %s",
				step.NCCL.Network, site.Fabric)
		}
	}
	return ""
}

// whyInvalid says why a result does not count for a job, as the rest of a sentence that starts with the file's name.
// It returns "" if the result counts.
func (r testResult) whyInvalid(inputHash string, job launch.Job) string {
	switch {
	case r.Image.InputHash != inputHash:
		return fmt.Sprintf("is of another image, %s with the input hash %.19s and not %.19s",
			cmp.Or(r.Image.Name, "one"), r.Image.InputHash, inputHash)
	case r.Site == "" && r.Cluster == "":
		return "names no site or cluster"
	case !r.isFrom(job.Site):
		return "is from " + cmp.Or(r.Site, r.Cluster)
	case !r.Passed:
		return fmt.Sprintf("failed: %.300s", cmp.Or(r.Error, noReason))
	case r.Ranks < minRanks:
		return fmt.Sprintf("had a world of %d, in which no ranks communicate", r.Ranks)
	case job.UsesGPUs() && r.Device != "gpu":
		return "did not run on GPUs"
	case r.unfinished:
		return fmt.Sprintf("lacks the line %q after the result, so its job may have crashed or timed out",
			launch.Finished)
	default:
		return ""
	}
}

// whyNotOverNCCL is like whyInvalid, for a result that does not show the NCCL which the job's programs would use.
func (r testResult) whyNotOverNCCL(job launch.Job) string {
	if !shouldUseNCCL(job) || !job.Manifest.CanTestTorchDistributed() || r.Collectives == nccl {
		return ""
	}
	return fmt.Sprintf("went over %.20s and not over NCCL, which `stackbuild-selftest --check distributed` tests",
		cmp.Or(r.Collectives, "an unnamed library"))
}

// shouldUseNCCL reports whether programs in the job can be expected to use NCCL, whatever else the image has.
func shouldUseNCCL(job launch.Job) bool {
	return job.UsesGPUs() && job.Manifest.Framework.Name == frameworks.PyTorch
}

func (r testResult) hostCount() int {
	return len(set.Sorted(r.Hosts))
}

// isOfSameJob reports whether two results are known to come from one job.
func (r testResult) isOfSameJob(other testResult) bool {
	return r.JobID != "" && r.JobID == other.JobID && r.Cluster == other.Cluster && r.file == other.file
}

// isFrom reports whether the test ran on a site. A run in a partition counts for the whole site too.
func (r testResult) isFrom(site abi.Site) bool {
	if r.Site == "" {
		return r.Cluster != "" && strings.EqualFold(r.Cluster, clusterOf(site))
	}
	inPartition := site.Partition == "" && strings.HasPrefix(r.Site, site.Name+".")
	return r.Site == site.Name || inPartition
}

// notesOnWeakResults points out the results that count, but did not exercise the site's network or NCCL.
func notesOnWeakResults(passed []pins.TestResult, manifest abi.Manifest, sites []abi.Site) []string {
	var notes []string
	for _, result := range passed {
		site := sites[slices.IndexFunc(sites, func(site abi.Site) bool { return site.Name == result.Site })]
		subject := "the result from " + result.Site
		switch {
		case result.Hosts < 2:
			notes = append(notes, subject+" is of one host, so it shows nothing of the network")
		case site.HasFastFabric() && result.Transport == tcp:
			notes = append(notes, subject+" went over TCP, and not over its fabric")
		case site.HasFastFabric() && result.Transport != site.Transport():
			notes = append(notes, fmt.Sprintf("%s does not show that %s was used, as its transport is %.20s",
				subject, site.Fabric, cmp.Or(result.Transport, "unknown")))
		}
		if shouldUseNCCL(launch.Job{Site: site, Manifest: manifest}) && result.Collectives != nccl {
			notes = append(notes, subject+" shows nothing of NCCL, which this image's self-test cannot test; "+
				"rebuild the image, and any that it builds on, with this stackbuild")
		}
	}
	return notes
}
