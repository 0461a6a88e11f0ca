package recipe

import (
	"fmt"
	"strings"

	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// A Name identifies a layer, or a step and the files that it wrote. Layers and steps share one set of names.
// The names of an image's layers are recorded in its history, so their text must not change.
type Name string

// A typedName is a [Name] and nothing else. A parameter of type Name would also accept a string literal, so the
// functions that skip a name which the recipe lacks take this instead. A misspelt name then does not compile.
type typedName interface{ name() Name }

func (n Name) name() Name {
	return n
}

// The layers that can be part of an image, roughly from the lowest up.
const (
	// systemLayer is a minimal root filesystem: glibc, a shell and the basic Unix tools.
	systemLayer Name = "system"
	// baseLayer is the image that the stack builds on. It takes the place of systemLayer in the image.
	baseLayer Name = "base"
	// linkerSettingsLayer tells the dynamic loader of a user-supplied image where the stack's libraries are.
	linkerSettingsLayer Name = "linker-settings"
	// pythonLayer holds Python and the C++ runtime.
	pythonLayer Name = "python"
	// mpiLayer holds a packaged MPI, or the libraries that an MPI compiled from source links against.
	mpiLayer Name = "mpi"
	// fabricLayer holds the libraries that reach the sites' networks, such as UCX.
	fabricLayer Name = "fabric"
	// cudaLayer holds the CUDA libraries, cuDNN and NCCL that come as conda packages.
	cudaLayer Name = "cuda"
	// cudaWheelsLayer holds those that come as NVIDIA's wheels.
	cudaWheelsLayer Name = "cuda-wheels"
	// jitLayer puts the compiler on the PATH, for a framework that compiles code at run time.
	jitLayer Name = "jit"
	// frameworkLayer holds the framework, and the wheels that it and Horovod need.
	frameworkLayer Name = "framework"
	// requiredLayer holds the wheels that the extensions need to run.
	requiredLayer Name = "required"
	// selfTestLayer holds the stackbuild-selftest command.
	selfTestLayer Name = "selftest"
	// constraintsLayer keeps pip and uv from replacing what was compiled and tested together.
	constraintsLayer Name = "constraints"
	// aliasLayer tells pip that a build such as tensorflow-cpu provides tensorflow.
	aliasLayer Name = "framework-alias"
	// condaLayer holds the stack's own conda packages.
	condaLayer Name = "conda"
	// packagesLayer holds the stack's own wheels.
	packagesLayer Name = "packages"
	// develLayer holds the compiler wrappers of a development image.
	develLayer Name = "devel"
)

// The layers that compiles read. The first three are also part of a development image.
const (
	// toolchainLayer holds a packaged GCC and its sysroot. It is also part of an image that has jitLayer.
	toolchainLayer Name = "toolchain"
	// buildToolsLayer holds CMake, Ninja and patchelf.
	buildToolsLayer Name = "build-tools"
	// nvccLayer holds the CUDA compiler and headers, from packages or from the user's toolkit.
	nvccLayer Name = "nvcc"
	// toolchainImageLayer is a user-supplied image with a compiler. It takes the place of toolchainLayer.
	toolchainImageLayer Name = "toolchain-image"
	// stubsLayer holds stubs of the GPU driver's libraries, so that a CUDA framework loads without a GPU.
	stubsLayer Name = "driver-stubs"
	// mpiToolsLayer holds make, Perl and the other tools that compiling an MPI needs.
	mpiToolsLayer Name = "mpi-tools"
	// libraryToolsLayer holds make, the Autotools and the other tools that compiling a library needs.
	libraryToolsLayer Name = "tools-for-libraries"
	// libraryRuntimeLayer holds the part of pythonLayer that the stack's libraries link against.
	libraryRuntimeLayer Name = "runtime-for-libraries"
	// packageRecordsLayer says which files the image's conda packages have, for the test of a library.
	packageRecordsLayer Name = "package-records"
	// extensionToolsLayer holds make and patch, for compiling extensions and source packages.
	extensionToolsLayer Name = "extension-tools"
	// mpiSourceLayer holds the source of an mpi block.
	mpiSourceLayer Name = "mpi-source"
	// horovodSourceLayer holds Horovod's source.
	horovodSourceLayer Name = "horovod-source"
	// sourceOnlyLayer holds the sources of the pure Python packages that the framework pins and that have no wheel.
	sourceOnlyLayer Name = "source-only"
)

// CondaRecordsLayer says which files each of the stack's conda packages has, in the form of conda's conda-meta.
// Only the tests read it: in an image it would make conda's tools take the prefix for an environment of theirs.
const CondaRecordsLayer Name = "conda-records"

// The steps whose output is a layer of the image.
const (
	// mpiStep compiles the MPI of an mpi block.
	mpiStep Name = "mpi-build"
	// sourceOnlyStep installs the packages of sourceOnlyLayer.
	sourceOnlyStep Name = "built-from-source"
	// sourcePackagesStep installs the packages that resolved to a source, and are not extensions.
	sourcePackagesStep Name = "source-packages"
	// membersStep installs the packages in the user's directories, except the project.
	membersStep Name = "local-packages"
	// projectStep installs the project, which is the last of the local packages.
	projectStep Name = "project"
	// horovodStep links and installs Horovod.
	horovodStep Name = "horovod"
	// condaScriptsStep runs the post-link and activation scripts of the stack's conda packages.
	condaScriptsStep Name = "conda-scripts"
	// linkerCacheStep writes /etc/ld.so.cache.
	linkerCacheStep Name = "linker-cache"
)

// The steps whose output does not enter the image.
const (
	// configureStep configures Horovod, and writes its preprocessed sources.
	configureStep Name = "horovod-sources"
	// horovodObjectsStep compiles the preprocessed sources that depend on the framework or on MPI.
	horovodObjectsStep Name = "horovod-objects"
	// commonObjectsStep compiles the rest, which are Gloo and the autotuner.
	commonObjectsStep Name = "common-objects"
	// kernelsStep compiles Horovod's CUDA kernels.
	kernelsStep Name = "kernels"
	// activationStep writes [ActivationReport].
	activationStep Name = "conda-activation"
	// selfTestStep runs the self-test on several ranks, and writes [TestReport], as the next two do.
	selfTestStep Name = "test"
	// compilerTestStep tries the compilers that the image has for use at run time.
	compilerTestStep Name = "compiler-test"
	// packageChecksStep checks the libraries and packages that were built for the image.
	packageChecksStep Name = "package-checks"
	// ImportsStep imports the stack's packages, and writes [TestReport] and [FailedImportsReport].
	ImportsStep Name = "imports"
	// ProbeStep writes [ProbeReport]. It is the only step of the recipe that [Probe] returns.
	ProbeStep Name = "probe"
)

// These are parts of the names that the functions below make.
const (
	bytecodeSuffix      = "-bytecode"
	runBlockPrefix      = "run-"
	extensionStepPrefix = "compiled-"
	userTestPrefix      = "user-test-"
)

// RootOf names the whole filesystem that a step left. The step's own name stands only for what it wrote to /out.
func RootOf(step Name) Name {
	return step + "/root"
}

// bytecodeOf names the step that compiles the Python files of a layer.
func bytecodeOf(name Name) Name {
	return name + bytecodeSuffix
}

// sourceOfBytecode is the inverse of bytecodeOf. It returns any other name as it is.
func sourceOfBytecode(name Name) Name {
	return Name(strings.TrimSuffix(string(name), bytecodeSuffix))
}

// IsBytecode reports whether a name is one that bytecodeOf made.
func IsBytecode(name Name) bool {
	return strings.HasSuffix(string(name), bytecodeSuffix)
}

// copyLayerName names the layer of the copy block with the given index.
func copyLayerName(index int) Name {
	return Name(fmt.Sprint("copy-", index+1))
}

// runStepName names the step of the run block with the given index.
func runStepName(index int) Name {
	return Name(fmt.Sprint(runBlockPrefix, index+1))
}

// IsRunBlock reports whether a layer holds what one of the stack's run blocks changed.
func IsRunBlock(name Name) bool {
	return strings.HasPrefix(string(name), runBlockPrefix)
}

// InstallsLocalPackages reports whether a step installs packages from the user's directories, and no extension.
func InstallsLocalPackages(name Name) bool {
	return name == membersStep || name == projectStep
}

// UserTestStep names the step of a test block.
func UserTestStep(test string) Name {
	return Name(userTestPrefix + test)
}

// TestOf returns the name of the test block that a step runs, or "" for any other step.
func TestOf(step Name) string {
	test, isUserTest := strings.CutPrefix(string(step), userTestPrefix)
	if !isUserTest {
		return ""
	}
	return test
}

// testPackagesLayerOf names the layer of the wheels that only one test needs.
func testPackagesLayerOf(test stack.Test) Name {
	return testLayerOf("packages", test)
}

// testFilesLayerOf names the layer of the entry of a test's files that has the given index.
func testFilesLayerOf(test stack.Test, index int) Name {
	return testLayerOf(fmt.Sprint("files-", index+1), test)
}

// testScriptLayerOf names the layer that puts a test's script among its files.
func testScriptLayerOf(test stack.Test) Name {
	return testLayerOf("script", test)
}

// testLayerOf has a hash in place of the test's name. A layer's name is part of an image reference, which takes
// neither upper case nor every run of punctuation.
func testLayerOf(content string, test stack.Test) Name {
	return Name(content + "-for-test-" + shortHash(test.Name))
}

// librarySourceLayerOf names the layer that holds a library's source.
func librarySourceLayerOf(library stack.Library) Name {
	return Name("source-for-library-" + library.Name)
}

// libraryToolsLayerOf names the layer of the conda packages that only one library's compile needs.
func libraryToolsLayerOf(library stack.Library) Name {
	return Name("tools-for-library-" + library.Name)
}

// libraryStepOf names the step that compiles and installs a library.
func libraryStepOf(library stack.Library) Name {
	return Name("library-" + library.Name)
}

// sourceLayerOf names the layer that holds an extension's source.
func sourceLayerOf(extension plan.Extension) Name {
	return Name("source-of-" + extension.Name)
}

// buildRequiresLayerOf names the layer of the wheels that only an extension's compile needs.
func buildRequiresLayerOf(extension plan.Extension) Name {
	return Name("build-requires-of-" + extension.Name)
}

// selectionStepOf names the step that selects the user's packages for an extension's compile.
func selectionStepOf(extension plan.Extension) Name {
	return Name("packages-for-" + extension.Name)
}

// compileStepOf names the step that compiles and installs an extension.
func compileStepOf(extension plan.Extension) Name {
	return Name(extensionStepPrefix + extension.Name)
}

// prebuiltLayerOf names the layer of the wheel that takes the place of an extension's compile.
func prebuiltLayerOf(extension plan.Extension) Name {
	return Name("prebuilt-" + extension.Name)
}

// packageSourceLayerOf names the layer that holds a plain source.
func packageSourceLayerOf(pkg string) Name {
	return Name("package-source-of-" + pkg)
}

// wheelStepOf names the step that builds a plain source into a wheel.
func wheelStepOf(pkg string) Name {
	return Name("wheel-of-" + pkg)
}

// sharedBuildRequiresLayerOf names the layer of a plain source's build requirements. The name depends only on
// the wheels, so that all the sources which need the same ones share a layer.
func sharedBuildRequiresLayerOf(wheels []lock.File) Name {
	var hashes []string
	for _, wheel := range wheels {
		hashes = append(hashes, wheel.SHA256)
	}
	return Name("build-requires-" + shortHash(hashes))
}

// IsCompiled reports whether a layer of an image holds a Python package that was compiled for it.
func IsCompiled(name Name) bool {
	return name == horovodStep || strings.HasPrefix(string(name), extensionStepPrefix)
}
