package diagnose

import (
	"encoding/json"
	"regexp"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit/imports"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// HorovodMetadata is the file under site-packages that lists the release of each framework
// that Horovod was built with.
const HorovodMetadata = "/horovod/metadata.json"

// HorovodBuiltWith returns the release of a framework that a package was compiled against, if it is Horovod.
// It returns "" for other packages, and if the release is not recorded.
func HorovodBuiltWith(root *rootfs.Root, pkg *inventory.Package, framework *imports.NativePackage) string {
	if pkg.Name != imports.Horovod {
		return ""
	}
	content, _ := root.ReadFile(pkg.Site + HorovodMetadata)
	var releases map[string]string
	if err := json.Unmarshal(content, &releases); err != nil {
		return ""
	}
	return releases[framework.Framework]
}

// BuiltFor returns the releases of a framework that a package was certainly built for. It returns "" if the installed
// release is one of them, if they are not known, or if pkg is nil.
func BuiltFor(root *rootfs.Root, pkg *inventory.Package, framework *imports.NativePackage) version.Constraint {
	if pkg == nil {
		return ""
	}
	candidates := []version.Constraint{releasesInLabel(pkg, framework), releasesInFileNames(pkg, framework)}
	if built := HorovodBuiltWith(root, pkg, framework); built != "" {
		candidates = append(candidates, version.Constraint("=="+built))
	}
	candidates = append(candidates, requiredReleases(pkg, framework, false)...)
	// conda-forge compiles each companion for several releases.
	if companion := companionOf(pkg, framework); companion.Undeclared && pkg.Conda == nil && !pkg.Local {
		candidates = append(candidates, companion.BuiltFor(version.Public(pkg.Version)))
	}
	return firstUnmet(candidates, framework)
}

// probablyBuiltFor is like BuiltFor, for a package that is known not to work with its framework. It also goes by what
// the package's extras ask for and by the table of companions, neither of which proves a mismatch.
func probablyBuiltFor(root *rootfs.Root, pkg *inventory.Package, framework *imports.NativePackage) version.Constraint {
	if certain := BuiltFor(root, pkg, framework); certain != "" || pkg == nil {
		return certain
	}
	candidates := []version.Constraint{companionOf(pkg, framework).BuiltFor(version.Public(pkg.Version))}
	return firstUnmet(append(candidates, requiredReleases(pkg, framework, true)...), framework)
}

// NameReleases writes releases of a framework for a message, as in "torch 2.6.0" or "tensorflow>=2.16,<2.17".
func NameReleases(framework *imports.NativePackage, releases version.Constraint) string {
	if exact := releases.Exact(); exact != "" {
		return framework.Name + " " + exact
	}
	return releases.On(framework.Name)
}

func companionOf(pkg *inventory.Package, framework *imports.NativePackage) rules.Companion {
	return rules.CompanionOf(framework.Framework, pkg.Name)
}

// requiredReleases returns what a package requires of a framework, either always or under a marker such as an extra.
func requiredReleases(pkg *inventory.Package, framework *imports.NativePackage, marked bool) []version.Constraint {
	var ranges []version.Constraint
	for _, requirement := range pkg.Requires {
		if (requirement.Marker != "") == marked && frameworks.OfPackage(requirement.Name) == framework.Framework {
			ranges = append(ranges, requirement.Range)
		}
	}
	return ranges
}

func releasesInLabel(pkg *inventory.Package, framework *imports.NativePackage) version.Constraint {
	release := extension.LabelOf(pkg.Version).Torch
	if release == "" || framework.Framework != frameworks.PyTorch {
		return ""
	}
	return version.Constraint("==" + release + ".*")
}

var releaseInFileName = regexp.MustCompile(`_([a-z]+)_(\d+\.\d+\.\d+)\.so$`)

// releasesInFileNames covers a package that has a library for each release, such as libgraphbolt_pytorch_2.2.1.so.
// It returns the latest of them, or "" if the installed release has one.
func releasesInFileNames(pkg *inventory.Package, framework *imports.NativePackage) version.Constraint {
	var latest string
	for _, name := range pkg.Objects {
		match := releaseInFileName.FindStringSubmatch(name)
		if match == nil || match[1] != framework.Framework {
			continue
		}
		if match[2] == inventory.ReleaseOf(framework.Version) {
			return ""
		}
		latest = version.Max(latest, match[2])
	}
	if latest == "" {
		return ""
	}
	return version.Constraint("==" + latest)
}

// firstUnmet returns the first range that the installed framework is outside of, or "".
// It ignores prerelease suffixes and labels on either.
func firstUnmet(ranges []version.Constraint, framework *imports.NativePackage) version.Constraint {
	release := inventory.ReleaseOf(framework.Version)
	for _, wanted := range ranges {
		isSameRelease := inventory.ReleaseOf(wanted.Exact()) == release
		if !isSameRelease && !wanted.Allows(framework.Version) && !wanted.Allows(release) {
			return wanted
		}
	}
	return ""
}
