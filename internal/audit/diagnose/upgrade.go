package diagnose

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/installer"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// unhideFix says how to make the loader choose a hidden copy of a library.
func (e *explainer) unhideFix(loaded *loader.Mapping, hidden string) string {
	tools := e.model.Installer
	force := tools.PrependPath(preload, hidden)
	// Only a file with the soname can be found on the library path.
	if dir := path.Dir(hidden); e.model.Root.Real(path.Join(dir, path.Base(loaded.Path))) == hidden {
		if loaded.Route != loader.ByRPath && loaded.Route != loader.ByPath && loaded.Route != loader.ByPackage {
			force = tools.PrependPath(libraryPath, dir)
		}
	}

	switch loaded.Route {
	case loader.ByLibraryPath:
		if dir := path.Dir(loaded.Path); e.loadsWithout(dir, loaded, hidden) {
			return installer.Or(tools.RemoveFromPath(libraryPath, dir), force)
		}
	case loader.ByPreload:
		return tools.RemoveFromPath(preload, loaded.Path)
	}
	return force
}

// loadsWithout reports whether the failed load would get a hidden copy in place of a loaded library, and lose nothing,
// if a directory were not on the library path.
func (e *explainer) loadsWithout(dir string, loaded *loader.Mapping, hidden string) bool {
	m := e.model
	variables := maps.Clone(m.Variables)
	variables[libraryPath] = m.Installer.PathWithout(libraryPath, dir)
	// A corrupt linker cache is reported elsewhere, and the loader does without it.
	system, _ := loader.NewSystem(m.Root, variables)

	entry := e.failure.Outcome.Load.Scope[0]
	process, load := system.Start(entry.Path)
	if e.failure.Package != nil {
		process, _ = system.Start(m.Env.Python.Executable)
		load = process.Open(entry.Path, nil)
	}
	found := process.Named(path.Base(loaded.Path))
	return found != nil && found.Real == hidden && len(m.CheckLibraries(load).Missing) == 0
}

// upgradeFix says how to replace a library that is too old for a package, which may be nil. It returns "" if it does
// not know the library's source.
func (e *explainer) upgradeFix(library *loader.Mapping, user *inventory.Package) string {
	tools := e.model.Installer
	owner := e.model.Owner(library.Real)
	if owner != nil && owner.Kind == abi.CondaPackage {
		return tools.InstallConda(owner.Name + ">" + owner.Version + sameSonameBound(library, owner))
	}
	if owner != nil && owner.Kind == abi.PythonPackage && owner != user {
		return e.newerWheelFix(library, owner)
	}

	// A newer copy that is installed beside the old one has to be found first.
	var install string
	if provider, _ := rules.ProviderOf(library.Name(), 0); provider.CUDA != 0 {
		install = tools.InstallLibraries(user, library.Name())
	} else if isGCCRuntime(library) {
		install = e.newGCCRuntimeFix(provider)
	}
	switch {
	case install == "":
		return ""
	case library.Route == loader.ByPreload:
		return installer.Then(tools.RemoveFromPath(preload, library.Path), install)
	case library.Route == loader.ByLibraryPath && !strings.Contains(install, libraryPath):
		return installer.Then(tools.RemoveFromPath(libraryPath, path.Dir(library.Path)), install)
	}
	return install
}

func isGCCRuntime(library *loader.Mapping) bool {
	return slices.Contains([]string{"stdc++", "gcc_s", "gomp", "gfortran"}, elffile.Stem(library.Name()))
}

// newGCCRuntimeFix replaces the distribution's copy of one of GCC's libraries, which stays at one release for good.
func (e *explainer) newGCCRuntimeFix(provider rules.Provider) string {
	tools := e.model.Installer
	install := tools.InstallConda(provider.Conda...)
	if install == "" || !tools.HasConda() || tools.IsStack() {
		return install
	}
	return installer.Then(install, tools.PrependPath(libraryPath, path.Join(e.model.Env.Python.Prefix, "lib")))
}

// newerWheelFix installs the release of a library's wheel that other packages ask for, or else a later one.
func (e *explainer) newerWheelFix(library *loader.Mapping, wheel *inventory.Package) string {
	tools := e.model.Installer
	failing := e.model.Env.Closure(e.failure.Package)
	var reinstall string
	for _, need := range needsOf(e.model.Env, wheel.Name) {
		if !need.Range.Allows(wheel.Version) {
			return tools.Install(need.Name + string(need.Range))
		}
		// If the package that pins the wheel fails with it, the file is not the one that the wheel came with.
		if need.Range.Exact() != "" && slices.Contains(failing, need.By) {
			reinstall = tools.Reinstall(wheel)
		}
	}
	release := version.Public(wheel.Version)
	return installer.Or(reinstall, tools.Install(wheel.Name+">"+release+sameSonameBound(library, wheel)))
}

// sameSonameBound keeps a package to its major release, if the soname of its library changes with that.
func sameSonameBound(library *loader.Mapping, pkg *inventory.Package) string {
	major := version.Truncate(pkg.Version, 1)
	if strings.HasSuffix(library.Name(), ".so."+major) && !isGCCRuntime(library) {
		return ",==" + major + ".*"
	}
	return ""
}

// needsOf returns what the installed packages require of the named one.
func needsOf(env *inventory.Environment, name string) []inventory.Need {
	return slices.DeleteFunc(slices.Clone(env.Needs()), func(need inventory.Need) bool { return need.Name != name })
}

// oldLibraryFix is like upgradeFix, and also covers a library from an unknown source.
func (e *explainer) oldLibraryFix(library *loader.Mapping, user *inventory.Package, userName string) string {
	var rebuild string
	if isCompiledLocally(user) {
		rebuild = e.rebuildFix(e.model.Installer, user)
	}
	byHand := installer.Plain("install the release of " + library.Name() + " that " + userName + " was built with")
	return cmp.Or(installer.Or(e.upgradeFix(library, user), rebuild), byHand)
}

// rebuildFix compiles a package again. One that extends a framework has to see it while it is built.
func (e *explainer) rebuildFix(tools installer.Installer, pkg *inventory.Package) string {
	for _, native := range e.model.Packages {
		if native.Package == pkg && native.IsExtension() {
			return tools.Compile(pkg)
		}
	}
	return tools.Rebuild(pkg)
}
