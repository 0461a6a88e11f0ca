package hostlibs

import (
	"cmp"
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/site/runtimes"
)

// Dir is where the host's libraries appear in a container, each under its soname.
const Dir = "/opt/host-mpi"

// A Plan collects the binds that bring libraries of this machine into one image's container.
// For each dependency it chooses between the host's copy and the image's.
type Plan struct {
	// Image is the image that the plan is for.
	Image audit.Linkage

	// chosen maps each soname to the copy that will be loaded in the container.
	chosen map[string]*elffile.Object
	binds  []runtimes.Bind
	// searchDirs have dependencies that are not bound in Dir, and that the loader would not find by itself.
	searchDirs []string
}

// NewPlan returns a plan that binds nothing yet.
func NewPlan(image audit.Linkage) *Plan {
	return &Plan{Image: image, chosen: map[string]*elffile.Object{}}
}

// Problems are what may keep a library from working in the container.
type Problems struct {
	// OldGLIBC is the first need that the image's glibc does not meet, or nil. The fix is the same for all.
	OldGLIBC *VersionNeed
	// BrokenPlugins are the plugins that do not load on this machine either, and so were left out.
	BrokenPlugins []BrokenPlugin
}

// Join returns the problems of two libraries together, each once.
func (p Problems) Join(other Problems) Problems {
	joined := Problems{OldGLIBC: cmp.Or(p.OldGLIBC, other.OldGLIBC), BrokenPlugins: slices.Clone(p.BrokenPlugins)}
	for _, plugin := range other.BrokenPlugins {
		if !slices.Contains(joined.BrokenPlugins, plugin) {
			joined.BrokenPlugins = append(joined.BrokenPlugins, plugin)
		}
	}
	return joined
}

// A VersionNeed is a symbol version, such as GLIBC_2.34, and the path of the host's file that needs it.
type VersionNeed struct {
	File, Version string
}

// A BrokenPlugin is the path of a plugin, and the soname of a library that it needs and that is not found.
type BrokenPlugin struct {
	File, Needs string
}

// Add makes the container load a library for a soname, and binds all that it needs.
// The library takes the place of any copy that the plan had chosen for that soname.
func (p *Plan) Add(library *Library, soname string) Problems {
	walk := &walk{Plan: p, host: library, visited: map[string]bool{}}
	p.bindLibrary(library.Mapping, soname)
	walk.addDependencies(library.Mapping)
	return walk.problems
}

// AddUnread takes the place of Add for a library that is not on this machine, so that its dependencies are unknown.
// They are found only if they are in the image, or beside a library that has a prefix of its own.
func (p *Plan) AddUnread(file, soname string) {
	p.bindFile(file, soname)
	if InstallPrefix(file) != "" {
		p.searchIn(path.Dir(file))
	}
}

func (p *Plan) searchIn(dir string) {
	if !slices.Contains(p.searchDirs, dir) {
		p.searchDirs = append(p.searchDirs, dir)
	}
}

// Binds returns the binds of all the libraries that have been added.
func (p *Plan) Binds() []runtimes.Bind {
	return slices.Clone(p.binds)
}

// LibraryPath returns the container's LD_LIBRARY_PATH, or "" if the image's own will do.
func (p *Plan) LibraryPath() string {
	if len(p.binds) == 0 {
		return ""
	}
	return environ.JoinPath(Dir, environ.JoinPath(p.searchDirs...), p.Image.LibraryPath)
}

// PathOf returns the path in the container of the library that was added for a soname.
func PathOf(soname string) string {
	return Dir + "/" + soname
}

// bindLibrary makes the container load one of the host's libraries for a soname.
func (p *Plan) bindLibrary(library *loader.Mapping, soname string) {
	p.chosen[soname] = library.Object
	p.bindFile(library.Real, soname)
}

func (p *Plan) bindFile(file, soname string) {
	p.bind(file, PathOf(soname))

	// Cover the image's own copy too, because a file with an RPATH would find that first.
	if imagePath := p.Image.Process.Locate(soname); imagePath != "" {
		p.bind(file, p.Image.Root.Real(imagePath))
	}
	// The library looks for its settings, messages and plugins under the prefix that it was built for.
	if prefix := InstallPrefix(file); prefix != "" {
		p.binds = runtimes.AddBind(p.binds, runtimes.InPlace(prefix))
	}
}

// bind adds a bind, or changes the source of the one that has that target.
func (p *Plan) bind(source, target string) {
	index := slices.IndexFunc(p.binds, func(bind runtimes.Bind) bool { return bind.Target == target })
	if index >= 0 {
		p.binds[index].Source = source
		return
	}
	p.binds = append(p.binds, runtimes.Bind{Source: source, Target: target, ReadOnly: true})
}

// A walk adds the dependencies of one library to a plan.
type walk struct {
	*Plan
	host *Library
	// visited holds the paths of the files whose dependencies have been added.
	visited  map[string]bool
	problems Problems
}

// addDependencies binds what one of the host's libraries needs: other libraries, plugins and data.
func (w *walk) addDependencies(library *loader.Mapping) {
	if w.visited[library.Real] {
		return
	}
	w.visited[library.Real] = true

	for _, soname := range library.Needed {
		w.addDependency(library, soname)
	}

	for _, dir := range pluginDirs(library) {
		for _, plugin := range w.host.root.Glob(dir, "*.so") {
			w.addPlugin(plugin)
		}
	}

	// A library that has a prefix of its own finds these directories there, and the prefix is bound as a whole.
	if InstallPrefix(library.Real) != "" {
		return
	}
	for _, dir := range slices.Concat(pluginDirs(library), dataDirs(library)) {
		if w.host.root.IsDir(dir) {
			w.bind(dir, dir)
		}
	}
}

// addDependency decides which copy of a soname the container gets. The image keeps its own copy
// of a general library, such as zlib, unless that is too old for the host's library that needs it.
func (w *walk) addDependency(user *loader.Mapping, soname string) {
	hostCopy := user.Library(soname)
	if hostCopy == nil || abi.IsDriverLibrary(soname) {
		return
	}

	imagePath := w.Image.Process.Locate(soname)
	imageCopy := w.Image.Root.Object(imagePath)
	prefersImageCopy := isPartOfGLIBC(soname) || imageCopy.Usable() && !communicationLibrary.MatchString(soname)
	if _, isChosen := w.chosen[soname]; !isChosen && prefersImageCopy {
		w.chosen[soname] = imageCopy
	}

	chosen := w.chosen[soname]
	missingVersion := missingSymbolVersion(user, soname, chosen)
	if isPartOfGLIBC(soname) {
		if missingVersion != "" && w.problems.OldGLIBC == nil {
			w.problems.OldGLIBC = &VersionNeed{File: user.Real, Version: missingVersion}
		}
		return
	}

	switch {
	case chosen == hostCopy.Object:
	case chosen == nil || missingVersion != "" || lacksSymbols(user, hostCopy.Object, chosen):
		w.bindLibrary(hostCopy, soname)
		w.addDependencies(hostCopy)
	case chosen == imageCopy && w.Image.Process.LocateAtStart(soname) == "":
		// The copy is private to a package, and the host's library may be loaded before that is imported.
		w.searchIn(path.Dir(imagePath))
	}
}

// lacksSymbols reports whether user takes a symbol from the host's copy of a library that another copy does not have.
// That is how an old release shows in a library with no symbol versions.
func lacksSymbols(user *loader.Mapping, hostCopy, other *elffile.Object) bool {
	return slices.ContainsFunc(user.Imports, func(symbol elffile.Import) bool {
		key := elffile.KeyOf(symbol.Name)
		return hostCopy.Defines(key, "") && !other.Defines(key, "")
	})
}

// missingSymbolVersion returns a symbol version that user needs from a soname and that the given copy lacks, or "".
func missingSymbolVersion(user *loader.Mapping, soname string, library *elffile.Object) string {
	if !library.Usable() {
		return ""
	}
	missing := ""
	for _, need := range user.Versions {
		if need.File == soname && !need.Weak && !library.DefinesVersion(need.Name) {
			missing = max(missing, need.Name)
		}
	}
	return missing
}

// addPlugin binds the dependencies of a plugin. It skips one that cannot load on the host either.
func (w *walk) addPlugin(plugin string) {
	if !w.host.root.Object(plugin).Usable() {
		return
	}

	load := w.host.process.Open(plugin, nil)
	if len(load.Missing) == 0 {
		w.addDependencies(load.Scope[0])
		return
	}

	w.host.process.Close(load)
	w.problems.BrokenPlugins = append(w.problems.BrokenPlugins, BrokenPlugin{File: plugin, Needs: load.Missing[0].Name})
}
