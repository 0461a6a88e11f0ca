package scaffold

import (
	"cmp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

const (
	mpi4py = "mpi4py"
	// debianPackagesDir holds the Python packages that came with a Debian or Ubuntu system.
	debianPackagesDir = "/usr/lib/python3/dist-packages"
)

// implicitPackages are never listed in a draft. Every image has them, or they belong to an installer.
var implicitPackages = []string{
	"horovod", "pip", "setuptools", "wheel", "uv", "conda", "mamba", "libmambapy", "conda-libmamba-solver",
	"stackbuild-selftest",
}

// draftFromEnvironment drafts a stack that keeps an environment's framework, Python and MPI, and the packages that
// the user chose. The packages that those depend on are left to be resolved again.
func draftFromEnvironment(name string, report audit.Report) (*draft, error) {
	framework := report.Manifest.Framework
	if framework.Package == "" {
		return nil, errkind.Usage("there is no %s in it, and a stack is built around one; "+
			"install one first, or give its wheel", frameworks.Titles())
	}

	release, localVersion, _ := strings.Cut(framework.Version, "+")
	d := &draft{
		name: cmp.Or(name, framework.Package),
		attributes: map[string]string{
			string(stack.Framework): frameworks.WithExtra(framework.Package, report.Wheel.Extra) + "==" + release,
			string(stack.Python):    report.Environment.Python.Minor(),
			string(stack.MPI):       mpiOf(report),
		},
	}
	d.setPlatform(report.Manifest.Platform.Get())
	if localVersion != "" {
		d.addNote("%s was the build +%s, and here is the default index's. For that build, add an index block and +%s",
			framework.Package, localVersion, localVersion)
	}

	for _, pkg := range chosenPackages(report) {
		d.addPackage(pkg, release, report)
	}
	return d, nil
}

// mpiOf returns the value of the mpi attribute. It prefers the MPI that is installed in the environment to the one
// that its packages were built for, because if the two differ, it is the packages that are wrong.
// It returns "" if the environment needs an MPI and does not show which.
func mpiOf(report audit.Report) string {
	for _, pkg := range report.Environment.Conda {
		if slices.Contains(stack.MPINames, pkg.Name) {
			return pkg.Name + "==" + version.Truncate(pkg.Version, 2)
		}
	}

	mpi := report.Manifest.MPI
	if mpi == nil && report.Environment.Package(mpi4py) == nil {
		return stack.None
	}
	if mpi == nil {
		return ""
	}
	if slices.Contains(stack.MPINames, mpi.Name) && mpi.Version != "" {
		return mpi.Name + "==" + version.Truncate(mpi.Version, 2)
	}
	return mpi.Family
}

// chosenPackages guesses which packages the user asked for, and returns them sorted by name. They are those that
// no other package would install, and the compiled extensions, whose release matters.
func chosenPackages(report audit.Report) []*inventory.Package {
	all := report.Environment.Packages
	isRequired := map[string]bool{}
	for _, pkg := range all {
		for _, name := range requirementsOf(pkg, report) {
			isRequired[name] = true
		}
	}

	var chosen []*inventory.Package
	installed := map[string]bool{}
	for _, pkg := range all {
		if !isRequired[pkg.Name] || isExtension(pkg, report) || pkg.Name == mpi4py {
			chosen = append(chosen, pkg)
			markInstalled(installed, pkg.Name, report)
		}
	}
	// What is still not installed is in a cycle of packages that only require each other.
	for _, pkg := range all {
		if !installed[pkg.Name] && !slices.Contains(chosen, pkg) {
			chosen = append(chosen, pkg)
			markInstalled(installed, pkg.Name, report)
		}
	}

	chosen = slices.DeleteFunc(chosen, func(pkg *inventory.Package) bool { return comesWithStack(pkg, report) })
	slices.SortFunc(chosen, func(a, b *inventory.Package) int { return strings.Compare(a.Name, b.Name) })
	return chosen
}

// markInstalled adds a package, and all that it requires, to installed.
func markInstalled(installed map[string]bool, name string, report audit.Report) {
	pkg := report.Environment.Package(name)
	if pkg == nil || installed[name] {
		return
	}
	installed[name] = true
	for _, required := range requirementsOf(pkg, report) {
		markInstalled(installed, required, report)
	}
}

// requirementsOf returns the names of the packages that are sure to be installed along with pkg.
func requirementsOf(pkg *inventory.Package, report audit.Report) []string {
	if whyLeftOut(pkg, report) != "" {
		return nil
	}

	// Markers are not evaluated. Only a framework's are known to hold on Linux, apart from those for extras.
	isFramework := frameworks.OfPackage(pkg.Name) != ""
	var names []string
	for _, requirement := range pkg.Requires {
		if requirement.Marker == "" || isFramework && !inventory.IsExtra(requirement) {
			names = append(names, requirement.Name)
		}
	}
	return names
}

// comesWithStack reports whether a package belongs to the framework, CUDA, an installer or the operating system.
func comesWithStack(pkg *inventory.Package, report audit.Report) bool {
	// From CUDA 13, most of NVIDIA's libraries have no suffix such as -cu12.
	holdsLibraries := slices.ContainsFunc(pkg.Objects, func(name string) bool {
		return strings.HasPrefix(name, pkg.Site+"/nvidia/cu1")
	})
	isCUDALibrary := strings.HasPrefix(pkg.Name, "nvidia-") && (holdsLibraries || strings.Contains(pkg.Name, "-cu1"))
	return isFrameworkOrImplicit(pkg, report) || isCUDALibrary || pkg.Site == debianPackagesDir
}

// isFrameworkOrImplicit is false for a second framework that the stack can have among its packages.
func isFrameworkOrImplicit(pkg *inventory.Package, report audit.Report) bool {
	main := report.Manifest.Framework
	return frameworks.OwnerOf(pkg.Name) == main.Name || frameworks.Conflict(pkg.Name, main.Package) ||
		slices.Contains(implicitPackages, pkg.Name)
}

// whyLeftOut says why a package cannot be in the stack. It returns "" for one that an index can supply.
func whyLeftOut(pkg *inventory.Package, report audit.Report) string {
	isCompanion := rules.CompanionVersion(pkg.Name, report.Manifest.Framework.Version) != ""
	if isFrameworkOrImplicit(pkg, report) || isCompanion {
		return ""
	}
	if _, err := version.ParseRequirement(pkg.Name + "==" + pkg.Version); pkg.Local || err != nil {
		return "it did not come from the default index"
	}
	return ""
}

func isExtension(pkg *inventory.Package, report audit.Report) bool {
	return slices.ContainsFunc(report.Manifest.Extensions, func(extension abi.Extension) bool {
		return extension.Name == pkg.Name
	})
}

// addPackage adds a package at its installed release, or else adds a note that says what was done instead.
func (d *draft) addPackage(pkg *inventory.Package, frameworkRelease string, report audit.Report) {
	release := version.Public(pkg.Version)
	companionRelease := rules.CompanionVersion(pkg.Name, frameworkRelease)
	reasonLeftOut := whyLeftOut(pkg, report)

	switch {
	case pkg.Name == mpi4py:
		// conda-forge has a build of it for each MPI.
		d.conda = append(d.conda, pkg.Name)
	case companionRelease != "":
		d.packages = append(d.packages, pkg.Name+"=="+companionRelease)
		if companionRelease != release {
			d.addNote("%s becomes %s, the release for this framework", pkg, companionRelease)
		}
	case reasonLeftOut != "":
		d.addNote("%s is left out, as %s", pkg, reasonLeftOut)
	case slices.Contains(report.Faulty, pkg.Name):
		d.packages = append(d.packages, pkg.Name)
		d.addNote("%s caused an error in the audit, so its version is left open", pkg)
	default:
		d.packages = append(d.packages, pkg.Name+"=="+release)
	}
}
