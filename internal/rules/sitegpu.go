package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
)

// SiteGPU checks that the image has kernels for each site's GPUs.
var SiteGPU = &Rule{
	ID:    "site-gpu",
	Title: "The image has no kernels for the site's GPUs",
	Explanation: "A compiled kernel also runs on later minor versions of its architecture, so sm_80 runs on 8.6 " +
		"and 8.9 but not on 9.0. One for a target such as sm_100a runs on that GPU alone. Plain PTX runs on any " +
		"later GPU, but the driver must compile it first, which can take many minutes at each start. A GPU that " +
		"depends on the framework's PTX gets a warning. A kernel for AMD's GPUs runs only on its own processor, such " +
		"as gfx90a, or on the family of a generic target, and only under the xnack and sramecc settings that it " +
		"names. There the rule also covers extensions and ROCm's libraries.",
	Fix:              "Choose a wheel that was built for those GPUs.",
	Source:           "https://docs.nvidia.com/cuda/ampere-compatibility-guide/",
	Waivable:         true,
	topic:            OnCompilers,
	appliesToForeign: true,
	check:            checkSiteGPU,
}

// checkSiteGPU looks at the wheel before the whole image, because only another wheel can add its kernels.
func checkSiteGPU(f *Facts, r *report) {
	checkAMDKernels(f, r)
	if f.CUDA == nil || f.CUDA.Empty() {
		return
	}

	wheel := f.frameworkTargets()
	for _, site := range f.Sites {
		for _, gpu := range site.GPUs {
			ptx, needsPTX := wheel.PTXFor(gpu)
			switch {
			case len(wheel) > 0 && !wheel.RunsOn(gpu):
				r.add(abi.Error, f.fixForWheelKernels(gpu), "%s has sm_%d GPUs, and %s has %s",
					site.Name, gpu, f.framework(), f.describeFrameworkKernels(gpu))
			case !f.CUDA.RunsOn(gpu) && !f.extensionLacksGPU(gpu):
				r.add(abi.Error, f.fixForSharedKernels(gpu), "%s has sm_%d GPUs, and the image's parts share %s",
					site.Name, gpu, f.CUDA.Describe())
			case needsPTX && compilesPTX(withCompat(site, f.compat()), ptx):
				r.add(abi.Warning, f.fixForWheelKernels(gpu),
					"%s has sm_%d GPUs, which run %s only from its PTX, compiled at start-up",
					site.Name, gpu, f.framework())
			}
		}
	}
}

// describeFrameworkKernels says which kernels the framework has. It gives their suffixes if those are why a GPU
// cannot run them.
func (f *Facts) describeFrameworkKernels(gpu int) string {
	if f.Wheel.RunsOn(gpu) {
		return "kernels only for " + f.frameworkTargets().String()
	}
	return f.Wheel.Describe()
}

// extensionLacksGPU reports whether a measured extension is why the manifest lacks a GPU.
// [ExtensionGPU] then checks all of its kernels, and names it.
func (f *Facts) extensionLacksGPU(gpu int) bool {
	if f.Advisor == nil {
		return false
	}
	lacksGPU := func(library LibraryKernels) bool { return !library.RunsOn(gpu) }
	return slices.ContainsFunc(f.Kernels, func(pkg PackageKernels) bool {
		return pkg.IsExtension && slices.ContainsFunc(pkg.Libraries, lacksGPU)
	})
}

func (f *Facts) fixForWheelKernels(gpu int) string {
	build := fmt.Sprintf("a build of %s that was compiled for sm_%d", frameworks.Get(f.Framework.Name).Title, gpu)
	block := "a wheel block"
	if frameworks.Get(f.Framework.Name).IsSplit() {
		// A wheel block holds one wheel.
		block = "an index block"
	}
	return eitherFix(f.otherFramework(), f.chooseFix("supply "+build+" in "+block, "install "+build))
}

func (f *Facts) fixForSharedKernels(gpu int) string {
	return f.chooseFix(
		fmt.Sprintf("build the image with %d in cuda.architectures", gpu),
		fmt.Sprintf("install builds of NCCL and of the extensions that were compiled for sm_%d", gpu))
}

// SitePeers checks that NCCL can handle the number of GPUs in each site's nodes.
var SitePeers = &Rule{
	ID:    "site-peers",
	Title: "That NCCL crashes with more than 8 GPUs in a node",
	Explanation: "CUDA maps at most 8 peers for each GPU, and NCCL 2.1 dumps core when it needs more. Later " +
		"releases can still fail if one process drives more than 8 GPUs, so start a process for each.",
	Fix:              "Use NCCL 2.2.1 or later.",
	Source:           "https://github.com/apache/mxnet/pull/9367",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkSitePeers,
}

func checkSitePeers(f *Facts, r *report) {
	if f.NCCL == nil {
		return
	}
	for _, site := range f.Sites {
		if site.GPUsPerNode > 8 && before(f.NCCL.Version, "2.2.1") {
			r.add(abi.Error, f.chooseFix(`set nccl = ">=2.2.1"`, f.laterNCCLFix("2.2.1")),
				"%s has %d GPUs in a node, and NCCL %s dumps core with more than 8 peers",
				site.Name, site.GPUsPerNode, f.NCCL.Version)
		}
	}
}
