package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/version"
)

// SiteDriver checks that each site's GPU driver can run the image's CUDA.
var SiteDriver = &Rule{
	ID:    "site-driver",
	Title: "The site's GPU driver is too old",
	Explanation: "The newest of the wheel's CUDA, nvcc and NCCL's CUDA determines the oldest driver that works. " +
		"From CUDA 11 on, the first driver of a major release runs all of its minor releases.",
	Fix: "Choose a wheel for an older CUDA, or have the driver upgraded. PyTorch's own index has builds of each " +
		"release for several CUDAs. If only nvcc is too new, set cuda.toolkit. On data-centre GPUs, cuda.compat " +
		"can make up for a driver from 535 on.",
	Source:           "https://docs.nvidia.com/cuda/cuda-toolkit-release-notes/",
	Waivable:         true,
	topic:            OnCompilers,
	appliesToForeign: true,
	check:            checkSiteDriver,
}

func checkSiteDriver(f *Facts, r *report) {
	checkDriverOfOtherPackages(f, r)
	if f.CUDA == nil {
		return
	}
	for _, site := range f.sitesWithCompat() {
		if !certainlyBefore(site.Driver, f.CUDA.MinDriver) {
			continue
		}
		needed := f.CUDA.MinDriver
		fix := eitherFix(f.fixForOlderDriver(site), f.fixByCompat(site, needed), upgradeDriver(site, needed))
		finding := r.add(abi.Error, fix, "%s has driver %s, and CUDA %s needs %s or later",
			site.Name, site.Driver, f.newestCUDA(), needed)
		if compat := f.compat(); compat != nil && !compat.Replaces(site.Driver) {
			finding.Message += fmt.Sprintf("; the forward-compatibility driver %s works only with the branches %s",
				compat.Version, compat.JoinBranches(", "))
		}
	}
}

// newestCUDA returns the release that determines the image's oldest driver. NCCL has a CUDA runtime of its own.
func (f *Facts) newestCUDA() string {
	newest := version.Max(f.CUDA.Runtime, f.CUDA.NVCC)
	if f.NCCL != nil && before(MinDriver(newest), MinDriver(f.NCCL.CUDA)) {
		return f.NCCL.CUDA
	}
	return newest
}

// checkDriverOfOtherPackages only warns, because a job may use the main framework alone, or no GPU.
func checkDriverOfOtherPackages(f *Facts, r *report) {
	for _, pkg := range f.otherKernels() {
		driver := MinDriver(pkg.CUDA)
		for _, site := range f.sitesWithCompat() {
			if !certainlyBefore(site.Driver, driver) {
				continue
			}
			otherBuild := "install a build of " + pkg.Package + " for an earlier major release of CUDA"
			r.add(abi.Warning, eitherFix(otherBuild, upgradeDriver(site, driver)),
				"%s has driver %s, and %s is built on CUDA %s, which needs %s or later",
				site.Name, site.Driver, pkg.name(), pkg.CUDA, driver)
		}
	}
}

// fixForOlderDriver returns the change to a finished image that lets it run on a site's driver, or "".
func (f *Facts) fixForOlderDriver(site abi.Site) string {
	isTooNew := func(cuda string) bool { return certainlyBefore(site.Driver, MinDriver(cuda)) }
	if isTooNew(f.CUDA.Runtime) {
		return f.otherFramework()
	}

	var steps []string
	if isTooNew(f.CUDA.NVCC) {
		giveToolkit := f.toolkitNeed().Fix()
		if f.Advisor != nil {
			// Otherwise the site's GPUs might be left with PTX that its driver cannot compile.
			giveToolkit += ", and with " + site.Name + " among the stack's sites"
		}
		steps = append(steps, f.chooseFix(giveToolkit,
			"compile the extensions of "+f.framework()+" with nvcc "+f.CUDA.Runtime))
	}
	if f.NCCL != nil && isTooNew(f.NCCL.CUDA) {
		steps = append(steps, "replace NCCL "+f.NCCL.Version+" with a build for CUDA "+f.CUDA.Runtime)
	}
	return strings.Join(steps, ", and ")
}

func (f *Facts) toolkitNeed() ToolkitNeed {
	isOtherThanHorovod := func(extension abi.Extension) bool { return extension.Name != "horovod" }
	hasExtensions := len(f.Compiled) > 0 || slices.ContainsFunc(f.Extensions, isOtherThanHorovod)
	return ToolkitNeed{
		Runtime:   f.CUDA.Runtime,
		Sites:     slices.Concat(f.Sites, f.AllSites),
		GPUs:      f.Architectures,
		SameMajor: f.Framework.Name == frameworks.PyTorch && hasExtensions,
	}
}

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

// SiteCPU checks that each site's CPUs have the instruction sets that the image needs.
var SiteCPU = &Rule{
	ID:    "site-cpu",
	Title: "The site's CPUs lack an instruction set",
	Explanation: "TensorFlow's wheels need AVX, and crash with \"Illegal instruction\" without it. Horovod uses " +
		"each of AVX, F16C and FMA only if every site has it, and a site without AVX2 gets a glibc that does not " +
		"need AVX2. The rule does not apply to ARM.",
	Fix:              "Build the image with the site among its sites, or supply a wheel that was built for those CPUs.",
	Source:           "https://github.com/tensorflow/tensorflow/releases/tag/v1.6.0",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteCPU,
	sourceIsAbout:    frameworks.TensorFlow,
}

func checkSiteCPU(f *Facts, r *report) {
	for _, site := range f.Sites {
		// The flags are x86's. SiteArch reports an image that is for another processor than the site's.
		if known, ok := site.Platform(); ok && known != platform.AMD64 || f.Platform.Get() != platform.AMD64 {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(f.Requires.CPU), site.HasCPUFlag)
		if len(missing) > 0 {
			r.add(abi.Error, f.fixForCPU(site, missing),
				"the image for %s needs %s, and the CPUs of %s have only %.200s",
				f.framework(), strings.Join(missing, ", "), site.Name, strings.Join(site.CPU, ", "))
		}
	}
}

func (f *Facts) fixForCPU(site abi.Site, missing []string) string {
	flags := strings.Join(missing, ", ")
	isNeededByWheel := slices.ContainsFunc(frameworks.Get(f.Framework.Name).Native.CPUFlags, func(flag string) bool {
		return slices.Contains(missing, flag)
	})
	if !isNeededByWheel {
		return f.chooseFix("add "+site.Name+" to the stack's sites, and build the image again",
			"install builds that were compiled without "+flags)
	}

	build := "a build of " + f.framework() + " that was compiled without " + flags
	return f.chooseFix("supply "+build+" in a wheel block, and waive site-cpu", "install "+build)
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
