package recipe

import (
	"slices"
	"strings"

	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

// requiresPackage reports whether an extension needs a package, either to run or to compile.
func requiresPackage(build plan.Build, extension plan.Extension, pkg string) bool {
	return namesPackage(slices.Concat(runRequirements(build, extension), buildRequirements(build, extension)), pkg)
}

// namesPackage reports whether any of specs is a requirement on a package.
func namesPackage(specs []string, pkg string) bool {
	return slices.ContainsFunc(specs, func(spec string) bool { return lock.PackageOf(spec) == pkg })
}

// runRequirements returns what an extension needs to run, according to its source, its built-in recipe and its block.
func runRequirements(build plan.Build, extension plan.Extension) []string {
	ignored := extension.Recipe().Ignores
	var specs []string
	for _, spec := range extension.Metadata.Requires {
		if !slices.Contains(ignored, lock.PackageOf(spec)) {
			specs = append(specs, spec)
		}
	}
	return append(specs, addedRequirements(build, extension)...)
}

// addedRequirements returns what an extension needs to run, and its source does not declare.
func addedRequirements(build plan.Build, extension plan.Extension) []string {
	return slices.Concat(builtInRequirements(build, extension), extension.Requires)
}

// builtInRequirements returns the requirements of an extension's built-in recipe, with their placeholders filled in.
func builtInRequirements(build plan.Build, extension plan.Extension) []string {
	builtIn := extension.Recipe()
	var templates []string
	// A checkout may be the whole project, and not the part that the recipe is for.
	if extension.Metadata.Name == extension.Package() && extension.Metadata.Version != "" {
		templates = append(templates, builtIn.Requires...)
	}
	if usesCUDA(extension) {
		templates = append(templates, builtIn.CUDARequires...)
	}

	cuda := version.Truncate(build.Wheel.CUDA, 1)
	// From CUDA 13 on, the names of NVIDIA's wheels have no suffix.
	suffix := "-cu" + cuda
	if version.Major(cuda) >= 13 {
		suffix = ""
	}
	placeholders := strings.NewReplacer("{version}", extension.Metadata.Version, "{cuda}", cuda, "{-cu}", suffix)

	var specs []string
	for _, template := range templates {
		specs = append(specs, placeholders.Replace(template))
	}
	return specs
}

// buildRequirements returns what an extension needs to compile. An entry of the block's build_requires replaces the
// source's own for that package, which is often pinned too tightly.
func buildRequirements(build plan.Build, extension plan.Extension) []string {
	extra := build.Declared.ExtraBuildRequires[packageOf(extension)]
	var specs []string
	for _, spec := range slices.Concat(extension.Metadata.BuildRequires, extension.Recipe().BuildRequires, extra) {
		if !namesPackage(extension.BuildRequires, lock.PackageOf(spec)) {
			specs = append(specs, spec)
		}
	}
	return append(specs, extension.BuildRequires...)
}
