package launch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A gpuScope is what the count of a request for GPUs refers to.
type gpuScope int

const (
	eachNode gpuScope = iota
	eachSocket
	eachTask
	wholeJob
)

// gpuScopes lists the options that can ask Slurm for GPUs.
var gpuScopes = map[string]gpuScope{
	"--gres":            eachNode,
	"--gpus-per-node":   eachNode,
	"--gpus-per-socket": eachSocket,
	"--gpus-per-task":   eachTask,
	"--tres-per-task":   eachTask,
	"--gpus":            wholeJob,
	"-G":                wholeJob,
}

// A gpuRequest is a site's own request for GPUs.
type gpuRequest struct {
	// option is the name of the option that makes it.
	option string
	scope  gpuScope
	// model is such as "a100:", with its colon, or is empty.
	model string
	count int
}

// gpuResource matches the entry for GPUs in a list of resources, and captures its model and count.
var gpuResource = regexp.MustCompile(`^(?:gres[:/])?gpu(?:[:=](.*))?$`)

// parseGPURequest reads an option such as --gres=gpu:a100:4,lscratch:10 or --gpus-per-node=4.
// Its count is 0 if the option asks for no GPUs.
func parseGPURequest(option option) gpuRequest {
	scope, canAsk := gpuScopes[option.name]
	if !canAsk {
		return gpuRequest{}
	}

	request := gpuRequest{option: option.name, scope: scope}
	for entry := range strings.SplitSeq(option.value, ",") {
		if option.is("--gres", "--tres-per-task") {
			match := gpuResource.FindStringSubmatch(entry)
			if match == nil {
				continue
			}
			entry = match[1]
		}
		start := strings.LastIndexAny(entry, ":=") + 1
		count, err := strconv.Atoi(entry[start:])
		if err != nil {
			// The entry names only a model, or nothing.
			count = 1
		}
		request.model = entry[:start]
		request.count += count
	}
	return request
}

// siteGPURequest returns the last of the site's requests for GPUs. Its count is 0 if there is none.
func (s slurm) siteGPURequest() gpuRequest {
	options := s.siteOptions()
	gres, _ := lastOption(options, "--gres")
	for _, candidate := range slices.Backward(options) {
		// A later --gres replaces an earlier one.
		isReplaced := candidate.is("--gres") && candidate.value != gres.value
		if request := parseGPURequest(candidate); request.count > 0 && !isReplaced {
			return request
		}
	}
	return gpuRequest{}
}

func (s slurm) gpuRanksPerNode() int {
	installed := s.job.Site.GPUsPerNode
	switch request := s.siteGPURequest(); {
	case request.count == 0:
		return installed
	case request.scope == eachNode:
		return request.count
	case request.scope == eachTask:
		return installed / request.count
	default:
		return installed
	}
}

// withGPURequest returns the site's options, changed if need be so that each of a node's ranks has a GPU.
func (s slurm) withGPURequest(ranksPerNode int, steps ...step) []option {
	options := s.siteOptions()
	if !s.job.UsesGPUs() {
		return options
	}

	request := s.siteGPURequest()
	sharesATask := slices.ContainsFunc(steps, func(step step) bool { return !step.rendezvous.spansNodes() })
	picksByLocalRank := slices.ContainsFunc(steps, func(step step) bool { return step.setsRankVariables })
	var added string
	switch {
	case request.count == 0:
		added = "--gpus-per-node=" + strconv.Itoa(ranksPerNode)
	case request.scope == wholeJob, request.scope == eachTask && sharesATask && request.option == "--gpus-per-task":
		// This count does not grow with the number of ranks.
		_, options = selectOptions(options, request.option)
		added = "--gpus-per-node=" + request.model + strconv.Itoa(ranksPerNode)
	case request.scope == eachTask && picksByLocalRank && !hasOption(options, "--gpu-bind"):
		// Each rank would otherwise see only its own GPU, and LOCAL_RANK would be no index of one.
		added = "--gpu-bind=none"
	default:
		return options
	}
	return append(parseOptions([]string{added}), options...)
}
