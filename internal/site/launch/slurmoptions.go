package launch

import (
	"slices"
	"strconv"
	"strings"
)

// Slurm's options, by what a launch line or a job script must do with them.
// Source: https://slurm.schedmd.com/sbatch.html and https://slurm.schedmd.com/srun.html
var (
	// onlySbatchHas are options that srun rejects, or takes to mean something else.
	onlySbatchHas = []string{
		"--array", "-a", "--batch", "--export-file", "--get-user-env", "--gid", "--ignore-pbs",
		"--kill-on-invalid-dep", "--no-requeue", "--nodefile", "-F", "--parsable", "--requeue", "--uid",
		"--wait", "-W", "--wait-all-nodes", "--wrap",
	}
	// onlySrunHas are options that sbatch rejects.
	onlySrunHas = []string{
		"--accel-bind", "--cpu-bind", "--cpu_bind", "--epilog", "--exact", "--kill-on-bad-exit", "-K", "--label", "-l",
		"--mpi", "--msg-timeout", "--overlap", "--prolog", "--slurmd-debug", "--task-epilog", "--task-prolog",
		"--unbuffered", "-u",
	}
	// notInherited are options that a script's srun must be given again.
	notInherited = []string{"--cpus-per-task", "-c", "--network"}
	// redirectOutput would take a launch line's output away from the terminal.
	redirectOutput = []string{"--output", "-o", "--error", "-e"}
	// setSize would contradict a launch line's number of ranks.
	setSize = []string{"--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node", "--tasks-per-node"}
)

// siteOptions returns the site's options, and its partition unless those options name one.
func (s slurm) siteOptions() []option {
	site := s.job.Site
	// Slurm refuses this option beside --ntasks-per-node, with which each GPU gets one task anyway.
	_, options := selectOptions(parseOptions(site.Sbatch), "--ntasks-per-gpu")
	if site.Partition == "" || hasOption(options, "--partition", "-p") {
		return options
	}
	return append(parseOptions([]string{"--partition=" + site.Partition}), options...)
}

func (s slurm) partitions() []string {
	partition, found := lastOption(s.siteOptions(), "--partition", "-p")
	if !found {
		return nil
	}
	return strings.Split(partition.value, ",")
}

func (s slurm) siteSetsSize() bool {
	return hasOption(s.siteOptions(), "--nodes", "-N")
}

func (s slurm) siteLayout() layout {
	number := func(names ...string) int {
		given, _ := lastOption(s.siteOptions(), names...)
		// Of a range such as 1-4, only the start is certain.
		least, _, _ := strings.Cut(given.value, "-")
		count, _ := strconv.Atoi(least)
		return count
	}
	return layout{nodes: number("--nodes", "-N"), perNode: number("--ntasks-per-node", "--tasks-per-node")}
}

// sizeOptions returns the options that give a launch line its tasks.
func (s slurm) sizeOptions(ranks int, step step) []string {
	if !step.spansNodes() {
		return s.oneTask(ranks)
	}

	options := []string{"--ntasks=" + strconv.Itoa(ranks)}
	if s.job.UsesGPUs() {
		// Slurm would otherwise fill each node's CPUs with tasks, however few GPUs it has.
		// Given --nodes too, it would ignore this limit unless the last node is full.
		options = append(options, "--ntasks-per-node="+strconv.Itoa(s.job.spread(ranks, step).perNode))
	}
	return options
}

// oneTask returns the options for a single container, inside which some ranks run.
func (s slurm) oneTask(ranks int) []string {
	options := []string{"--nodes=1", "--ntasks=1"}
	if ranks > 1 && !hasOption(s.siteOptions(), "--cpus-per-task", "-c", "--cpus-per-gpu") {
		options = append(options, "--cpus-per-task="+strconv.Itoa(ranks))
	}
	return options
}

// requestOptions returns the site's options and the request for GPUs, for a launch line.
func (s slurm) requestOptions(ranks int, step step) []string {
	options := s.withGPURequest(s.job.spread(ranks, step).perNode, step)
	_, options = selectOptions(options, slices.Concat(onlySbatchHas, redirectOutput, setSize)...)
	options = slices.DeleteFunc(options, signalsBatchShell)
	exports, options := selectOptions(options, "--export")
	args := argsOf(options)
	if export, found := lastOption(exports, "--export"); found {
		args = append(args, exportAll(export.value))
	}
	return args
}

// signalsBatchShell reports whether an option is such as --signal=B:USR1@60, which srun rejects.
func signalsBatchShell(each option) bool {
	flags, _, hasFlags := strings.Cut(each.value, ":")
	return each.is("--signal") && hasFlags && strings.ContainsAny(flags, "Bb")
}

// exportAll returns an --export option that passes on all the user's variables, and sets those of a list.
// Without the user's, a task would not even find the container runtime.
func exportAll(list string) string {
	entries := slices.DeleteFunc(strings.Split(list, ","), func(entry string) bool {
		return slices.Contains([]string{"ALL", "NONE", "NIL"}, strings.ToUpper(entry))
	})
	return "--export=" + strings.Join(append([]string{"ALL"}, entries...), ",")
}

// stepOptions returns those of the site's options that an srun inside a job needs.
func (s slurm) stepOptions() []string {
	options, _ := selectOptions(s.siteOptions(), slices.Concat(onlySrunHas, notInherited)...)
	return argsOf(options)
}
