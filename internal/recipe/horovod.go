package recipe

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
)

const (
	horovodPackage = "horovod"
	// commonCompilerMemoryKB is the most that compiling one file of Gloo or the autotuner takes.
	commonCompilerMemoryKB = 1_000_000
)

// addHorovod builds Horovod in three stages, so that cells can share the slow one through the cache.
// It is preprocessed in the cell's own filesystem, compiled with nothing but the toolchain, and then linked.
// Cells that differ only in Python share all the objects. Cells that differ in MPI share Gloo and the autotuner.
func (b *builder) addHorovod() {
	if !b.build.HasHorovod() {
		return
	}
	configure := b.newConfigureStep()

	memoryKB := frameworkOf(b.build).Horovod.CompilerMemoryKB
	compiles := []Step{
		b.newObjectsStep(horovodObjectsStep, "compile Horovod", "horovod", memoryKB),
		b.newObjectsStep(commonObjectsStep, "compile Gloo and the autotuner", "common", commonCompilerMemoryKB),
	}
	if b.build.HorovodHasKernels() {
		compiles = append(compiles, newKernelsStep(configure))
	}

	b.addSteps(configure)
	b.addSteps(compiles...)
	b.addImageStep(newInstallStep(configure, compiles))
}

// newConfigureStep applies the plan's fixes to Horovod's source, runs CMake and preprocesses the sources.
func (b *builder) newConfigureStep() Step {
	root := slices.Concat(b.compilerRoot(), b.present(pythonLayer), b.mpiLayers(),
		b.present(cudaLayer, cudaWheelsLayer, frameworkLayer, sourceOnlyStep, buildToolsLayer))
	root = append(root, b.builtFromSources(FrameworkGroup)...)
	if b.build.HorovodHasKernels() {
		root = append(root, b.present(nvccLayer, stubsLayer)...)
	}
	root = append(root, horovodSourceLayer)

	files := scripts(
		"configure-horovod.sh", "compiler.sh", "own-toolchain.sh", "apply_fixes.py", "preprocess.py",
		"one_interpreter.py", "one-interpreter.sh",
		"cmake/FindMPI.cmake", cmakeWrapperOf(frameworkOf(b.build)), "cmake/string-abi.cmake", "cmake/unity.cmake",
	)
	maps.Copy(files, fixFiles(b.build.Fixes))

	return Step{
		Name:         configureStep,
		Title:        "configure Horovod",
		Root:         root,
		Scripts:      files,
		Command:      bashCommand("configure-horovod.sh"),
		Env:          stepEnv(b.configureEnv()...),
		Intermediate: true,
	}
}

// cmakeWrapperOf returns the script that wraps Horovod's CMake module for finding a framework.
func cmakeWrapperOf(framework frameworks.Spec) string {
	return "cmake/" + framework.Horovod.CMakeModule + ".cmake"
}

// configureEnv returns the settings for Horovod's own build, and for the scripts around it.
func (b *builder) configureEnv() []string {
	build := b.build
	framework := frameworkOf(build)
	env := append(b.compilerEnv(),
		"FRAMEWORK="+framework.Name,
		"LIBRARY_FOLDER="+framework.Native.LibraryDir,
		compilerMemoryVariable(framework.Horovod.CompilerMemoryKB),
		"CXX11_ABI="+build.StringABI.Define(),
		"TOOLCHAIN_NAME="+build.Toolchain.Name,
		"HOROVOD_BUILD_ARCH_FLAGS="+strings.Join(cpuFlags(build), " "),
		horovodFeature("MPI", build.MPI != nil),
		horovodFeature("NVTX", false),
	)
	for _, other := range frameworks.All() {
		if other.Horovod != nil {
			env = append(env, horovodFeature(strings.ToUpper(other.Name), other.Name == framework.Name))
		}
	}
	if build.Declared.Debug {
		env = append(env, "STACKBUILD_DEBUG=1")
	}
	if build.HorovodHasKernels() {
		env = append(env, horovodCUDAEnv(build)...)
	}
	return env
}

// horovodFeature returns the variable that makes Horovod's build require a feature, or leave it out.
func horovodFeature(feature string, wanted bool) string {
	if wanted {
		return "HOROVOD_WITH_" + feature + "=1"
	}
	return "HOROVOD_WITHOUT_" + feature + "=1"
}

// newObjectsStep compiles one directory of the preprocessed sources that the configure step wrote.
func (b *builder) newObjectsStep(name Name, title, dir string, memoryKB int) Step {
	env := append(b.compilerEnv(), compilerMemoryVariable(memoryKB))
	return Step{
		Name:         name,
		Title:        title,
		Root:         append(b.compilerRoot(), buildToolsLayer),
		Mounts:       []Mount{{From: configureStep, At: "/input", Dir: dir}},
		Scripts:      compileScripts("compile-preprocessed.sh"),
		Command:      bashCommand("compile-preprocessed.sh"),
		Env:          stepEnv(env...),
		SharesJobs:   true,
		Intermediate: true,
	}
}

// newKernelsStep compiles the CUDA kernels, in the filesystem that the configure step left.
func newKernelsStep(configure Step) Step {
	return Step{
		Name:         kernelsStep,
		Title:        "compile the CUDA kernels",
		Root:         []Name{RootOf(configure.Name)},
		Scripts:      compileScripts("compile-kernels.sh"),
		Command:      bashCommand("compile-kernels.sh"),
		Env:          slices.Clone(configure.Env),
		SharesJobs:   true,
		Intermediate: true,
	}
}

// compileScripts returns the script of one of Horovod's compiles, with the scripts that it uses.
func compileScripts(script string) map[string][]byte {
	return scripts(script, "beside-others.sh", "compiler.sh", "own-toolchain.sh", "cmake/take-turn.cmake")
}

// newInstallStep links the objects of the compiles, and installs Horovod.
func newInstallStep(configure Step, compiles []Step) Step {
	var mounts []Mount
	for _, compile := range compiles {
		mounts = append(mounts, Mount{From: compile.Name, At: "/objects/" + string(compile.Name)})
	}
	files := scripts("install-horovod.sh", "compiler.sh", "own-toolchain.sh", "record_build.py", "bytecode.py")
	files[editsFile] = configure.Scripts[editsFile]

	return Step{
		Name:    horovodStep,
		Title:   "link and install Horovod",
		Root:    []Name{RootOf(configure.Name), bytecodeOf(pythonLayer), bytecodeOf(frameworkLayer)},
		Mounts:  mounts,
		Scripts: files,
		Command: bashCommand("install-horovod.sh"),
		Env:     slices.Clone(configure.Env),
	}
}
