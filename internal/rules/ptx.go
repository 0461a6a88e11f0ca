package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A ptxVersion is a row of tables/ptx-versions.json, which is sorted by version. Before CUDA 11, each release
// needed its own driver anyway.
type ptxVersion struct {
	// CUDA is the first release whose nvcc writes this version of PTX, which is ISA.
	CUDA string `json:"cuda"`
	ISA  string `json:"isa"`
	// Driver is the first branch of the driver that compiles it.
	Driver string `json:"driver"`
	Source string `json:"source"`
}

var ptxVersions = mustLoadTable[ptxVersion]("ptx-versions.json")

// PTXVersion returns the version of the PTX that the nvcc of a CUDA release writes, or "" before CUDA 11.
// For a release that is newer than the table, it returns the newest that is known.
func PTXVersion(cuda string) string {
	for _, row := range slices.Backward(ptxVersions) {
		if version.Compare(row.CUDA, cuda) <= 0 {
			return row.ISA
		}
	}
	return ""
}

// lookUpPTX returns the row for a version of PTX, or else for the nearest older one. It is empty if there is none.
func lookUpPTX(isa string) ptxVersion {
	for _, row := range slices.Backward(ptxVersions) {
		if version.Compare(row.ISA, isa) <= 0 {
			return row
		}
	}
	return ptxVersion{}
}

// compilesPTX reports whether a site's driver may be able to compile some PTX.
func compilesPTX(site abi.Site, ptx abi.GPUTarget) bool {
	return !before(site.Driver, lookUpPTX(ptx.ISA).Driver)
}

// SitePTX checks that each site's driver can compile the PTX that its GPUs depend on.
var SitePTX = &Rule{
	ID:    "site-ptx",
	Title: "The site's driver cannot compile the PTX",
	Explanation: "The first driver of a major CUDA release runs the compiled kernels of all its minor releases, " +
		"but not their PTX. If a package has only PTX for a GPU, and that PTX is newer than the driver, its first " +
		"kernel fails with \"the provided PTX was compiled with an unsupported toolchain\". This is an error for " +
		"the framework and its extensions, and a warning for any other package.",
	Fix:              "Use a build that has compiled kernels for those GPUs, or have the driver upgraded.",
	Source:           "https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html",
	Waivable:         true,
	topic:            OnCompilers,
	appliesToForeign: true,
	check:            checkSitePTX,
}

func checkSitePTX(f *Facts, r *report) {
	for _, site := range f.sitesWithCompat() {
		// SiteDriver reports a driver that cannot even run compiled kernels.
		if site.Driver == "" || f.CUDA != nil && certainlyBefore(site.Driver, f.CUDA.MinDriver) {
			continue
		}
		if f.checkPTXOf(site, r, abi.Error, f.framework(), f.frameworkTargets(), f.fixForWheelKernels) {
			// Another build of the framework takes other builds of its extensions.
			continue
		}
		if f.CUDA != nil && f.Wheel.Empty() && len(f.Kernels) == 0 {
			// A manifest does not say whose PTX it lists, so the older compiler is assumed.
			targets := f.CUDA.Targets(PTXVersion(f.oldestCUDA()))
			f.checkPTXOf(site, r, abi.Error, "the image", targets, f.fixForSharedKernels)
		}
		for _, pkg := range f.otherKernels() {
			fix := func(gpu int) string { return f.fixForPackageKernels(pkg, gpu) }
			f.checkPTXOf(site, r, pkg.severity(), pkg.name(), pkg.targets(), fix)
		}
	}
}

// oldestCUDA returns the older of the wheel's CUDA and nvcc.
func (f *Facts) oldestCUDA() string {
	if before(f.CUDA.NVCC, f.CUDA.Runtime) {
		return f.CUDA.NVCC
	}
	return f.CUDA.Runtime
}

// checkPTXOf reports each of a site's GPUs for which a package has only PTX that the driver cannot compile.
// It returns whether there was one.
func (f *Facts) checkPTXOf(
	site abi.Site, r *report, severity abi.Severity, name string, targets abi.GPUTargets, fix func(gpu int) string,
) bool {
	found := false
	for _, gpu := range site.GPUs {
		ptx, needsPTX := targets.PTXFor(gpu)
		if !needsPTX || compilesPTX(site, ptx) {
			continue
		}
		found = true
		driver := lookUpPTX(ptx.ISA).Driver
		r.add(severity, eitherFix(fix(gpu), f.fixByCompat(site, driver), upgradeDriver(site, driver)),
			"%s has sm_%d GPUs and driver %s, and %s has only PTX %s for them, which needs driver %s or later",
			site.Name, gpu, site.Driver, name, ptx.ISA, driver)
	}
	return found
}

func upgradeDriver(site abi.Site, driver string) string {
	return fmt.Sprintf("have the driver of %s upgraded to %s or later", site.Name, driver)
}
