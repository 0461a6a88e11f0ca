package recipe

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/plan"
	"stackbuild/internal/rules"
)

const (
	compatGroup = "cuda-compat"
	// selectorMemoryKB is ample for one small C file.
	selectorMemoryKB = 100_000

	// compatLayer holds NVIDIA's forward-compatibility driver.
	compatLayer Name = "cuda-compat"
	// driverSelectorStep compiles abi.CompatSelector.
	driverSelectorStep Name = "driver-selector"
	// preloadStep makes every program of the image load it.
	preloadStep Name = "driver-preload"
)

// compatOf returns a build's forward-compatibility driver, or nil.
func compatOf(build plan.Build) *abi.CompatDriver {
	if build.CUDA == nil {
		return nil
	}
	return build.CUDA.Compat
}

// compatRequest is not to be limited to the image's glibc. The package declares the glibc of conda-forge's compiler,
// but holds NVIDIA's own binaries, of which the driver needs only 2.9.
func compatRequest(compat *abi.CompatDriver) lock.Request {
	return condaRequest(groupWithoutDependencies(compatGroup, rules.CompatPackage+"=="+compat.Version))
}

func newCompatLayer(inputs lock.Cell) Layer {
	target := install.Target{Prefix: stackPrefix, Listed: true}
	return packageLayer(compatLayer, inputs[lock.CompatInput].Files[compatGroup], target)
}

// addDriverSelector adds what chooses between the host's driver and the image's, if the image has one.
// root is the image's filesystem so far, and the result has the additions too. They come after the user's commands,
// so that what those write does not depend on the driver of the machine that builds.
func (b *builder) addDriverSelector(root []Name) []Name {
	compat := compatOf(b.build)
	if compat == nil || !b.has(compatLayer) {
		return root
	}

	b.addToImage(compatLayer)
	env := append(b.compilerEnv(), "SELECTOR="+abi.CompatSelector, "COMPAT_DIR="+abi.CompatDir,
		"COMPAT_BRANCHES="+compat.JoinBranches(","), "BASELINE_FLAG="+b.build.Platform.BaselineFlag,
		compilerMemoryVariable(selectorMemoryKB))
	b.addImageStep(Step{
		Name:    driverSelectorStep,
		Title:   "compile the library that selects the GPU driver",
		Root:    b.compilerRoot(),
		Scripts: scripts("compile-driver-selector.sh", "select_cuda_driver.c", "compiler.sh", "own-toolchain.sh"),
		Command: bashCommand("compile-driver-selector.sh"),
		Env:     stepEnv(env...),
	})
	preload := Step{
		Name:    preloadStep,
		Title:   "preload the library that selects the GPU driver",
		Scripts: scripts("add-preload.sh"),
		Command: []string{"/bin/sh", "/recipe/add-preload.sh", abi.CompatSelector},
		Env:     stepEnv(),
	}
	b.addImageStep(b.onFinishedImage(preload, root, librariesOnly))
	return append(slices.Clone(root), compatLayer, driverSelectorStep, preloadStep)
}
