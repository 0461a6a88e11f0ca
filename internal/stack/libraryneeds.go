package stack

import (
	"fmt"
	"slices"
)

// impliedNeeds names what a library's options enable, as "--with-cuda" does CUDA.
func impliedNeeds(library Library, all []Library) []string {
	needs := slices.DeleteFunc(library.Configure.enabledLibraries(all), func(name string) bool {
		return name == library.Name
	})
	for _, need := range []string{NeedMPI, NeedCUDA} {
		if library.Configure.With(need) {
			needs = append(needs, need)
		}
	}
	return needs
}

func libraryGraph(libraries []Library) needsGraph {
	graph := needsGraph{NeedMPI: nil, NeedCUDA: nil}
	for _, library := range libraries {
		graph[library.Name] = library.Needs
	}
	return graph
}

// checkMPINeeds checks the needs of each mpi block that a stack uses against the stack's libraries.
func (d *decoder) checkMPINeeds(m matrix) {
	for _, name := range m.values[MPI] {
		source, isBlock := m.MPIs[name]
		if !isBlock || d.failed() {
			continue
		}
		graph := libraryGraph(m.Libraries)
		graph[NeedMPI] = source.LibrariesUsed(m.Libraries)
		if err := graph.check(NeedMPI, "a library"); err != nil {
			d.invalid(m.attributeRanges[string(MPI)], "needs", fmt.Errorf("with the mpi block %q, %w", name, err))
		}
	}
}
