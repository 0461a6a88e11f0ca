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
	eachTask
	// unscalable is a count for each socket or for the whole job, which does not tell how many GPUs a node gets.
	unscalable
)

// gpuScopes lists the options that can ask Slurm for GPUs.
var gpuScopes = map[string]gpuScope{
	"--gres":            eachNode,
	"--gpus-per-node":   eachNode,
	"--gpus-per-socket": unscalable,
	"--gpus-per-task":   eachTask,
	"--tres-per-task":   eachTask,
	"--gpus":            unscalable,
	"-G":                unscalable,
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
		request.model = strings.ReplaceAll(entry[:start], "=", ":")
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
	// With a request for each task, a rank sees only its own GPU, so LOCAL_RANK is no index of one.
	// And where one task holds all the ranks, it gets too few.
	needsNodesGPUs := slices.ContainsFunc(steps, func(step step) bool {
		return step.setsRankVariables || !step.spansNodes()
	})
	count := ranksPerNode
	switch {
	case request.count == 0:
	case request.scope == unscalable:
		options = withoutGPURequest(options, request)
	case request.scope == eachTask && needsNodesGPUs:
		options = withoutGPURequest(options, request)
		count *= request.count
	default:
		return options
	}
	return append(parseOptions([]string{"--gpus-per-node=" + request.model + strconv.Itoa(count)}), options...)
}

// withoutGPURequest removes a request from some options. It keeps any other resources that share its option.
func withoutGPURequest(options []option, request gpuRequest) []option {
	removed, options := selectOptions(options, request.option)
	if request.option != "--tres-per-task" {
		return options
	}
	others := slices.DeleteFunc(strings.Split(removed[len(removed)-1].value, ","), gpuResource.MatchString)
	if len(others) == 0 {
		return options
	}
	return append(options, parseOptions([]string{request.option + "=" + strings.Join(others, ",")})...)
}
