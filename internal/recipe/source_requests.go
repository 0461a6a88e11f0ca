package recipe

import (
	"slices"
	"strings"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

const (
	numPyPackage = "numpy"

	// These surround a package's name in that of its [SourceBuildInput].
	sourceBuildPrefix = "package/"
	sourceBuildSuffix = "/build"
)

// SourceBuildInput names the input of a lock that holds the wheels which build a source package or a local package.
func SourceBuildInput(pkg string) string {
	return sourceBuildPrefix + pkg + sourceBuildSuffix
}

// PackageBuiltWith returns the package of a [SourceBuildInput]. ok is false for any other input.
func PackageBuiltWith(input string) (pkg string, ok bool) {
	rest, ok := strings.CutPrefix(input, sourceBuildPrefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(rest, sourceBuildSuffix)
}

// sourceBuildRequests asks for the build requirements of each plain source. It never returns nil.
// A request does not mention its source, so that sources with the same requirements are resolved only once.
func sourceBuildRequests(build plan.Build) map[string]lock.Request {
	requests := map[string]lock.Request{}
	for _, source := range plainSources(build) {
		specs := slices.Concat(source.BuildRequires, build.Declared.ExtraBuildRequires[source.Name])
		if len(specs) == 0 {
			continue
		}
		request := newBuildRequiresRequest(build, specs)
		if source.Native && build.NumPy != "" {
			// A module that is compiled against one numpy may not load under another.
			request.Overrides = []string{numPyPackage + "==" + build.NumPy}
		}
		requests[SourceBuildInput(source.Name)] = request
	}
	return requests
}

// newBuildRequiresRequest asks for wheels that only a build needs.
func newBuildRequiresRequest(build plan.Build, specs []string) lock.Request {
	return lock.Request{
		Kind:        lock.Wheel,
		Python:      build.Python.Minor,
		Groups:      []lock.Group{group(buildRequiresGroup, set.Sorted(specs)...)},
		Indexes:     indexesByPackage(build.Declared),
		Searched:    searchedIndexes(build.Declared),
		Policy:      wheelsOnlyPolicy(build.Declared),
		Constraints: build.Declared.BuildConstraints,
	}
}

// plainSources returns the source packages and local packages for which [isPlain] holds.
func plainSources(build plan.Build) []sdist.Metadata {
	sources := slices.Clone(build.SourcePackages)
	for _, local := range build.LocalPackages {
		sources = append(sources, local.Metadata)
	}
	return slices.DeleteFunc(sources, func(source sdist.Metadata) bool { return !isPlain(build, source.Name) })
}

// isPlain reports whether a source is built as pip would build it, and not as an extension or as Horovod.
func isPlain(build plan.Build, pkg string) bool {
	return pkg != horovodPackage && !slices.Contains(compiledPackages(build), pkg)
}

// hasNativeSources reports whether any plain source needs a compiler and the build tools.
func hasNativeSources(build plan.Build) bool {
	return slices.ContainsFunc(plainSources(build), func(source sdist.Metadata) bool { return source.Native })
}
