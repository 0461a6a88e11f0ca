package recipe

import (
	"slices"

	"stackbuild/internal/base/set"
	"stackbuild/internal/plan"
)

// A compile can take hours, so it must not depend on a whole layer of the user's packages. A quick step copies out
// the packages that the extension requires, and the compile is cached by the content of that copy.

const (
	// selectedDir is the directory of a selection's output that holds the packages, at their paths in the image.
	selectedDir = "packages"
	// selectedMount is where scripts/compile-extension.sh looks for them.
	selectedMount = "/packages"
)

// addSelection adds the step that selects the user's packages for the compile of an extension, and returns the mount
// through which the compile gets them. It returns none if the layers that every compile has are enough.
// compiled are the steps of Horovod and of the other extensions that the compile needs.
func (b *builder) addSelection(extension plan.Extension, compiled []Name) []Mount {
	extensions := []plan.Extension{extension}
	for _, other := range b.build.Extensions {
		if slices.Contains(compiled, compileStepOf(other)) || slices.Contains(compiled, prebuiltLayerOf(other)) {
			extensions = append(extensions, other)
		}
	}

	var layers []Name
	requirements := namesOf(b.plainSourcesOf(FrameworkGroup, requiredGroup))
	for _, needed := range extensions {
		layers = set.Sorted(layers, b.layersWithRequirementsOf(needed))
		requirements = set.Sorted(requirements, b.allRunRequirements(needed))
	}
	// A resolved extension always has the mount, so that the stack's first wheel does not change its compile.
	if len(layers) == 0 && !extension.Required {
		return nil
	}

	var mounts []Mount
	for _, name := range layers {
		mounts = append(mounts, selectionMountOf(name))
	}
	files := scripts("select_packages.py", "extension_wheel.py")
	files["requirements.json"] = mustMarshal(append([]string{}, requirements...))

	step := Step{
		Name:    selectionStepOf(extension),
		Title:   "select the packages for " + extension.Name,
		Root:    slices.Concat(b.pythonRoot, b.present(frameworkLayer, requiredLayer), compiled),
		Mounts:  mounts,
		Scripts: files,
		Command: []string{
			stackPython, "/recipe/select_packages.py", "/recipe/requirements.json", "/layers", "/out/" + selectedDir,
		},
		Env:          stepEnv(),
		Intermediate: true,
	}
	b.addSteps(step)
	return []Mount{{From: step.Name, At: selectedMount, Dir: selectedDir}}
}

// selectionMountOf offers a layer to a selection.
func selectionMountOf(name Name) Mount {
	return Mount{From: name, At: "/layers/" + string(name)}
}

// layersWithRequirementsOf returns the layers that may hold an extension's requirements, besides those that every
// compile has.
func (b *builder) layersWithRequirementsOf(extension plan.Extension) []Name {
	requirements := b.allRunRequirements(extension)
	isRequired := func(pkg plan.LocalPackage) bool { return namesPackage(requirements, pkg.Metadata.Name) }
	switch {
	case slices.ContainsFunc(b.build.LocalPackages, isRequired):
		return b.present(packagesLayer, sourcePackagesStep, membersStep, projectStep)
	case extension.Required:
		return b.present(packagesLayer, sourcePackagesStep)
	}
	return b.builtFromSources(FrameworkGroup, requiredGroup)
}

// allRunRequirements returns [runRequirements], with those on a URL if the extension was resolved with the wheels.
func (b *builder) allRunRequirements(extension plan.Extension) []string {
	requirements := runRequirements(b.build, extension)
	if resolved, found := resolvedSourceOf(b.build, b.inputs, extension); found {
		return append(requirements, resolved.Requires...)
	}
	return requirements
}

func namesOf(sources []source) []string {
	var names []string
	for _, s := range sources {
		names = append(names, s.Name)
	}
	return names
}
