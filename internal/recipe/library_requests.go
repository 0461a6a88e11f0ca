package recipe

import (
	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// LibraryInput names the input of a lock that holds a library's source.
func LibraryInput(name string) string {
	return stack.LibraryAttribute + name
}

// libraryBuildInput names the input of a lock that holds the conda packages which only a library's compile needs.
func libraryBuildInput(name string) string {
	return LibraryInput(name) + "/build"
}

// libraryRequests asks for the tools that compile the stack's libraries.
func libraryRequests(build plan.Build) map[string]lock.Request {
	requests := map[string]lock.Request{}
	for _, library := range build.Declared.Libraries {
		requests[libraryToolsInput] = condaRequest(group(libraryToolsGroup,
			"autoconf", "automake", "diffutils", "libtool", "m4", "make", "patch", "perl", "pkg-config", "python=3.12"))
		if len(library.BuildConda) > 0 {
			requests[libraryBuildInput(library.Name)] = condaRequest(group(buildRequiresGroup, library.BuildConda...))
		}
	}
	return requests
}

// librarySpecs asks for the packages that the stack's libraries link against.
func librarySpecs(build plan.Build) []string {
	var specs []string
	for _, library := range build.Declared.Libraries {
		specs = set.Sorted(specs, []string{"libgcc-ng", "libstdcxx-ng"},
			library.Conda, featureSpecs(library.Configure, build.Declared.Libraries))
	}
	return specs
}

// replacedPackages names the conda packages that the stack's libraries take the place of.
func replacedPackages(build plan.Build) []string {
	var names []string
	for _, library := range build.Declared.Libraries {
		stem := library.Stem()
		// conda-forge splits libfabric, for example, into libfabric, libfabric1 and libfabric-devel.
		own := []string{stem, "lib" + stem, "lib" + stem + "1", "lib" + stem + "-devel"}
		names = set.Sorted(names, own, library.Replaces)
	}
	return names
}
