package recipe

import (
	"cmp"
	"slices"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// packagingTools are in every image, and a compile uses the image's copies.
var packagingTools = []string{"packaging", "pip", "setuptools", "wheel"}

// ExtensionInput names the input of a lock that holds an extension's source.
func ExtensionInput(name string) string {
	return stack.ExtensionAttribute + name
}

// BuildRequiresInput names the input of a lock that holds the wheels which only an extension's compile needs.
func BuildRequiresInput(name string) string {
	return ExtensionInput(name) + "/build"
}

// ExtensionRequest asks for an extension's source. archive is the user's own, for a source that is on no index.
func ExtensionRequest(declared stack.Cell, extension stack.Extension, archive lock.File) lock.Request {
	spec := cmp.Or(extension.Sdist.String(), extension.Package())
	request := lock.Request{
		Kind:         lock.Sdist,
		Groups:       []lock.Group{group(ExtensionGroup, spec)},
		Subdirectory: extension.Subdir,
	}
	if extension.Sdist.Name == "" {
		request.UserFile = archiveID(archive)
		return request
	}
	request.Searched = searchedIndexes(declared)
	request.Policy = declared.Policy
	// The block asks for a source, whatever the user's files say about other packages.
	request.Policy.OnlyBinary = nil
	if index := declared.IndexOf(extension.Sdist.Name); index != nil {
		request.Indexes = map[string]string{extension.Sdist.Name: index.Name}
	}
	return request
}

// ExtensionRequiring returns the input of the first extension that requires a package, or "".
func ExtensionRequiring(build plan.Build, pkg string) string {
	for _, extension := range build.Extensions {
		if requiresPackage(build, extension, pkg) {
			return ExtensionInput(extension.Name)
		}
	}
	return ""
}

// extensionRequests asks for the wheels that only the extensions' compiles need. It never returns nil.
func extensionRequests(build plan.Build) map[string]lock.Request {
	requests := map[string]lock.Request{}
	for _, extension := range build.Extensions {
		// An extension that is resolved with the user's requirements must not move their versions, so it gets
		// packaging tools of its own. They still have to suit the framework, which its build imports.
		// The same goes for the packages of a vendor image.
		tools := packagingTools
		var caps []string
		if extension.Required || build.Vendor != nil {
			tools = nil
			caps = build.Caps
		}
		// A compile takes these from the image. An extension must be compiled against the numpy that it will run with.
		inImage := slices.Concat(
			compiledPackages(build), tools, []string{build.Wheel.Package, numPyPackage, "oldest-supported-numpy"},
		)

		specs := slices.DeleteFunc(buildRequirements(build, extension), func(spec string) bool {
			pkg := lock.PackageOf(spec)
			return slices.Contains(inImage, pkg) || frameworks.OwnerOf(pkg) == build.Wheel.Name ||
				frameworks.Conflict(pkg, build.Wheel.Package)
		})
		if len(specs) == 0 {
			continue
		}
		request := newBuildRequiresRequest(build, specs)
		request.Overrides = excludingOverrides(inImage...)
		request.Constraints = slices.Concat(request.Constraints, caps)
		requests[BuildRequiresInput(extension.Name)] = request
	}
	return requests
}

// requiredSpecs returns what the extensions require of the image, and the resolver would not find by itself:
// what they need to run, and the releases of the packaging tools that their compiles need.
func requiredSpecs(build plan.Build) []string {
	var specs []string
	for _, extension := range build.Extensions {
		if extension.Required {
			specs = append(specs, addedRequirements(build, extension)...)
			continue
		}
		specs = append(specs, runRequirements(build, extension)...)
		for _, spec := range buildRequirements(build, extension) {
			if build.Vendor == nil && slices.Contains(packagingTools, lock.PackageOf(spec)) {
				specs = append(specs, spec)
			}
		}
	}

	compiled := compiledPackages(build)
	specs = slices.DeleteFunc(specs, func(spec string) bool {
		pkg := lock.PackageOf(spec)
		// An extension that asks for tensorflow runs on tensorflow-cpu.
		isOtherBuildOfFramework := frameworks.OfPackage(pkg) == build.Wheel.Name && pkg != build.Wheel.Package
		return isOtherBuildOfFramework || slices.Contains(compiled, pkg)
	})
	return set.Sorted(specs)
}

// packageOf returns the name of the Python package that an extension builds.
func packageOf(extension plan.Extension) string {
	return cmp.Or(extension.Metadata.Name, extension.Package())
}

// compiledPackages lists the packages that must never be installed from a wheel, whatever requires them.
func compiledPackages(build plan.Build) []string {
	if len(build.Extensions) == 0 {
		return nil
	}
	var names []string
	for _, extension := range build.Extensions {
		names = append(names, packageOf(extension))
	}
	return append(names, horovodPackage)
}

// separatelyLockedPackages lists those of [compiledPackages] whose sources are not resolved with the wheels.
func separatelyLockedPackages(build plan.Build) []string {
	var names []string
	for _, extension := range build.Extensions {
		if !extension.Required {
			names = append(names, packageOf(extension))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return append(names, horovodPackage)
}

// wronglyRequiredPackages lists what the extensions among the wheels declare, and their built-in recipes ignore.
func wronglyRequiredPackages(build plan.Build) []string {
	var names []string
	for _, extension := range build.Extensions {
		for _, pkg := range extension.Recipe().Ignores {
			if extension.Required && !namesPackage(addedRequirements(build, extension), pkg) {
				names = append(names, pkg)
			}
		}
	}
	return names
}
