package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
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
