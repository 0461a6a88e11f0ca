package build

import (
	"archive/tar"
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/recipe"
)

// These functions decide which layers are inert, in the sense of recipe's scope.go. They look only at the recipe and
// at the layers' files, so that what a test sees never depends on a cache. When in doubt, a layer is not inert.

// systemDirs are the names in / under which programs look for files without being told to.
var systemDirs = []string{
	"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "proc", "root", "run", "sbin", "sys", "tmp", "usr", "var",
}

// sharedDirs are the names in / whose subdirectories have nothing to do with each other.
var sharedDirs = []string{"home", "mnt", "opt", "srv"}

// An imageLayer is what decides whether a layer is inert.
type imageLayer struct {
	name   recipe.Name
	files  []rootfs.Layer
	isCopy bool
	// isPlain is set if it holds only plain packages.
	isPlain bool
}

// inertLayers returns the inert layers of an image whose variables are env.
func inertLayers(image []imageLayer, env []string) recipe.Inert {
	var copies []recipe.Name
	var copied, others []rootfs.Layer
	for _, l := range image {
		if l.isCopy {
			copies = append(copies, l.name)
			copied = append(copied, l.files...)
		} else {
			others = append(others, l.files...)
		}
	}

	inert := recipe.Inert{Packages: inertPackages(image)}
	// The copies go together, because one that takes effect may read another.
	if areInertCopies(copied, others, env) {
		inert.Copies = copies
	}
	return inert
}

// inertPackages returns the plain layers that hold no ELF file, and whose modules and commands have names that no
// other layer uses.
func inertPackages(image []imageLayer) []recipe.Name {
	if !slices.ContainsFunc(image, func(l imageLayer) bool { return l.isPlain }) {
		return nil
	}
	// Horovod's files may not be there yet.
	users := map[publicName]int{{name: "horovod"}: 1, {name: "horovodrun", isCommand: true}: 1}
	for _, l := range image {
		// Bytecode is known only if its step has run, and has the names of its source.
		if recipe.IsBytecode(l.name) {
			continue
		}
		for name := range publicNames(l.files) {
			users[name]++
		}
	}

	var inert []recipe.Name
	for _, l := range image {
		if !l.isPlain || slices.ContainsFunc(slices.Concat(l.files...), isELF) {
			continue
		}
		isShared := func(name publicName) bool { return users[name] > 1 }
		if !slices.ContainsFunc(slices.Collect(maps.Keys(publicNames(l.files))), isShared) {
			inert = append(inert, l.name)
		}
	}
	return inert
}

func isELF(entry rootfs.Entry) bool {
	return entry.Object != nil
}

// A publicName is one by which Python finds a top-level module, or a shell finds a command.
type publicName struct {
	name      string
	isCommand bool
}

func publicNames(layers []rootfs.Layer) map[publicName]bool {
	names := map[publicName]bool{}
	for _, files := range layers {
		for _, entry := range files {
			_, inSite, isModule := strings.Cut(entry.Path, "-packages/")
			top, _, _ := strings.Cut(inSite, "/")
			module, _, _ := strings.Cut(top, ".")
			dir, command := path.Split(entry.Path)
			switch {
			case isModule && module != "" && module != "__pycache__":
				names[publicName{name: module}] = true
			case !isModule && strings.HasSuffix(dir, "bin/"):
				names[publicName{name: command, isCommand: true}] = true
			}
		}
	}
	return names
}

// areInertCopies reports whether the copied files include no ELF file, and all lie in places of their own: paths at
// which the other layers have no file, and which neither those layers nor the image's variables point to.
func areInertCopies(copied, others []rootfs.Layer, env []string) bool {
	var places []string
	for _, files := range copied {
		for _, entry := range files {
			if entry.Type == tar.TypeDir && slices.Contains(sharedDirs, entry.Path[1:]) {
				continue
			}
			place := placeOf(entry.Path)
			if place == "" || isELF(entry) {
				return false
			}
			if !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
	}

	return !slices.ContainsFunc(places, func(place string) bool {
		return variablesPointTo(place, env) || layersPointTo(place, others)
	})
}

// placeOf returns the entry of /, or of one of sharedDirs, that a path is in. It returns "" for a path of the system.
func placeOf(name string) string {
	top, rest, _ := strings.Cut(name[1:], "/")
	if slices.Contains(systemDirs, top) || strings.HasPrefix(top, ".") {
		return ""
	}
	if !slices.Contains(sharedDirs, top) {
		return "/" + top
	}
	second, _, _ := strings.Cut(rest, "/")
	return path.Join("/", top, second)
}

// variablesPointTo reports whether a variable mentions a place, or lists the directory that holds it.
func variablesPointTo(place string, env []string) bool {
	for _, value := range environ.Parse(env) {
		isParent := func(dir string) bool { return path.Clean(dir) == path.Dir(place) }
		if strings.Contains(value, place) || slices.ContainsFunc(strings.Split(value, ":"), isParent) {
			return true
		}
	}
	return false
}

// layersPointTo reports whether layers have a file in a place, or a link or a .pth file that leads there.
func layersPointTo(place string, layers []rootfs.Layer) bool {
	isInPlace := func(name string) bool {
		rest, found := strings.CutPrefix(name, place)
		return found && (rest == "" || rest[0] == '/')
	}
	pointsThere := func(entry rootfs.Entry) bool {
		switch {
		case entry.Type != tar.TypeDir && isInPlace(entry.Path):
			return true
		case entry.Type == tar.TypeSymlink && path.IsAbs(entry.Link):
			return isInPlace(path.Clean(entry.Link))
		case entry.Type == tar.TypeSymlink:
			return isInPlace(path.Join(path.Dir(entry.Path), entry.Link))
		default:
			return strings.HasSuffix(entry.Path, ".pth") && bytes.Contains(entry.Content, []byte(place))
		}
	}
	return slices.ContainsFunc(layers, func(files rootfs.Layer) bool { return slices.ContainsFunc(files, pointsThere) })
}
