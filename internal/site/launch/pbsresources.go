package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// siteResource returns the value of a resource that one of the site's -l options asks for.
func (p pbs) siteResource(name string) (string, bool) {
	options, _ := p.siteOptions()
	lists, _ := selectOptions(options, "-l")
	for _, list := range lists {
		if value, found := findResource(strings.Split(list.value, ","), name); found {
			return value, true
		}
	}
	return "", false
}

// findResource returns the value of the first entry that has the form NAME=VALUE, with one of the names.
func findResource(entries []string, names ...string) (string, bool) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if slices.Contains(names, strings.TrimSpace(name)) {
			return strings.TrimSpace(value), true
		}
	}
	return "", false
}

// siteChunk returns the resources of each node in the site's own select statement.
func (p pbs) siteChunk() []string {
	statement, _ := p.siteResource("select")
	first, _, _ := strings.Cut(statement, "+")
	return slices.DeleteFunc(strings.Split(first, ":"), func(entry string) bool {
		return !strings.Contains(entry, "=")
	})
}

// gpuResources are the names under which sites count the GPUs of a chunk.
var gpuResources = []string{"ngpus", "gpus", "naccelerators"}

func (p pbs) gpuRanksPerNode() int {
	value, _ := findResource(p.siteChunk(), gpuResources...)
	if count, err := strconv.Atoi(value); err == nil && count > 0 {
		return count
	}
	return p.job.Site.GPUsPerNode
}

// siteSetsSize reports whether the site asks for nodes in a way that cannot be resized: with several kinds of chunk,
// or with the older resources that PBS does not allow beside a select statement.
func (p pbs) siteSetsSize() bool {
	if statement, found := p.siteResource("select"); found {
		return strings.Contains(statement, "+")
	}
	return slices.ContainsFunc([]string{"nodes", "ncpus", "ngpus"}, func(name string) bool {
		_, found := p.siteResource(name)
		return found
	})
}

func (p pbs) siteLayout() layout {
	if !p.siteSetsSize() {
		return layout{}
	}
	request, _ := p.siteResource("nodes")
	count, _, _ := strings.Cut(request, ":")
	nodes, _ := strconv.Atoi(count)
	return layout{nodes: nodes}
}

// chunkResources are resources of a node. Beside a select statement, PBS takes them only inside it.
var chunkResources = []string{"mem", "vmem", "arch", "host", "vnode"}

// request returns the options for qsub that ask for a job of some size, followed by the site's other options.
// Nothing is given twice, because in a script qsub takes the first of two resources, but the last of two options.
func (p pbs) request(size layout) []option {
	options, _ := p.siteOptions()
	if p.siteSetsSize() {
		return options
	}

	own := []string{"-l select=" + p.selectStatement(size)}
	if _, isPlaced := p.siteResource("place"); !isPlaced && size.nodes > 1 {
		// Otherwise several chunks may share a node.
		own = append(own, "-l place=scatter")
	}
	return append(parseOptions(own), withoutResources(options, append([]string{"select"}, chunkResources...))...)
}

// selectStatement asks for one chunk on each node. It keeps what the site's own statement says of a chunk.
func (p pbs) selectStatement(size layout) string {
	chunk := slices.DeleteFunc(p.siteChunk(), func(entry string) bool { return strings.HasPrefix(entry, "mpiprocs=") })
	if _, hasOwn := p.siteResource("select"); !hasOwn {
		chunk = append(chunk, fmt.Sprintf("ncpus=%d", size.perNode))
	}
	chunk = append(chunk, fmt.Sprintf("mpiprocs=%d", size.perNode))
	if _, hasGPUs := findResource(chunk, gpuResources...); p.job.UsesGPUs() && !hasGPUs {
		chunk = append(chunk, fmt.Sprintf("ngpus=%d", size.perNode))
	}
	for _, name := range chunkResources {
		if value, found := p.siteResource(name); found {
			chunk = append(chunk, name+"="+value)
		}
	}
	return strconv.Itoa(size.nodes) + ":" + strings.Join(chunk, ":")
}

// withoutResources removes some resources from the lists of the -l options.
func withoutResources(options []option, names []string) []option {
	var kept []option
	for _, each := range options {
		if !each.is("-l") {
			kept = append(kept, each)
			continue
		}
		entries := slices.DeleteFunc(strings.Split(each.value, ","), func(entry string) bool {
			_, isNamed := findResource([]string{entry}, names...)
			return isNamed
		})
		if len(entries) > 0 {
			list := strings.Join(entries, ",")
			kept = append(kept, option{name: "-l", value: list, args: []string{"-l", list}})
		}
	}
	return kept
}
