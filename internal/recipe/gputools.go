package recipe

import (
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/rules"
)

// gpuToolsStep adds what packages look for only when they see a GPU.
const gpuToolsStep Name = "gpu-tools"

// addGPUTools adds the step if a package needs it. root is the image's filesystem so far, and the result has the step
// too. It comes after the user's commands, so that it can leave a CUDA toolkit of theirs alone.
func (b *builder) addGPUTools(root []Name) []Name {
	settings := slices.Concat(
		tritonSettings(b.build), xlaSettings(b.build), nvccSettings(b.build, b.inputs), cudartSettings(b.build))
	if len(settings) == 0 {
		return root
	}

	env := environ.Parse(b.recipe.Env)
	settings = append(settings, "PATH="+env["PATH"], "CUDA_HOME="+env["CUDA_HOME"], "CUDA_PATH="+env["CUDA_PATH"])
	step := Step{
		Name:    gpuToolsStep,
		Title:   "add the tools that packages look for on a GPU",
		Scripts: scripts("gpu-tools.sh", "triton-ldconfig.sh", "triton-whereis.sh", "version-only-nvcc.sh"),
		Command: []string{"/bin/sh", "/recipe/gpu-tools.sh"},
		Env:     stepEnv(settings...),
	}
	b.addImageStep(b.onFinishedImage(step, root, librariesOnly))
	return append(slices.Clone(root), gpuToolsStep)
}

// tritonDriverSearch returns how the image's triton looks for libcuda.so, or "" if it needs no help or cannot run.
func tritonDriverSearch(build plan.Build) rules.DriverSearch {
	if build.CUDA == nil || build.JIT == nil {
		return ""
	}
	release, _ := rules.LookUpTriton(build.GPU.Triton)
	return release.FindsDriver
}

func tritonSettings(build plan.Build) []string {
	search := tritonDriverSearch(build)
	if search == "" {
		return nil
	}
	return []string{"LINKABLE_DRIVER=" + abi.LinkableDriver, "DRIVER_SEARCH=" + string(search)}
}

// tritonEnv returns the variables that lead triton to a driver to link against, and to a suitable assembler.
func tritonEnv(build plan.Build) map[string]string {
	env := map[string]string{}
	if tritonDriverSearch(build) == rules.ByVariable {
		env["TRITON_LIBCUDA_PATH"] = path.Dir(abi.LinkableDriver)
	}
	for _, variable := range build.GPU.PtxasVariables {
		env[variable] = packagedPtxas(build)
	}
	return env
}

func packagedPtxas(build plan.Build) string {
	return sitePackages(build) + "/" + rules.PtxasWheelDir + "/bin/ptxas"
}

// xlaSettings asks for a toolkit's layout where XLA looks for one. With CUDA 12 it finds NVIDIA's wheel by itself.
func xlaSettings(build plan.Build) []string {
	if build.CUDA == nil || build.Wheel.Name != frameworks.TensorFlow || !usesCondaCUDA(build) {
		return nil
	}
	return []string{
		"XLA_ROOTS=" + abi.DefaultCUDAHome + "-" + build.CUDA.Runtime + " " + abi.DefaultCUDAHome,
		"LIBDEVICE=" + stackLibraryDir + "/libdevice.10.bc",
		"PTXAS=" + packagedPtxas(build),
	}
}

// nvccSettings asks for an nvcc that gives its version, if a package cannot be imported on a GPU without that.
func nvccSettings(build plan.Build, inputs lock.Cell) []string {
	isAskingWheel := func(file lock.File) bool { return rules.AsksNVCCAtImport(file.Name, file.Version) }
	isAskingExtension := func(extension plan.Extension) bool {
		return rules.AsksNVCCAtImport(packageOf(extension), extension.Metadata.Version)
	}
	isAsked := slices.ContainsFunc(inputs[lock.WheelsInput].All(), isAskingWheel) ||
		slices.ContainsFunc(build.Extensions, isAskingExtension)
	if build.CUDA == nil || !isAsked {
		return nil
	}
	return []string{"NVCC_RELEASE=" + build.CUDA.Runtime}
}

// cudartSettings asks for libcudart.so, which NCCL's network plugin may open. conda's cudatoolkit has that name,
// and wheels have only the versioned file.
func cudartSettings(build plan.Build) []string {
	if build.CUDA == nil || usesCondaCUDA(build) {
		return nil
	}
	return []string{"CUDART_MAJOR=" + version.Truncate(build.CUDA.Runtime, 1), "SITE_PACKAGES=" + sitePackages(build)}
}
