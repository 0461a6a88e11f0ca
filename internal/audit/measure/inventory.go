package measure

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/fsindex"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/rootfs"
)

// Inventory lists every package, every library that no system package accounts for, and the static copies in those.
func Inventory(index *fsindex.Index) []abi.Package {
	packages := slices.Clone(index.System.Packages)
	for _, environment := range index.Environments {
		packages = slices.Concat(packages, environment.Packages, environment.Hidden, environment.Conda)
	}

	entries, compiledFiles := compiledLibraries(index.Root)
	for _, pkg := range packages {
		entries = append(entries, pkg.Package)
	}
	for _, name := range index.Libraries {
		owner := index.Owner(name)
		inSystemPackage := owner != nil && owner.Kind != abi.PythonPackage && owner.Kind != abi.CondaPackage
		if inSystemPackage || !index.Root.Object(name).Usable() {
			continue
		}
		for _, entry := range librariesIn(index.Root, name, owner) {
			if entry.Static || !compiledFiles[name] {
				entries = append(entries, entry)
			}
		}
	}
	return SortInventory(entries)
}

// compiledLibraries returns an entry for each library or MPI that stackbuild compiled from source, and their files.
func compiledLibraries(root *rootfs.Root) ([]abi.Package, map[string]bool) {
	var entries []abi.Package
	files := map[string]bool{}
	for _, record := range libraryRecords(root) {
		entry := abi.Package{
			Name: record.Name, Version: record.Version, Kind: abi.Library, Path: abi.LibraryRecordPath(record.Name),
		}
		entries = append(entries, entry)
		for _, file := range record.Files {
			files[file] = true
		}
	}
	return entries, files
}

// SortInventory orders entries by kind and name, and drops duplicates. It never returns nil.
func SortInventory(entries []abi.Package) []abi.Package {
	slices.SortFunc(entries, func(a, b abi.Package) int {
		return cmp.Or(
			cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Version, b.Version),
		)
	})
	return append([]abi.Package{}, slices.Compact(entries)...)
}

// librariesIn returns an entry for each static copy of a library in a file. It adds one for the file itself,
// unless that is an extension module or a conda package accounts for it. owner may be nil.
func librariesIn(root *rootfs.Root, name string, owner *inventory.Package) []abi.Package {
	object := root.Object(name)
	file := abi.Package{Name: elffile.Project(path.Base(name)), Kind: abi.Library, Path: name}
	if elffile.IsMPI(object.Soname) {
		file.Name = cmp.Or(object.MPI().Name, file.Name)
	}
	if owner != nil {
		file.BundledBy = owner.String()
	}

	var entries []abi.Package
	for _, banner := range object.Banners {
		if banner.Name == file.Name {
			continue
		}
		static := file
		static.Name = banner.Name
		static.Version = banner.Version
		static.Static = true
		entries = append(entries, static)
	}

	inCondaPackage := owner != nil && owner.Kind == abi.CondaPackage
	if object.Module || inventory.IsModuleName(name) || inCondaPackage {
		return entries
	}
	file.Version = bannerVersion(root, name, file.Name)
	if file.Version == "" {
		file.Version = versionFromName(path.Base(name))
		file.VersionFromName = file.Version != ""
	}
	return append(entries, file)
}

// bannerVersion returns the version of a project that a library states, or "".
// It also asks the project's other libraries in the same directory, since libssl has no banner and libcrypto has.
func bannerVersion(root *rootfs.Root, name, project string) string {
	library := root.Object(name)
	if release := library.Banner(project).Version; release != "" {
		return release
	}
	for _, soname := range library.Needed {
		sibling := root.Object(path.Dir(name) + "/" + soname)
		if sibling == nil || elffile.Project(soname) != project {
			continue
		}
		if release := sibling.Banner(project).Version; release != "" {
			return release
		}
	}
	return ""
}

// versionInName matches a version after the extension, as in libpq.so.5.14, or before it, as in libblas-3.9.so.
var versionInName = regexp.MustCompile(`\.so\.(\d[\d.]*)$|[-.](\d+\.\d[\d.]*?)(?:\.dev)?\.so`)

func versionFromName(fileName string) string {
	match := versionInName.FindStringSubmatch(fileName)
	if match == nil {
		return ""
	}
	return cmp.Or(match[1], match[2])
}
