package stack

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/base/spelling"
)

// A needsGraph maps each name that a needs attribute may list to the names that it needs in turn.
type needsGraph map[string][]string

// checkNeeds reports the first of some blocks whose needs do not pass [needsGraph.check].
func (d *decoder) checkNeeds(blocks hcl.Blocks, graph needsGraph, kind string) {
	for _, block := range blocks {
		if err := graph.check(block.Labels[0], kind); err != nil {
			d.invalid(block.DefRange, "needs", err)
			return
		}
	}
}

// check returns an error if the needs of a name lead to an unknown name or to a cycle.
// kind describes what an unknown name was taken for, as in "an extension".
func (g needsGraph) check(name, kind string) error {
	return g.follow([]string{name}, kind, map[string]bool{})
}

// follow goes depth first from the last name of a chain of needs. The names in checked need no second visit.
func (g needsGraph) follow(chain []string, kind string, checked map[string]bool) error {
	last := chain[len(chain)-1]
	for _, name := range g[last] {
		if _, known := g[name]; !known {
			return fmt.Errorf("%s needs %s that the stack does not have: %s",
				last, kind, spelling.Suggest(name, slices.Sorted(maps.Keys(g))))
		}
		if slices.Contains(chain, name) {
			return fmt.Errorf("%s needs %s; remove one of these needs", strings.Join(chain, " needs "), name)
		}
		if checked[name] {
			continue
		}
		if err := g.follow(append(slices.Clip(chain), name), kind, checked); err != nil {
			return err
		}
		checked[name] = true
	}
	return nil
}
