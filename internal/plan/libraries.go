package plan

import (
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// DescribeLibrary names a library, its release if that is known, its source, and what it needs.
func DescribeLibrary(library stack.Library) string {
	source := library.Archive.FileName
	if library.Dir != nil {
		source = library.Dir.Source
	}
	text := strings.TrimSpace(library.Name+" "+library.Version) + " from " + source
	if len(library.Needs) > 0 {
		text += " with " + strings.Join(library.Needs, ", ")
	}
	return text
}

// checkLibrariesFitWheel reports each library that needs CUDA, if the framework has none.
func (p subproblem) checkLibrariesFitWheel() []abi.Finding {
	var findings []abi.Finding
	for _, library := range p.settings.Libraries {
		if library.NeedsCUDA() && p.isKnownToLackCUDA() {
			findings = append(findings, libraryError(library,
				`choose a CUDA build of the framework, or remove its "cuda" need and any --with-cuda`,
				"needs CUDA, and "+p.release.requirement+" has none"))
		}
	}
	return findings
}

// checkLibrariesNeedNoMPI reports each library that needs an MPI.
func (p subproblem) checkLibrariesNeedNoMPI() []abi.Finding {
	var findings []abi.Finding
	for _, library := range p.settings.Libraries {
		if library.NeedsMPI() {
			findings = append(findings, libraryError(library,
				`choose an MPI, or remove its "mpi" need and any --with-mpi`,
				"needs an MPI, and the cell has none"))
		}
	}
	return findings
}

func libraryError(library stack.Library, fix, problem string) abi.Finding {
	finding := errorFinding(rules.Unsupported, fix, "the library %s %s", library.Name, problem)
	finding.Location = library.Location
	// The rule's source is about Horovod.
	finding.Source = ""
	return finding
}
