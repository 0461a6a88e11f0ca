package hostplugin

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/runtimes"
)

// The host's plugin gets a name of its own in a container. Selecting that works with every NCCL that reads
// NCCL_NET_PLUGIN, and overrides any value that the image or the user's shell has given the variable.
const (
	boundSelector = "host"
	boundPlugin   = "libnccl-net-" + boundSelector + ".so"
)

// namesInContainer returns the names under which the host's plugin is bound.
func (s *Setup) namesInContainer(file string) []string {
	names := []string{boundPlugin, abi.DefaultNCCLPlugin}
	_, siteSelects := s.site.Env[abi.NCCLPluginVariable]
	if own := path.Base(file); siteSelects && !slices.Contains(names, own) {
		names = append(names, own)
	}
	return names
}

// bind brings the host's libraries into a container, with all that they need.
func (s *Setup) bind(files hostFiles, libraries hostLibraries, plan *hostlibs.Plan) {
	add := func(library *hostlibs.Library, soname string) {
		if need := plan.Add(library, soname).OldGLIBC; need != nil {
			s.oldGLIBC = append(s.oldGLIBC, abi.Lack{By: need.File, Symbol: need.Version})
		}
	}
	// libfabric comes first, so that the plugin does not bring in another that its RPATH leads to.
	if libraries.libfabric != nil {
		add(libraries.libfabric, abi.Libfabric)
	}
	if libraries.plugin != nil {
		for _, name := range s.namesInContainer(files.plugin) {
			add(libraries.plugin, name)
		}
		s.Launch.Selector = boundSelector
	}
	s.Launch.Binds = plan.Binds()
	s.Launch.LibraryDirs = []string{hostlibs.Dir}
}

// putOnLibraryPath makes a job that has no container find the host's libraries, and those in some other directories.
func (s *Setup) putOnLibraryPath(files hostFiles, otherDirs []string) {
	for _, dir := range slices.Concat(files.dirs(), otherDirs) {
		// The loader searches these anyway, and in front they would hide the environment's own libraries.
		isSystemDir := strings.HasPrefix(dir, "/usr/lib") || strings.HasPrefix(dir, "/lib")
		if !isSystemDir && !slices.Contains(s.Launch.LibraryDirs, dir) {
			s.Launch.LibraryDirs = append(s.Launch.LibraryDirs, dir)
		}
	}
	if files.namesPluginFile() {
		s.Launch.Selector = rules.NCCLPluginSelector(s.target.Manifest.NCCLLibraries(), path.Base(files.plugin))
	}
}

// namesPluginFile reports whether the plugin's path is that of a library, and not of a directory.
func (f hostFiles) namesPluginFile() bool {
	return strings.Contains(path.Base(f.plugin), ".so")
}

// dirs returns the directories that hold the files, or that may if the plugin's path is only a directory.
func (f hostFiles) dirs() []string {
	var dirs []string
	if f.libfabric != "" {
		dirs = append(dirs, path.Dir(f.libfabric))
	}
	if f.namesPluginFile() {
		dirs = append(dirs, path.Dir(f.plugin))
	} else if f.plugin != "" {
		dirs = append(dirs, f.plugin, path.Join(f.plugin, "lib"))
	}
	return dirs
}

// searchDirs returns the directories in which the libraries find a dependency only through the library path.
func (l hostLibraries) searchDirs() []string {
	var dirs []string
	for _, library := range []*hostlibs.Library{l.libfabric, l.plugin} {
		if library == nil {
			continue
		}
		for _, dependency := range library.Scope() {
			if dependency.Route == loader.ByLibraryPath && !abi.IsDriverLibrary(dependency.Soname) {
				dirs = append(dirs, path.Dir(dependency.Path))
			}
		}
	}
	return dirs
}

// assume brings in files that cannot be read here, going by their paths alone.
func (s *Setup) assume(files hostFiles, plan *hostlibs.Plan) {
	s.putOnLibraryPath(files, nil)
	if s.target.Facts.OnHost {
		return
	}

	if files.libfabric != "" {
		plan.AddUnread(files.libfabric, abi.Libfabric)
	}
	if files.namesPluginFile() {
		for _, name := range s.namesInContainer(files.plugin) {
			plan.AddUnread(files.plugin, name)
		}
		s.Launch.Selector = boundSelector
	}
	s.Launch.Binds = plan.Binds()
	if !files.namesPluginFile() && slices.Contains(s.Launch.LibraryDirs, files.plugin) {
		s.Launch.Binds = runtimes.AddBind(s.Launch.Binds, runtimes.InPlace(files.plugin))
	}
	s.Launch.LibraryDirs = slices.Insert(s.Launch.LibraryDirs, 0, hostlibs.Dir)
}
