package launch

import "stackbuild/internal/abi"

// A scheduler holds all that differs between Slurm and PBS, for one job.
type scheduler interface {
	names() schedulerNames
	// isKnown is false if nothing shows that the site has this scheduler, or any.
	isKnown() bool
	// partitions returns the scheduler's names for the site, or nil if it is not a partition.
	partitions() []string
	// gpuRanksPerNode returns how many ranks the GPUs that a job gets on a node are for, or 0 if that is unknown.
	gpuRanksPerNode() int

	// launch returns the launch line.
	launch(ranks int, step step) invocation
	// whereToLaunch says where the launch line must be run. It returns "" if a login node will do.
	whereToLaunch(ranks int, step step) string
	// placesRanks reports whether the launch line decides how many ranks each node gets.
	placesRanks(step step) bool

	// siteSetsSize reports whether the site's options overrule the number of nodes that a script asks for.
	siteSetsSize() bool
	// siteLayout returns those numbers of the site's options that overrule a script's. Either is 0 if it is not known.
	siteLayout() layout
	// directives returns the lines that ask for the resources of some steps. A test gets a time limit.
	directives(size layout, steps []step, isTest bool) []string
	// setup returns the commands that come before a script's steps.
	setup() []string
	// run returns a script's command for a step.
	run(size layout, step step) invocation

	// moduleLauncher returns the shell text that comes before a module's command.
	moduleLauncher(step step) string
	// rankCommand returns the command that sets the variables of one rank of a step.
	rankCommand(step step) []string
}

type schedulerNames struct {
	// product is the scheduler's own name, and submit is its command that submits a job script.
	product, submit string
	// partitionVariable holds the partition that a job runs in.
	partitionVariable string
}

// A layout is the size of a job.
type layout struct {
	nodes, perNode int
}

func (j Job) scheduler() scheduler {
	if j.Site.UsesPBS() {
		return pbs{j}
	}
	return slurm{j}
}

// SchedulerName returns "Slurm" or "PBS".
func SchedulerName(site abi.Site) string {
	return Job{Site: site}.scheduler().names().product
}

// ScriptFlag returns the flag with which `stackbuild check` prints a site's job script.
func ScriptFlag(site abi.Site) string {
	return "--" + Job{Site: site}.scheduler().names().submit
}

// Partitions returns the scheduler's names for the site, or nil if it is not a partition.
func (j Job) Partitions() []string {
	return j.scheduler().partitions()
}

// PartitionVariable returns the name of the variable that holds one of Partitions inside a job.
func (j Job) PartitionVariable() string {
	return j.scheduler().names().partitionVariable
}
