package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// Failure is the line that a job script prints if one of its steps fails,
	// so that its output cannot be mistaken for that of a passed test.
	Failure = "stackbuild: this job failed"

	// Finished is the line that a job prints once all of its launchers have exited with 0. The self-test cannot
	// print it, because a rank may still crash, or the job be cancelled, after the first rank has reported.
	Finished = "stackbuild: this job finished"
)

// Script returns a job script for the site's scheduler that runs a command on several nodes, or on one if nothing
// can start ranks on the others. If the command is nil, the script runs the image's tests.
func (j Job) Script(nodes int, command []string) string {
	scheduler := j.scheduler()
	size, steps := j.planScript(nodes, command)

	lines := append([]string{"#!/bin/bash"}, scheduler.directives(size, steps, command == nil)...)
	lines = append(lines, "set -euo pipefail", `trap 'echo "`+Failure+`"' ERR`)
	lines = append(lines, scheduler.setup()...)
	if definition := j.Definition(); definition != nil {
		lines = append(lines, "", definition.ShellCommand())
	}
	for _, step := range steps {
		lines = append(lines, "")
		stepSize := size
		if !step.spansNodes() {
			lines = append(lines, "# This runs on one node, because "+step.rendezvous.limit()+".")
			stepSize = layout{nodes: 1, perNode: j.ranksThatStart(size.perNode, step)}
		}
		lines = append(lines, scheduler.run(stepSize, step).String())
	}
	lines = append(lines, "", `echo "`+Finished+`"`)
	return strings.Join(lines, "\n") + "\n"
}

// ScriptAdvice says how the script of Script falls short of what was asked for.
func (j Job) ScriptAdvice(nodes int, command []string) []string {
	size, steps := j.planScript(nodes, command)
	var advice []string
	if nodes > 1 && !slices.ContainsFunc(steps, step.spansNodes) {
		advice = append(advice, "the script asks for one node, because "+steps[0].rendezvous.limit())
	}
	if j.scheduler().siteSetsSize() {
		advice = append(advice, "the site's own options set the size of the job, so --nodes has no effect")
	}
	ranks := cmp.Or(j.scheduler().siteLayout().perNode, size.perNode)
	if gpus := j.gpuRanksPerNode(); command != nil && gpus > 0 && ranks > gpus {
		advice = append(advice, fmt.Sprintf("take --ntasks-per-node out of the site's sbatch, "+
			"since NCCL fails if %d ranks share %d GPUs", ranks, gpus))
	}
	if command != nil || !j.hasSelfTest() {
		return advice
	}

	if size.nodes*ranks == 1 {
		fix := "give --nodes 2"
		if !slices.ContainsFunc(steps, step.spansNodes) {
			fix = "build the image with an MPI"
		}
		advice = append(advice, "the script tests one rank; for a result that pin accepts, "+fix)
	}
	if j.hasPyTorch() && j.UsesGPUs() && !j.Manifest.CanTestTorchDistributed() {
		advice = append(advice, "this image's self-test cannot test torch.distributed over NCCL; "+
			"build the image again to get one that can")
	}
	return advice
}

// planScript returns the size of a script's job, and its steps.
func (j Job) planScript(nodes int, command []string) (layout, []step) {
	nodes = cmp.Or(j.scheduler().siteLayout().nodes, nodes)
	steps := []step{j.newStep(command, true)}
	if command == nil {
		steps = j.testSteps(nodes)
	}

	if !slices.ContainsFunc(steps, step.spansNodes) {
		nodes = 1
	}

	// Each GPU gets one rank. Where GPUs set no limit, a world gets the two ranks that it takes to communicate.
	size := layout{nodes: nodes, perNode: j.gpuRanksPerNode()}
	switch {
	case steps[0].rendezvous == alone:
		size.perNode = 1
	case size.perNode > 0:
	case nodes == 1 || !steps[0].spansNodes():
		size.perNode = 2
	default:
		size.perNode = 1
	}
	return size, steps
}
