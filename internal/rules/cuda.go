package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// A CUDARelease is a row of tables/cuda-releases.json, which is sorted by version.
// It holds the limits of one CUDA release, and of the later minor releases up to the next row.
type CUDARelease struct {
	Version string `json:"version"`
	// MaxGCC is the newest major release of GCC that its nvcc accepts.
	MaxGCC int `json:"max_gcc"`
	// MinDriver is the oldest driver that runs its code.
	// It allows for minor-version compatibility, which began with CUDA 11.
	MinDriver string `json:"min_driver"`
	// GPUs are the compute capabilities that its nvcc compiles for, oldest first.
	// From CUDA 12.1 on, they are what `nvcc --list-gpu-code` prints.
	GPUs []int `json:"gpus"`
	// DriverSource is the evidence for MinDriver, and CompilerSource for the limits of nvcc. Spack is stricter than
	// this table in two places. It refuses GCC 10 up to CUDA 11.4.0, although nvcc accepts it from 11.1. It starts
	// sm_90 at CUDA 12.0, although NCCL's makefiles/common.mk builds for it with 11.8.
	DriverSource   string `json:"driver_source"`
	CompilerSource string `json:"compiler_source"`
}

var cudaReleases = mustLoadTable[CUDARelease]("cuda-releases.json")

// LookUpCUDA returns the limits of a CUDA release, and whether its major version is in the table.
func LookUpCUDA(cuda string) (CUDARelease, bool) {
	for _, release := range slices.Backward(cudaReleases) {
		if version.Major(release.Version) == version.Major(cuda) && version.Compare(release.Version, cuda) <= 0 {
			return release, true
		}
	}
	return CUDARelease{}, false
}

// CompilesFor reports whether the nvcc of a CUDA release knows a compute capability. An unknown one is assumed to.
func CompilesFor(cuda string, gpu int) bool {
	release, known := LookUpCUDA(cuda)
	return !known || slices.Contains(release.GPUs, gpu)
}

// MinDriver returns the oldest driver that runs code from all the given CUDA releases,
// or "" if the newest of them is unknown.
func MinDriver(releases ...string) string {
	var newest string
	for _, cuda := range releases {
		newest = version.Max(newest, cuda)
	}
	release, _ := LookUpCUDA(newest)
	return release.MinDriver
}

// NVCCCompiler checks that nvcc accepts the toolchain's GCC.
var NVCCCompiler = &Rule{
	ID:    "nvcc-gcc",
	Title: "nvcc does not support that GCC",
	Explanation: "Horovod passes its C++ compiler to nvcc, and each nvcc rejects a GCC that is newer than it " +
		"supports. An nvcc release that stackbuild does not know gets a warning.",
	Fix:      "Leave toolchain out, or choose a newer nvcc.",
	Source:   "https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkNVCCCompiler,
}

func checkNVCCCompiler(f *Facts, r *report) {
	nvcc := f.nvccVersion()
	if nvcc == "" {
		return
	}

	release, known := LookUpCUDA(nvcc)
	if !known {
		r.add(abi.Warning, "check them in NVIDIA's release notes",
			"stackbuild does not know which compilers and drivers nvcc %s needs", nvcc)
		return
	}
	if f.gccMajor() > release.MaxGCC {
		r.add(abi.Error, fmt.Sprintf("choose GCC %d or older, or a newer nvcc", release.MaxGCC),
			"nvcc %s takes GCC %d at most, and %s is GCC %d", nvcc, release.MaxGCC, f.Toolchain.Name, f.gccMajor())
	}
}

// NVCCRelease compares nvcc with the CUDA release that the wheel was built on.
var NVCCRelease = &Rule{
	ID:    "nvcc-cuda",
	Title: "nvcc is from another CUDA release than the wheel",
	Explanation: "A different minor release is common and works, so it is a note. A later major release is a " +
		"warning, because the image then needs that release's driver and holds two CUDA runtimes. The planner " +
		"takes nvcc 12 for a wheel of an earlier CUDA, whose own nvcc is not packaged, unless a site rules that out. " +
		"An earlier major release is an error: it has no benefit, and PyTorch's own extension builder rejects it.",
	Fix:           "Leave cuda.nvcc out, or supply a toolkit of the wheel's release.",
	Source:        "https://github.com/pytorch/pytorch/blob/v2.7.1/torch/utils/cpp_extension.py",
	Waivable:      true,
	topic:         OnCompilers,
	check:         checkNVCCRelease,
	sourceIsAbout: frameworks.PyTorch,
}

func checkNVCCRelease(f *Facts, r *report) {
	nvcc := f.nvccVersion()
	if nvcc == "" {
		return
	}

	const mismatch = "%s is built on CUDA %s, and its extensions on nvcc %s"
	runtime := f.CUDA.Runtime
	switch {
	case version.Major(nvcc) < version.Major(runtime):
		r.add(abi.Error, "use nvcc "+runtime, mismatch+", an earlier major release", f.framework(), runtime, nvcc)
	case version.Major(nvcc) > version.Major(runtime) && f.CUDA.MinDriver != "":
		// The fix must not depend on the sites, or `check` would take the finding for one that they cause.
		need := ToolkitNeed{Runtime: runtime, SameMajor: f.toolkitNeed().SameMajor || version.Major(nvcc) <= 11}
		fix := "check the driver's version with nvidia-smi on the cluster; if it is older, " + need.Fix()
		r.add(abi.Warning, fix, mismatch+", so the image needs driver %s or later",
			f.framework(), runtime, nvcc, f.CUDA.MinDriver)
	case version.Compare(nvcc, runtime) != 0:
		r.add(abi.Note, "", mismatch, f.framework(), runtime, nvcc)
	}
}

// GPUArchitectures checks that some GPU can run the kernels of all the image's components.
var GPUArchitectures = &Rule{
	ID:    "gpu-architectures",
	Title: "The components have kernels for different GPUs",
	Explanation: "No GPU can run the kernels of all the components, or cuda.architectures names a GPU that the " +
		"wheel or nvcc does not support. An image that has no PTX gets a note, because it cannot run on later " +
		"generations of GPU. So does a GPU that nvcc does not know, if kernels for an earlier one run on it.",
	Fix:      "Leave cuda.architectures out, or choose a wheel that was built for those GPUs.",
	Source:   "https://docs.nvidia.com/cuda/cuda-c-programming-guide/",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkGPUArchitectures,
}

func checkGPUArchitectures(f *Facts, r *report) {
	if f.CUDA == nil || len(f.CUDA.PTX) > 0 {
		return
	}
	if f.CUDA.Empty() {
		r.add(abi.Error, "name an older nvcc, or architectures that the wheel has",
			"no GPU runs the kernels of both %s and nvcc %s", f.framework(), f.CUDA.NVCC)
		return
	}

	newestMajor := slices.Max(f.CUDA.Architectures) / 10
	r.add(abi.Note, "for newer GPUs, choose a wheel that was built for them",
		"the image has kernels for %s and no PTX, so it runs on no GPU newer than %d.x",
		abi.GPUNames(f.CUDA.Architectures), newestMajor)
}
