// Package launch writes the command lines and job scripts that start an image's ranks on a site. It runs nothing.
//
// A [Job] combines these choices:
//
//   - how the ranks find each other (rendezvous.go);
//   - the scheduler, Slurm or PBS (scheduler.go);
//   - the launcher, which is srun (slurm.go) or that of an MPI (mpiexec.go);
//   - the container's binds (container.go) and variables (variables.go), in the syntax that package runtimes supplies.
package launch

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/site/hostmpi"
)

// A Job is an image, or a Python environment, that is to run on a site.
type Job struct {
	Site abi.Site
	// Image is the name by which the site's runtime knows the image.
	Image string
	// Prefix is set, in place of Image, for an environment. It runs with no container.
	Prefix string
	// Python is the name of an environment's interpreter, and Variables are set for its programs, as NAME=VALUE.
	Python    string
	Variables []string

	Manifest abi.Manifest
	// HostMPI is nil unless binds put the host's MPI in place of the image's.
	HostMPI *hostmpi.Replacement
	// NCCL is nil unless NCCL is to use a network plugin.
	NCCL *NCCLPlugin
	// LibraryPath is the LD_LIBRARY_PATH of the image, or the one that the environment was audited with.
	LibraryPath string
	// OutsideJob is for a module's command on a node where the launcher does not run, such as a login node.
	OutsideJob bool
}

// Line quotes a command's arguments for a shell, and joins them.
func Line(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = quote.Shell(arg)
	}
	return strings.Join(quoted, " ")
}

// An invocation is a command whose first part may depend on the job that it runs in.
type invocation struct {
	// prefix is shell text, which may expand variables. It can be empty.
	prefix string
	args   []string
}

// String returns the invocation as a line of a shell script.
func (i invocation) String() string {
	return strings.TrimSpace(i.prefix + " " + Line(i.args))
}

// LaunchCommand returns the command line that runs a command on some ranks, or the image's test if that is nil.
// If the command prints a result for `pin --require-result`, the [Finished] line follows a successful run.
func (j Job) LaunchCommand(ranks int, command []string) []string {
	step := j.stepFor(command)
	line := j.scheduler().launch(j.ranksThatStart(ranks, step), step)

	script := strings.TrimSpace(line.prefix + ` "$@"`)
	switch {
	case printsResult(step.command):
		script += ` && echo "` + Finished + `"`
	case line.prefix == "":
		return line.args
	}
	return append([]string{"sh", "-c", script, "sh"}, line.args...)
}

// LaunchAdvice says where to run the line of LaunchCommand, and how it differs from what was asked for.
func (j Job) LaunchAdvice(ranks int, command []string) []string {
	step := j.stepFor(command)
	started := j.ranksThatStart(ranks, step)

	var advice []string
	if where := j.scheduler().whereToLaunch(started, step); where != "" {
		advice = append(advice, where)
	}
	switch {
	case started < ranks && step.rendezvous.isSingleRank():
		advice = append(advice, "the line starts one rank, because "+step.rendezvous.limit())
	case started < ranks:
		advice = append(advice, fmt.Sprintf(
			"the line starts %d of the %d ranks, one for each GPU of a node, because %s",
			started, ranks, step.rendezvous.limit()))
	case ranks > 1 && !step.spansNodes():
		advice = append(advice, "all the ranks run on one node, because "+step.rendezvous.limit())
	case ranks > 1 && j.UsesGPUs() && j.gpuRanksPerNode() == 0 && j.scheduler().placesRanks(step):
		advice = append(advice, "the line takes a node for each rank; to use more GPUs of each, "+
			"add gpus_per_node to the site")
	}
	return advice
}

// ranksThatStart reduces a number of ranks to what can form one world.
func (j Job) ranksThatStart(ranks int, step step) int {
	if step.rendezvous.isSingleRank() {
		return 1
	}
	if gpus := j.gpuRanksPerNode(); gpus > 0 && !step.spansNodes() {
		return min(ranks, gpus)
	}
	return ranks
}

// gpuRanksPerNode returns how many ranks of a node can each have a GPU, as NCCL requires.
// It returns 0 if the job uses no GPUs, or the site does not say how many it gets.
func (j Job) gpuRanksPerNode() int {
	if !j.UsesGPUs() {
		return 0
	}
	return j.scheduler().gpuRanksPerNode()
}

// spread returns the number of nodes for some ranks that each need a GPU, and the most ranks on any of them.
func (j Job) spread(ranks int, step step) layout {
	if !step.spansNodes() {
		return layout{nodes: 1, perNode: ranks}
	}
	nodes := divideUp(ranks, max(j.gpuRanksPerNode(), 1))
	return layout{nodes: nodes, perNode: divideUp(ranks, nodes)}
}

func divideUp(dividend, divisor int) int {
	return (dividend + divisor - 1) / divisor
}

// ModuleLine returns how a user starts the ranks of a module's python, which enters the image by itself.
// N stands for the number of ranks, and PER_NODE for the number on each node.
func (j Job) ModuleLine() string {
	step := j.stepFor([]string{"python"})
	if !step.spansNodes() {
		line := Line(step.inContainer("N", nil))
		if option := j.moduleSrunOption(); option != "" {
			return "srun --ntasks=1 " + option + " " + line
		}
		return line
	}

	line := j.scheduler().moduleLauncher(step)
	if option := j.moduleSrunOption(); option != "" {
		line += " " + option
	}
	if step.setsRankVariables {
		line += " " + RankProgram
	}
	return line + " python"
}

func (j Job) hasMPI() bool {
	return j.Manifest.MPI != nil
}

func (j Job) hasHorovod() bool {
	return slices.ContainsFunc(j.Manifest.Extensions, func(extension abi.Extension) bool {
		return extension.Name == "horovod"
	})
}

// HasMPIOrHorovod reports whether the image has collectives other than its framework's.
func (j Job) HasMPIOrHorovod() bool {
	return j.hasMPI() || j.hasHorovod()
}

func (j Job) hasPyTorch() bool {
	return j.Manifest.Framework.Name == frameworks.PyTorch
}

// distributed returns what the framework needs besides PyTorch's variables for its ranks to meet, or nil.
func (j Job) distributed() *frameworks.Distributed {
	return frameworks.Get(j.Manifest.Framework.Name).Distributed
}

// UsesGPUs reports whether the image can use GPUs and the site has some.
func (j Job) UsesGPUs() bool {
	siteHasGPUs := j.Site.HasNVIDIAGPUs() || j.Site.HasAMDGPUs() || j.Site.GPUsPerNode > 0
	return siteHasGPUs && (j.mayUseCUDA() || j.mayUseROCm())
}
