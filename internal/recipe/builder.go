package recipe

import (
	"slices"

	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

// New returns the recipe for a build whose inputs are locked.
// Its environment lacks the variables that conda packages set: see [Recipe.Activation].
func New(build plan.Build, inputs lock.Cell) Recipe {
	return NewActivated(build, inputs, nil)
}

// NewActivated is like [New], but adds the variables that the recipe's [Recipe.Activation] reported.
func NewActivated(build plan.Build, inputs lock.Cell, activation map[string]string) Recipe {
	if inputs[lock.FromInput].Image != nil {
		return newDerived(build, inputs)
	}
	defaults := defaultEnv(build, inputs[lock.BaseInput].Image)
	b := newBuilder(build, inputs, allLayers(build, inputs), setVariables(defaults, activation))
	b.pythonRoot = []Name{systemLayer, pythonLayer}

	// These are the image's layers, lowest first. A call adds nothing if the build does not need its layers.
	b.addOperatingSystem()
	b.addWithBytecode(pythonLayer)
	b.addIfPresent(mpiLayer, fabricLayer)
	b.addLibraries()
	b.addIfPresent(cudaLayer, cudaWheelsLayer)
	b.addJITCompiler()
	b.addWithBytecode(frameworkLayer)
	b.addSourceOnlyPackages()
	b.addSourceBuilds()
	b.addHorovod()
	b.addWithBytecode(requiredLayer)
	b.addExtensions(isSeparatelyLocked)
	b.addIfPresent(selfTestLayer, constraintsLayer, aliasLayer)
	b.addWithBytecode(condaLayer)
	b.addWithBytecode(packagesLayer)
	b.addIfPresent(sourcePackagesStep)
	b.addExtensions(isSourcePackage)
	b.addActivation(defaults)
	b.addDevelTools()
	root := b.addCopiesAndCommands()
	root = b.addGPUTools(root)
	root = b.addDriverSelector(root)
	root = b.addLinkerCache(root)
	b.addTests(root)

	b.dropUnusedLayers()
	return b.recipe
}

// newDerived returns the recipe for a stack that adds to a pinned image. The layers for a Python, the self-test and
// extensions are there only if that is a vendor image.
func newDerived(build plan.Build, inputs lock.Cell) Recipe {
	env := inputs[lock.FromInput].Image.Env
	if build.Vendor != nil {
		env = vendorEnv(build.Vendor, env)
	}
	b := newBuilder(build, inputs, derivedLayers(build, inputs), setVariables(env, tritonEnv(build)))
	b.pythonRoot = b.present(baseLayer, pythonLayer)

	b.addToImage(b.pythonRoot...)
	b.addIfPresent(cudaWheelsLayer)
	b.addWithBytecode(requiredLayer)
	b.addSourceBuilds()
	b.addExtensions(isSeparatelyLocked)
	b.addIfPresent(selfTestLayer, constraintsLayer, aliasLayer)
	b.addWithBytecode(packagesLayer)
	b.addIfPresent(sourcePackagesStep)
	b.addExtensions(isSourcePackage)
	root := b.addCopiesAndCommands()
	root = b.addGPUTools(root)
	root = b.addLinkerCache(root)
	b.addTests(root)

	if build.Vendor != nil {
		b.adaptToVendor()
	}
	return b.recipe
}

// A builder puts a recipe together, from the bottom of the image up. The recipe has all of its Layers from the start.
// The add methods put some of them into the image, and append the steps.
type builder struct {
	build  plan.Build
	inputs lock.Cell
	recipe Recipe
	// pythonRoot is the smallest root filesystem in which Python runs.
	pythonRoot []Name
	// extensionNeeds holds, for each extension that has been added, its compile and those that it depends on.
	extensionNeeds map[string][]Name
}

// newBuilder starts a recipe. Its environment is env, with the stack's own variables added.
func newBuilder(build plan.Build, inputs lock.Cell, layers []Layer, env []string) *builder {
	recipe := Recipe{Platform: build.Platform, Layers: layers, SitePackages: sitePackages(build)}
	recipe.Env, recipe.UnsetVariables = withDeclaredEnv(env, build.Declared.Env)
	return &builder{build: build, inputs: inputs, recipe: recipe, extensionNeeds: map[string][]Name{}}
}

// isDerived reports whether the image builds on a pinned image, which may be a vendor's.
func (b *builder) isDerived() bool {
	return b.inputs[lock.FromInput].Image != nil
}

// has reports whether the recipe has a layer or step so far.
func (b *builder) has(candidate typedName) bool {
	return b.recipe.hasLayer(candidate.name()) || b.recipe.hasStep(candidate.name())
}

// present returns those of the named layers and steps that the recipe has so far.
func (b *builder) present(candidates ...typedName) []Name {
	var found []Name
	for _, candidate := range candidates {
		if b.has(candidate) {
			found = append(found, candidate.name())
		}
	}
	return found
}

// addToImage puts layers on top of the image.
func (b *builder) addToImage(names ...Name) {
	b.recipe.Image = append(b.recipe.Image, names...)
}

// addIfPresent puts those of the named layers that the recipe has on top of the image.
func (b *builder) addIfPresent(candidates ...typedName) {
	b.addToImage(b.present(candidates...)...)
}

// addSteps adds steps without putting their output into the image.
func (b *builder) addSteps(steps ...Step) {
	b.recipe.Steps = append(b.recipe.Steps, steps...)
}

// addImageStep adds a step, and puts its output on top of the image.
func (b *builder) addImageStep(step Step) {
	b.addSteps(step)
	b.addToImage(step.Name)
}

// addOperatingSystem adds the user's base image, or else stackbuild's own minimal system.
func (b *builder) addOperatingSystem() {
	if b.has(baseLayer) {
		b.addToImage(baseLayer, linkerSettingsLayer)
		return
	}
	b.addToImage(systemLayer)
}

// addSourceOnlyPackages installs the pure Python packages that the framework pins and that have no wheel.
func (b *builder) addSourceOnlyPackages() {
	if !b.has(sourceOnlyLayer) {
		return
	}
	b.addImageStep(Step{
		Name:    sourceOnlyStep,
		Title:   "install the packages that have no wheel",
		Root:    []Name{systemLayer, pythonLayer, frameworkLayer, sourceOnlyLayer},
		Scripts: scripts("install-sources.sh", "bytecode.py"),
		Command: bashCommand("install-sources.sh"),
		Env:     stepEnv(),
	})
}

// dropUnusedLayers saves unpacking a compiler, for example, in a build that compiles nothing.
// The tests read every layer of the image, so none of those is dropped.
func (b *builder) dropUnusedLayers() {
	b.recipe.Layers = slices.DeleteFunc(b.recipe.Layers, func(l Layer) bool {
		return !b.recipe.isReadByAStep(l.Name)
	})
}
