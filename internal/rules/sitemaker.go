package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
)

// SiteGPUMaker checks that the GPU code is for the maker of each site's GPUs.
var SiteGPUMaker = &Rule{
	ID:    "site-gpu-maker",
	Title: "The GPU code is for another maker's GPUs",
	Explanation: "CUDA runs only on NVIDIA's GPUs, and ROCm only on AMD's. A framework that was built for the other " +
		"sees no GPU, and many programs then run on the CPU without a word. That is an error, unless a second " +
		"framework can use the site's GPUs. stackbuild checks images for AMD's GPUs, and does not build them.",
	Fix: "For AMD's GPUs, take a ROCm image from AMD or from the site, and give it to `check` or `pin`. For " +
		"NVIDIA's, use a CUDA build. If the image is meant for the CPU, use a CPU build or waive the rule.",
	Source:           "https://pytorch.org/docs/stable/notes/hip.html",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteGPUMaker,
	sourceIsAbout:    frameworks.PyTorch,
}

func checkSiteGPUMaker(f *Facts, r *report) {
	for _, site := range f.Sites {
		switch {
		case site.HasAMDGPUs():
			checkCUDAOnAMD(f, r, site)
		case site.HasNVIDIAGPUs() && f.ROCm != nil:
			checkROCmOnNVIDIA(f, r, site)
		}
	}
}

func checkCUDAOnAMD(f *Facts, r *report, site abi.Site) {
	const format = "%s has AMD's %s GPUs, and %s is built for CUDA, which runs only on NVIDIA's"
	_, hasROCmFramework := f.ROCm.Framework()
	if f.hasCUDAFramework() {
		severity := abi.Error
		if hasROCmFramework {
			severity = abi.Warning
		}
		r.add(severity, f.fixByROCm(site), format, site.Name, site.AMDGPUs, f.framework())
		return
	}

	for _, pkg := range f.otherKernels() {
		hasROCmToo := f.ROCm != nil && slices.ContainsFunc(f.ROCm.Parts, func(part abi.ROCmPart) bool {
			return part.Name == pkg.Package
		})
		// Beside a CPU build of the framework, IdleGPUs says all that there is to say.
		if hasROCmToo || f.lacksCUDA() && !hasROCmFramework {
			continue
		}
		severity := pkg.severity()
		if f.isWheel() || pkg.IsFramework && !hasROCmFramework {
			severity = abi.Error
		}
		r.add(severity, "replace "+pkg.Package+" with its counterpart for ROCm, or do without it on "+site.Name,
			format, site.Name, site.AMDGPUs, pkg.name())
	}
}

// hasCUDAFramework reports whether the main framework is built for CUDA.
func (f *Facts) hasCUDAFramework() bool {
	// A plan takes the facts of a build that it has not measured from the index's, which is for CUDA.
	isOtherBuild := strings.Contains(f.Framework.Version, "+rocm") || strings.Contains(f.Framework.Version, "+xpu")
	return (f.CUDA != nil || f.Wheel.CUDA != "") && !isOtherBuild
}

// fixByROCm says how to get a framework that uses a site's GPUs of AMD's.
func (f *Facts) fixByROCm(site abi.Site) string {
	build := fmt.Sprintf("a ROCm build of %s for %s", frameworks.Get(f.Framework.Name).Title, site.AMDGPUs)
	if f.OnHost {
		return "install " + build
	}
	image := "an image that has " + build + ", from AMD or from the site"
	return f.chooseFix(
		fmt.Sprintf("stackbuild builds no ROCm images: for %s, take %s, and give it to `stackbuild check` or `pin`",
			site.Name, image),
		"use "+image)
}

func checkROCmOnNVIDIA(f *Facts, r *report, site abi.Site) {
	for _, part := range f.ROCm.Parts {
		hasCUDAToo := slices.ContainsFunc(f.Kernels, func(pkg PackageKernels) bool { return pkg.Package == part.Name })
		if hasCUDAToo {
			continue
		}
		// A library is there for a package, which may have had kernels of both makers.
		if part.Role == abi.ROCmLibrary && part.Name != f.ROCm.Parts[0].Name {
			return
		}

		r.add(f.severityOnNVIDIA(part), f.fixByCUDA(part),
			"%s has NVIDIA's %s GPUs, and %s is built for ROCm, which runs only on AMD's",
			site.Name, abi.GPUNames(site.GPUs), part.Title())
		// The parts after a framework would be replaced together with it.
		if part.Role == abi.ROCmFramework {
			return
		}
	}
}

// severityOnNVIDIA says how much it matters that a part for ROCm cannot use NVIDIA's GPUs.
func (f *Facts) severityOnNVIDIA(part abi.ROCmPart) abi.Severity {
	canUseGPUs := f.hasCUDAFramework() || f.hasFrameworkKernels()
	isAllThereIs := f.Framework.Name == "" && len(f.Kernels) == 0
	switch {
	case part.Role == abi.ROCmExtension:
		return abi.Error
	case canUseGPUs:
		return abi.Warning
	case part.Role == abi.ROCmFramework || isAllThereIs:
		return abi.Error
	}
	return abi.Warning
}

// fixByCUDA says how to do without a part that was built for ROCm.
func (f *Facts) fixByCUDA(part abi.ROCmPart) string {
	isImagesFramework := part.Role == abi.ROCmFramework && !f.OnHost
	if isImagesFramework || part.Role == abi.ROCmLibrary {
		return "use an image that was built for CUDA"
	}
	return "replace " + part.Name + " with its counterpart for CUDA"
}
