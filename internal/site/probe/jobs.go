package probe

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/errkind"
)

//go:embed node.sh
var nodeScript string

// jobTime is the time limit of a probe's job. It leaves room for a slow prologue and for copying the program,
// and is short enough for the scheduler to backfill the job.
const jobTime = 5 * time.Minute

// Jobs say how to reach the compute nodes.
type Jobs struct {
	// UsesPBS is set to submit them with qsub, and not with srun.
	UsesPBS bool
	// Partitions, which under PBS are queues, each get one job. If there are none, only this node is described.
	Partitions []string
	// Options are passed on to srun or qsub.
	Options []string
	// Wait is how long a job may be queued. Under PBS, it includes the time that the job runs.
	Wait time.Duration
	// Progress receives the lines that srun or qsub prints. It is called from several goroutines.
	Progress func(string)

	// program is the path of the stackbuild that the jobs run.
	program string
}

// A scheduler holds what differs between Slurm and PBS.
type scheduler struct {
	title string
	// command submits a job. The flags of probe are named after it.
	command string
	// partitionTerm is the scheduler's word for a partition, and listCommand lists them.
	partitionTerm, listCommand string

	// option matches one option of command, such as exampleOption.
	option        *regexp.Regexp
	exampleOption string
	// siteOption matches the options that later jobs need too, and that therefore go into the site file.
	// The user's other options, such as one GPU or a node's name, suit only the probe.
	siteOption *regexp.Regexp

	// run runs node.sh in a job, and returns what that printed.
	run func(Machine, context.Context, job) (string, error)
	// complete adds to a node's block what follows from the job that reached it.
	complete func(m Machine, ctx context.Context, node *Block, partition string, siteOptions []string)
}

func (j Jobs) scheduler() scheduler {
	if j.UsesPBS {
		return pbs()
	}
	return slurm()
}

// A job is the one of [Jobs] that goes to a partition.
type job struct {
	Jobs
	partition string
	// executable is the open file of the program, and digest is its SHA-256 in hexadecimal.
	executable io.Reader
	digest     string
}

// validate returns the first mistake in what the user gave.
func (j Jobs) validate() error {
	s := j.scheduler()
	for _, option := range j.Options {
		if !s.option.MatchString(option) || strings.Contains(option, " -") || !isPlainText(option) {
			return errkind.Usage("%q is not one option of %s; write it as --%[2]s-option=%s",
				option, s.command, s.exampleOption)
		}
	}

	var names []string
	for _, partition := range j.Partitions {
		if !isPartition(partition) {
			return errkind.Usage("%q is not one %s; give --%s once for each that `%s` lists",
				partition, s.partitionTerm, s.command, s.listCommand)
		}
		name := sanitizeName(partition)
		if slices.Contains(names, name) {
			return errkind.Usage("two partitions would be named %q; give --%s once for each", name, s.command)
		}
		names = append(names, name)
	}

	if len(j.Options) > 0 && len(j.Partitions) == 0 {
		return errkind.Usage("--%s-option has no job to apply to; add --%[1]s %s",
			s.command, strings.ToUpper(s.partitionTerm))
	}
	if j.Wait <= 0 {
		return errkind.Usage("--%s-wait %s leaves no time to start a job; write it as 10m", s.command, j.Wait)
	}
	return nil
}

// isPartition reports whether text names a single partition that a site file can hold.
func isPartition(text string) bool {
	isInvalid := func(r rune) bool { return strings.ContainsRune(`, \"'`, r) || !unicode.IsPrint(r) }
	if strings.HasPrefix(text, "-") || strings.ContainsFunc(text, isInvalid) {
		return false
	}
	return sanitizeName(text) != "" && isPlainText(text)
}

// describePartition runs the probe in a job on one node of a partition.
func (m Machine) describePartition(ctx context.Context, jobs Jobs, partition string) (Block, error) {
	program, err := os.Open(jobs.program)
	if err != nil {
		return Block{}, err
	}
	defer program.Close()
	// A SectionReader leaves the file's offset at the start, where the job must begin to read.
	programDigest, err := digest.FromReader(io.NewSectionReader(program, 0, math.MaxInt64))
	if err != nil {
		return Block{}, err
	}

	s := jobs.scheduler()
	output, err := s.run(m, ctx,
		job{Jobs: jobs, partition: partition, executable: program, digest: programDigest.Encoded()})
	if err != nil {
		return Block{}, err
	}
	node, err := decodeReport(output)
	if err != nil {
		return Block{}, err
	}

	if node.Arch != "" && node.Arch != platform.Host().Arch {
		other, isKnown := platform.Parse(node.Arch)
		if !isKnown {
			return Block{}, fmt.Errorf("its nodes are %.40q, for which no images can be built", node.Arch)
		}
		node.Remarks = append(node.Remarks, fmt.Sprintf("This stackbuild cannot run on %s, so most fields are left "+
			"out. To find them, run `stackbuild probe` from the release for %s in a job there.", other.Arch, other))
	}

	node.Name = sanitizeName(partition)
	suitsOnlyTheProbe := func(option string) bool { return !s.siteOption.MatchString(option) }
	s.complete(m, ctx, &node, partition, slices.DeleteFunc(slices.Clone(jobs.Options), suitsOnlyTheProbe))
	return node, nil
}

var reportStart = regexp.MustCompile(`\{\s*"schema":`)

// decodeReport finds the report in a job's output, among whatever the site's prologue and epilogue print.
func decodeReport(output string) (Block, error) {
	noReport := fmt.Errorf("the job printed no report, but %.200q", output)
	match := reportStart.FindStringIndex(output)
	if match == nil {
		return Block{}, noReport
	}

	var report Report
	if err := json.NewDecoder(strings.NewReader(output[match[0]:])).Decode(&report); err != nil {
		return Block{}, noReport
	}
	return report.Site, nil
}
