package recipe

import (
	"slices"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// A library's compile sees neither the framework nor the image's Python, unless it needs the MPI.
// So the cells of a matrix share it if they have the same toolchain.

// libraryLayers returns what the compiles and the test of the stack's libraries read.
func libraryLayers(build plan.Build, inputs lock.Cell) []Layer {
	if len(build.Declared.Libraries) == 0 {
		return nil
	}
	runtime := inputs[lock.RuntimeInput].Files
	owned := slices.Concat(runtime[librariesGroup], runtime[PythonGroup], runtime[MPIGroup], runtime[fabricGroup],
		runtime[CUDAGroup], runtime[CondaGroup])
	layers := withoutEmpty(
		toolLayer(libraryToolsLayer, inputs[libraryToolsInput].All(), libraryToolsPrefix),
		packageLayer(libraryRuntimeLayer, runtime[librariesGroup], runtimeTarget(build)),
		packageLayer(packageRecordsLayer, owned,
			install.Target{Prefix: stackPrefix, Python: build.Python.Minor, RecordOnly: true}),
	)

	for _, library := range build.Declared.Libraries {
		source := packageLayer(librarySourceLayerOf(library), inputs[LibraryInput(library.Name)].All(),
			install.Target{Prefix: stack.ExtensionSource})
		if library.Dir != nil {
			source = copiedLayer(source.Name, *library.Dir, build.LibraryDigests[library.Name])
		}
		tools := toolLayer(libraryToolsLayerOf(library), inputs[libraryBuildInput(library.Name)].All(),
			buildRequiresPrefix)
		layers = slices.Concat(layers, []Layer{source}, withoutEmpty(tools))
	}
	return layers
}

// addLibraries compiles the stack's libraries and its MPI, each after what it needs.
func (b *builder) addLibraries() {
	b.addMPIBuild()
	for _, library := range b.build.Declared.Libraries {
		b.addLibrary(library)
	}
}

// nativeNeeds is what a compile depends on, directly or not.
type nativeNeeds struct {
	layers []Name
	cuda   bool
}

// addNeeds adds the steps that some needs stand for, unless they are there already.
// Package stack has checked that needs form no cycle.
func (b *builder) addNeeds(names []string) nativeNeeds {
	var all nativeNeeds
	for _, name := range names {
		var needs nativeNeeds
		switch library, isLibrary := b.build.Declared.Library(name); {
		case isLibrary:
			needs = b.addLibrary(library)
		case name == stack.NeedMPI:
			// Some of the MPI's dependencies are in Python's layer.
			needs.layers = append(b.present(pythonLayer), b.mpiLayers()...)
		case name == stack.NeedCUDA:
			needs.cuda = true
		}
		all.layers = withoutRepeats(append(all.layers, needs.layers...))
		all.cuda = all.cuda || needs.cuda
	}
	return all
}

// addLibrary compiles a library, unless that has been done. It returns what a compile against it depends on.
func (b *builder) addLibrary(library stack.Library) nativeNeeds {
	needs := b.addNeeds(library.Needs)
	step := libraryStepOf(library)
	if !b.has(step) {
		b.addNativeBuild(nativeBuild{
			step:    step,
			library: library,
			needs:   needs,
			layers: b.present(
				libraryToolsLayer, libraryToolsLayerOf(library), librarySourceLayerOf(library), libraryRuntimeLayer),
			python: libraryToolsPrefix + "/bin/python3",
		})
	}
	needs.layers = append(needs.layers, step)
	return needs
}

// nativeLayers returns the layers with the MPI and all the libraries, for compiling a Python package against.
func (b *builder) nativeLayers() []Name {
	layers := b.present(mpiLayer, mpiStep)
	for _, library := range b.build.Declared.Libraries {
		layers = append(layers, libraryStepOf(library))
	}
	return layers
}
