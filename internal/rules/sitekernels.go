package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A gpuMinimum is a row of tables/oldest-gpus.json. It holds a limit that no compiler option lifts.
// The rows of a package are sorted newest first.
type gpuMinimum struct {
	Package string `json:"package"`
	// From is the first release that the row is about, or "" for all that no other row covers.
	From string `json:"from,omitempty"`
	// SourceOnly is set if the index has none of those releases, so that a range which allows others gets those.
	SourceOnly bool `json:"source_only,omitempty"`
	// GPU is the lowest compute capability that those releases work on.
	GPU    int    `json:"gpu"`
	Source string `json:"source"`
}

var gpuMinimums = mustLoadTable[gpuMinimum]("oldest-gpus.json")

// lookUpGPUMinimum returns the row for the newest release that a requirement allows. It is empty if there is none.
func lookUpGPUMinimum(wanted version.Requirement) gpuMinimum {
	for _, row := range gpuMinimums {
		if row.Package != wanted.Name {
			continue
		}
		if row.SourceOnly && version.Overlap(wanted.Range, version.Constraint("<"+row.From)) {
			continue
		}
		if row.From == "" || version.Overlap(wanted.Range, version.Constraint(">="+row.From)) {
			return row
		}
	}
	return gpuMinimum{}
}

// OldestGPU returns the lowest compute capability that a package works on, or 0 if no limit is known.
func OldestGPU(wanted version.Requirement) int {
	return lookUpGPUMinimum(wanted).GPU
}

// ExtensionGPU checks that the packages other than the framework can use each site's GPUs.
var ExtensionGPU = &Rule{
	ID:    "extension-gpu",
	Title: "A package cannot use the site's GPUs",
	Explanation: "Some packages need a newer GPU than the framework does, however they are compiled: flash-attn 2 " +
		"needs sm_80. That is an error for a package that the stack asks for, and a warning for one that is merely " +
		"installed. An audit also reads the kernels of every package. If none of them runs on a site's GPU, that is " +
		"an error for an extension of the framework, and a warning for any other package.",
	Fix: "Compile the package for those GPUs, or remove it. If only jobs on other GPUs use it, waive the rule, " +
		"and it is compiled for those alone.",
	Source:           "https://github.com/Dao-AILab/flash-attention/issues/1760",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkExtensionGPU,
}

func checkExtensionGPU(f *Facts, r *report) {
	for _, site := range f.Sites {
		if len(site.GPUs) == 0 {
			continue
		}
		tooNew := checkGPUMinimums(f, r, site)
		for _, pkg := range f.otherKernels() {
			if !slices.Contains(tooNew, pkg.Package) {
				checkPackageKernels(f, r, site, pkg)
			}
		}
	}
}

// checkGPUMinimums reports the packages that need a newer GPU than a site's oldest, and returns their names.
func checkGPUMinimums(f *Facts, r *report, site abi.Site) []string {
	// Without CUDA, these packages run on the CPU or not at all.
	if f.lacksCUDA() {
		return nil
	}

	gpu := slices.Min(site.GPUs)
	var reported []string
	for _, row := range gpuMinimums {
		wanted, severity := f.findPackage(row.Package)
		if gpu >= row.GPU || lookUpGPUMinimum(wanted) != row {
			continue
		}
		reported = append(reported, row.Package)
		finding := r.add(severity, f.fixForGPUMinimum(row), "%s needs sm_%d or later, and %s has sm_%d GPUs",
			wanted, row.GPU, site.Name, gpu)
		finding.Source = row.Source
		finding.Requirement = wanted.String()
	}
	return reported
}

// findPackage returns what is known of a package's release, and how grave it is if the package cannot run.
// The requirement has no name if the package is absent.
func (f *Facts) findPackage(name string) (version.Requirement, abi.Severity) {
	for _, wanted := range slices.Concat(f.Packages, f.Compiled) {
		if wanted.Name == name {
			return wanted, abi.Error
		}
	}

	severity := abi.Warning
	for _, pkg := range f.Kernels {
		if pkg.Package == name {
			severity = pkg.severity()
		}
	}
	if release, isInstalled := f.Versions[name]; isInstalled {
		public := version.Public(release)
		return version.Requirement{Name: name, Range: version.Constraint("==" + public)}, severity
	}
	if slices.Contains(f.Installed, name) {
		return version.Requirement{Name: name}, severity
	}
	return version.Requirement{}, severity
}

func (f *Facts) fixForGPUMinimum(row gpuMinimum) string {
	waiver := fmt.Sprintf("waive extension-gpu, if only jobs on sm_%d or later use %s", row.GPU, row.Package)
	if f.Advisor == nil {
		return waiver
	}
	return eitherFix(f.Advisor.Uninstall(row.Package), f.chooseFix(waiver, ""))
}

// checkPackageKernels reports each of a site's GPUs that runs the framework and none of a package's kernels.
func checkPackageKernels(f *Facts, r *report, site abi.Site, pkg PackageKernels) {
	targets := pkg.targets()
	framework := f.frameworkTargets()
	for _, gpu := range site.GPUs {
		// SiteGPU reports the framework, and another build of that takes other builds of its extensions.
		followsFramework := pkg.IsExtension && len(framework) > 0 && !framework.RunsOn(gpu)
		if targets.RunsOn(gpu) || followsFramework {
			continue
		}
		r.add(pkg.severity(), f.fixForPackageKernels(pkg, gpu), "%s has sm_%d GPUs, and %s has kernels only for %s",
			site.Name, gpu, pkg.name(), targets)
	}
}
