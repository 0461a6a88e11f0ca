package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
)

// IdleGPUs checks that the framework can use a GPU, if a site has any.
var IdleGPUs = &Rule{
	ID:    "idle-gpus",
	Title: "The framework cannot use the site's GPUs",
	Explanation: "A build of the framework without CUDA runs on a GPU node, but only on its CPUs, and says nothing " +
		"about it. This is a warning, since the image may be meant for such work.",
	Fix:              "Choose a CUDA build of the framework, or waive the rule if the image is meant for the CPU.",
	Source:           "https://github.com/conda-forge/pytorch-cpu-feedstock/issues/364",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkIdleGPUs,
	sourceIsAbout:    frameworks.PyTorch,
}

func checkIdleGPUs(f *Facts, r *report) {
	// SiteGPUMaker reports a framework for ROCm.
	if _, isForROCm := f.ROCm.Framework(); isForROCm {
		return
	}
	checkIdleAMDGPUs(f, r)

	// A CPU build often serves only to load data for another framework.
	if !f.lacksCUDA() || f.hasFrameworkKernels() {
		return
	}

	for _, site := range f.Sites {
		if len(site.GPUs) > 0 {
			r.add(abi.Warning, f.fixForIdleGPUs(site.GPUs[0]),
				"%s is built without CUDA, so it would leave the %s GPUs of %s idle",
				f.framework(), abi.GPUNames(site.GPUs), site.Name)
		}
	}
}

// hasFrameworkKernels reports whether an audit found CUDA kernels in any framework.
func (f *Facts) hasFrameworkKernels() bool {
	return slices.ContainsFunc(f.Kernels, func(pkg PackageKernels) bool { return pkg.IsFramework })
}

// lacksCUDA reports whether there is a framework, and it is known to be built without CUDA.
func (f *Facts) lacksCUDA() bool {
	// conda keeps PyTorch's kernels in a package of their own.
	needsCUDA := slices.ContainsFunc(f.Wheel.Needed, func(soname string) bool {
		return strings.Contains(soname, "cuda")
	})
	if f.CUDA != nil || f.Wheel.CUDA != "" || f.Foreign && needsCUDA {
		return false
	}
	wasRead := len(f.Framework.Compilers) > 0 || len(f.Wheel.Needed) > 0
	return wasRead || strings.HasSuffix(f.Framework.Package, "-cpu") || strings.Contains(f.Framework.Version, "+cpu")
}

// checkIdleAMDGPUs is the part of [IdleGPUs] for AMD's GPUs.
func checkIdleAMDGPUs(f *Facts, r *report) {
	for _, site := range f.Sites {
		if site.HasAMDGPUs() && f.lacksCUDA() {
			r.add(abi.Warning, f.fixByROCm(site), "%s is built without ROCm, so it would leave the %s GPUs of %s idle",
				f.framework(), site.AMDGPUs, site.Name)
		}
	}
}
