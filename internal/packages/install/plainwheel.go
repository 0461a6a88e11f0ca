package install

import (
	"io"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/base/set"
	"stackbuild/internal/image/layer"
)

// A plain package does nothing until one of its modules is imported or one of its commands is run. So it has no .pth
// file, plugin or start-up module, no namespace package that it could share with another, and no data files.

// startupModules are imported by every start of Python, if they exist.
var startupModules = []string{"sitecustomize", "usercustomize"}

// PlainModules returns the top-level modules of a wheel if that is a plain package, and otherwise none.
func PlainModules(download string) ([]string, error) {
	archive, err := openZip(download)
	if err != nil {
		return nil, err
	}
	defer archive.Close()

	var files []string
	for _, member := range archive.File {
		if !member.FileInfo().IsDir() {
			files = append(files, path.Clean(member.Name))
		}
	}
	return plainModules(files, func(name string) ([]byte, error) {
		opened, err := archive.Open(name)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		return io.ReadAll(io.LimitReader(opened, layer.MaxMetadataBytes))
	})
}

// InstalledPlainModules is like [PlainModules], for packages that a tree has in the directory sitePackages.
// It also returns their names.
func InstalledPlainModules(tree *layer.Tree, sitePackages string) (modules, packages []string, err error) {
	var files []string
	for _, name := range tree.Paths() {
		relative, isInSite := strings.CutPrefix(name, sitePackages+"/")
		switch {
		case !isInSite && path.Base(path.Dir(name)) != "bin":
			return nil, nil, nil
		case isInSite && path.Dir(relative) != "__pycache__":
			files = append(files, relative)
		}
		if strings.HasSuffix(relative, ".dist-info/METADATA") {
			pkg, _, _ := strings.Cut(relative, "-")
			packages = append(packages, pkg)
		}
	}
	modules, err = plainModules(files, func(name string) ([]byte, error) {
		return tree.ReadFile(sitePackages + "/" + name)
	})
	return modules, packages, err
}

// plainModules takes the paths of a package's files as they are in a wheel.
func plainModules(files []string, read func(name string) ([]byte, error)) ([]string, error) {
	var directories, modules []string
	for _, name := range files {
		top, rest, isInDirectory := strings.Cut(name, "/")
		switch {
		case strings.HasSuffix(top, ".dist-info"):
			if rest != "entry_points.txt" {
				continue
			}
			text, err := read(name)
			_, plugins := splitEntryPoints(string(text))
			if len(plugins) > 0 || err != nil {
				return nil, err
			}
		case isInDirectory:
			directories = append(directories, top)
			if rest == "__init__.py" {
				modules = append(modules, top)
			}
		case path.Ext(top) == ".py":
			modules = append(modules, strings.TrimSuffix(top, ".py"))
		default:
			return nil, nil
		}
	}

	modules = set.Sorted(modules)
	isModule := func(name string) bool { return slices.Contains(modules, name) }
	isNoPackage := func(name string) bool { return !isModule(name) || strings.Contains(name, ".") }
	if slices.ContainsFunc(set.Sorted(directories), isNoPackage) || slices.ContainsFunc(startupModules, isModule) {
		return nil, nil
	}
	return modules, nil
}
