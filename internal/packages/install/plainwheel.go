package install

import (
	"archive/zip"
	"io"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/base/set"
	"stackbuild/internal/image/layer"
)

// startupModules are imported by every start of Python, if they exist.
var startupModules = []string{"sitecustomize", "usercustomize"}

// PlainModules returns the top-level modules of a plain wheel, and none for any other.
//
// A plain wheel does nothing until one of its modules is imported or one of its commands is run. So it has no .pth
// file, plugin or start-up module, no namespace package that it could share with another wheel, and no data files.
func PlainModules(download string) ([]string, error) {
	archive, err := openZip(download)
	if err != nil {
		return nil, err
	}
	defer archive.Close()

	var tops, modules []string
	for _, member := range archive.File {
		top, rest, isInDirectory := strings.Cut(path.Clean(member.Name), "/")
		switch {
		case member.FileInfo().IsDir():
		case strings.HasSuffix(top, ".dist-info"):
			if rest != "entry_points.txt" {
				continue
			}
			if hasPlugins, err := declaresPlugins(member); hasPlugins || err != nil {
				return nil, err
			}
		case isInDirectory:
			tops = append(tops, top)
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
	isOtherDirectory := func(name string) bool { return !isModule(name) || strings.Contains(name, ".") }
	if slices.ContainsFunc(set.Sorted(tops), isOtherDirectory) || slices.ContainsFunc(startupModules, isModule) {
		return nil, nil
	}
	return modules, nil
}

func declaresPlugins(entryPoints *zip.File) (bool, error) {
	opened, err := entryPoints.Open()
	if err != nil {
		return false, err
	}
	defer opened.Close()
	text, err := io.ReadAll(io.LimitReader(opened, layer.MaxMetadataBytes))
	_, plugins := splitEntryPoints(string(text))
	return len(plugins) > 0, err
}
