package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit/imports"
	"stackbuild/internal/audit/installer"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/plan"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/rules"
)

// An advisor is the [rules.Advisor] of one environment. It takes the releases that it names from the catalogue.
type advisor struct {
	model *imports.Model
	wheel abi.Wheel
}

// OtherFramework returns the steps that install the nearest release of the framework that suits the sites, or "".
func (a advisor) OtherFramework(sites []abi.Site, suits func(abi.Wheel, []abi.Site) bool) string {
	installed := a.findPackage(a.wheel.Package)
	if installed == nil {
		return ""
	}
	if installed.Conda != nil {
		return a.condaGPUBuild()
	}

	var fixes []string
	public := version.Public(installed.Version)
	nearest, isFound := a.nearestWheel(sites, suits)
	if isFound {
		fixes = append(fixes, a.replaceFramework(installed, nearest, rules.CuDNNLimits(nearest, sites)))
	}
	// This comes second because it takes a further index.
	if build, exists := rules.BuildForOlderCUDA(a.wheel, sites); exists && nearest.Version != public {
		steps := a.replaceFramework(installed, abi.Wheel{Framework: build}, nil)
		fixes = append(fixes, "to keep release "+installer.Plain(public)+", "+steps)
	}
	return strings.Join(fixes, "; or ")
}

// nearestWheel returns the default index's wheel that suits the sites and is nearest to the installed one.
func (a advisor) nearestWheel(sites []abi.Site, suits func(abi.Wheel, []abi.Site) bool) (abi.Wheel, bool) {
	python := version.Truncate(a.model.Env.Python.Version, 2)
	wheels := catalogue.For(a.model.Root.Platform().Name())
	for _, release := range plan.ReleasesNear(wheels, a.wheel) {
		entry, isKnown := wheels.LookUpVariant(release.Package, release.Variant, release.Version)
		hasPython := len(entry.Pythons) == 0 || slices.Contains(entry.Pythons, python)
		isInstallable := hasPython && a.getsItsLibraries(release.Framework)
		if isKnown && !entry.GuessedGPUs && isInstallable && suits(entry.Wheel, sites) {
			return entry.Wheel, true
		}
	}
	return abi.Wheel{}, false
}

// getsItsLibraries reports whether installing a release can also install the libraries of NVIDIA's that it needs.
func (a advisor) getsItsLibraries(release abi.Framework) bool {
	first := frameworks.Get(a.wheel.Name).CUDA.ExtraFrom
	return first == "" || a.model.Installer.IsStack() || version.Compare(release.Version, first) >= 0
}

// condaGPUBuild returns the step that replaces conda's CPU build of the framework.
// It returns "" for a CUDA build, as the catalogue does not know the kernels of conda's other releases.
func (a advisor) condaGPUBuild() string {
	if a.wheel.CUDA != "" {
		return ""
	}
	if core := frameworks.Get(a.wheel.Name).Parts.Core; core != "" {
		return a.model.Installer.InstallConda(core+"=*=*cuda*") + " on a node that has a GPU"
	}
	// conda chooses a CUDA build only where it sees a driver.
	return a.model.Installer.InstallConda(a.wheel.Name+"-gpu") + " on a node that has a GPU"
}

// replaceFramework returns the steps that install a release in place of the installed framework.
// limits are further requirements, which a stack gets from the planner.
func (a advisor) replaceFramework(installed *inventory.Package, wheel abi.Wheel, limits []string) string {
	tool := a.model.Installer
	release := wheel.Framework
	if tool.IsStack() {
		return fmt.Sprintf(`set framework = "%s==%s" in the stack%s, and build it again`,
			frameworks.WithExtra(release.Package, wheel.Extra), release.Version, plan.IndexAdvice(release))
	}

	spec := frameworks.Get(a.wheel.Name)
	name := frameworks.WithExtra(release.Package, cmp.Or(wheel.Extra, spec.CUDA.Extra))
	followers := a.followersOf(release)
	followers.toRemove = append(followers.toRemove, a.otherVariants(wheel.Extra)...)
	requirements := slices.Concat([]string{name + "==" + release.Version}, limits, followers.requirements)
	for _, limit := range rules.UndeclaredRequirements(release) {
		if capped, _ := version.ParseRequirement(limit); a.findPackage(capped.Name) != nil {
			requirements = append(requirements, limit)
		}
	}

	// Two packages of one framework share their files, and a build such as 2.7.1+cpu already satisfies ==2.7.1.
	var steps []string
	public := version.Public(installed.Version)
	if release.Package != installed.Name || release.Version == public && !spec.IsSplit() {
		steps = append(steps, tool.Uninstall(installed))
	}
	for _, pkg := range followers.toRemove {
		steps = append(steps, tool.Uninstall(pkg))
	}
	fix := installer.Then(append(steps, tool.Install(requirements...))...)
	if len(followers.stranded) > 0 {
		fix += " (no release of " + strings.Join(followers.stranded, " or ") + " is known to fit it)"
	}
	return fix
}

// otherVariants returns the installed wheels of the framework's other variants, which an installer would leave.
func (a advisor) otherVariants(extra string) []*inventory.Package {
	parts := frameworks.Get(a.wheel.Name).Parts
	return slices.DeleteFunc(slices.Clone(a.model.Env.Packages), func(pkg *inventory.Package) bool {
		variant := parts.VariantOf(pkg.Name)
		return variant.Extra == "" || variant.Extra == extra
	})
}

// followers are the installed packages that must move with the framework.
type followers struct {
	requirements []string
	// toRemove are builds for the old framework that would pass for what is required.
	toRemove []*inventory.Package
	// stranded names the companions that have no known release for the new framework.
	stranded []string
}

// followersOf pins each companion to the release that fits a release of the framework, since an installer may take
// one that does not. Other extensions are only named, so that the installer goes by what they declare.
func (a advisor) followersOf(release abi.Framework) followers {
	var found followers
	public, label, hasLabel := strings.Cut(release.Version, "+")
	for _, pkg := range a.model.Env.Packages {
		companion := rules.CompanionOf(release.Name, pkg.Name)
		fitting := companion.ReleaseFor(public)
		switch {
		case fitting != "" && companion.SharesLabel && hasLabel:
			found.requirements = append(found.requirements, pkg.Name+"=="+fitting+"+"+label)
		case fitting != "":
			found.requirements = append(found.requirements, pkg.Name+"=="+fitting)
			if strings.HasPrefix(pkg.Version, fitting+"+") {
				found.toRemove = append(found.toRemove, pkg)
			}
		case companion.Package != "":
			found.stranded = append(found.stranded, pkg.Name)
		case a.extendsFramework(pkg):
			found.requirements = append(found.requirements, pkg.Name)
		}
	}
	return found
}

func (a advisor) extendsFramework(pkg *inventory.Package) bool {
	return slices.ContainsFunc(a.model.Packages, func(native *imports.NativePackage) bool {
		return native.Package == pkg && native.Extends(a.model.MainFramework())
	})
}

// CompileFor returns the steps that compile an extension for some GPUs, or "" if its build is not known to take them.
func (a advisor) CompileFor(name string, gpus []int) string {
	pkg := a.findPackage(name)
	gpus = set.Sorted(gpus)
	switch {
	case pkg == nil:
		return ""
	case pkg.Build != nil:
		return "build the image again with " + abi.JoinGPUs(gpus, " and ") + " in cuda.architectures"
	case a.model.Installer.IsStack():
		return a.model.Installer.Compile(pkg)
	case a.wheel.Name != frameworks.PyTorch:
		return ""
	}

	var capabilities []string
	for _, gpu := range gpus {
		capabilities = append(capabilities, fmt.Sprintf("%d.%d", gpu/10, gpu%10))
	}
	return fmt.Sprintf("with nvcc %s on the PATH and TORCH_CUDA_ARCH_LIST set to %q, %s",
		a.wheel.CUDA, strings.Join(capabilities, " "), a.model.Installer.Compile(pkg))
}

// Uninstall returns the step that removes a package, or "" if it is not installed.
func (a advisor) Uninstall(name string) string {
	if pkg := a.findPackage(name); pkg != nil {
		return a.model.Installer.Uninstall(pkg)
	}
	return ""
}

func (a advisor) findPackage(name string) *inventory.Package {
	for _, pkg := range a.model.Env.Packages {
		if pkg.Name == name {
			return pkg
		}
	}
	return nil
}
