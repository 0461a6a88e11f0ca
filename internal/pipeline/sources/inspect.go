package sources

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
)

const horovodPackage = "horovod"

// A declaration is what can be told of a source without running it.
type declaration struct {
	title string
	// metadata is final if isComplete is set. Otherwise it has no requirements, and its name and version are guesses.
	metadata   sdist.Metadata
	isComplete bool
	// recorded is what the build that made the archive found, or nil. A build on another machine may find otherwise.
	recorded *sdist.CoreMetadata
	// setupRequires holds the entries of setup_requires that can be read without running the setup.py.
	setupRequires []string
	// needsFramework is set if the backend is unlikely to answer without the framework.
	needsFramework bool
}

// inspect reads a source's files. Its errors are all of the type *BuildError.
func inspect(src source, extraBuildRequires map[string][]string) (declaration, error) {
	project, err := sdist.ReadPyproject(src.read)
	if err != nil {
		return declaration{}, newBuildError(src.title, err.Error())
	}
	var info sdist.CoreMetadata
	if src.mayBeRelease {
		info = sdist.ParseCoreMetadata(src.read("PKG-INFO"))
	}

	scripts := readBuildScripts(src)
	backend := backendOf(project)
	name := version.PackageName(cmp.Or(info.Name, project.Project.Name, src.name, scripts.packageName()))
	metadata := sdist.Metadata{
		Name:        name,
		Version:     cmp.Or(info.Version, project.Project.Version, src.version),
		Backend:     project.BuildSystem.Backend,
		BackendPath: project.BuildSystem.BackendPath,
	}
	metadata = withBuildRequires(metadata, project.BuildSystem.Requires, backend.requires, extraBuildRequires[name])
	if backend.runsSetupScript {
		metadata = withBuildRequires(metadata, undeclaredImports(scripts, metadata.BuildRequires))
	}
	if needsRust(src, metadata) {
		return declaration{}, newBuildError(src.title, rustReason)
	}
	metadata.Native = backend.mayCompile(src, project, scripts)

	declared := declaration{
		title:         src.title,
		recorded:      recordedMetadata(src, info),
		setupRequires: scripts.setupRequires(),
	}
	if name == horovodPackage {
		declared.metadata = metadata.WithCore(horovodMetadata(src, declared.recorded))
		declared.isComplete = true
		return declared, nil
	}
	metadata.Framework, declared.needsFramework = frameworkOf(metadata, scripts, declared.setupRequires)

	core, isStatic := staticMetadata(src, project, info)
	declared.isComplete = isStatic && !backend.mayAskForMore(project, scripts)
	declared.metadata = metadata
	if declared.isComplete {
		declared.metadata = metadata.WithCore(core)
	} else if isStatic {
		declared.recorded = &core
	}
	return declared, nil
}

// withBuildRequires adds build requirements. A bare name adds nothing to a requirement that is there already.
func withBuildRequires(metadata sdist.Metadata, lists ...[]string) sdist.Metadata {
	requires := slices.Clone(metadata.BuildRequires)
	for _, requirement := range sdist.Canonical(slices.Concat(lists...)) {
		if !alwaysRequires(requires, requirement) {
			requires = append(requires, requirement)
		}
	}
	metadata.BuildRequires = sdist.Canonical(requires)
	return metadata
}

// alwaysRequires reports whether one of some canonical requirements is on a package, and has no marker.
func alwaysRequires(requirements []string, pkg string) bool {
	return slices.ContainsFunc(requirements, func(requirement string) bool {
		return lock.PackageOf(requirement) == pkg && !strings.Contains(requirement, ";")
	})
}

// staticMetadata returns the metadata that a standard obliges the source's wheel to have, if there is any.
func staticMetadata(src source, project sdist.Pyproject, info sdist.CoreMetadata) (sdist.CoreMetadata, bool) {
	if info.IsStatic() && info.Name != "" && info.Version != "" {
		return info, true
	}
	core := project.CoreMetadata()
	core.Version = cmp.Or(info.Version, core.Version)
	return core, project.IsStatic() && (core.Version != "" || src.isDirectory)
}

// recordedMetadata returns an archive's PKG-INFO with its requirements, or nil if the archive did not record them.
func recordedMetadata(src source, info sdist.CoreMetadata) *sdist.CoreMetadata {
	if info.Name == "" || info.Version == "" {
		return nil
	}
	if len(info.Requires) > 0 {
		return &info
	}
	// Before release 68, setuptools wrote the requirements only to the .egg-info directory.
	for name := range src.files {
		dir := path.Dir(name)
		pkg, isEggInfo := strings.CutSuffix(path.Base(dir), ".egg-info")
		if isEggInfo && version.PackageName(pkg) == version.PackageName(info.Name) {
			info.Requires, info.Extras = sdist.ParseEggRequires(src.read(dir + "/requires.txt"))
			return &info
		}
	}
	if info.IsBinding() {
		return &info
	}
	return nil
}

var horovodVersion = regexp.MustCompile(`__version__\s*=\s*['"]([^'"]+)`)

// horovodMetadata needs no step, because stackbuild has a recipe of its own for Horovod.
func horovodMetadata(src source, recorded *sdist.CoreMetadata) sdist.CoreMetadata {
	if recorded != nil {
		return *recorded
	}
	core := sdist.CoreMetadata{
		Name:     horovodPackage,
		Version:  src.version,
		Requires: []string{"cloudpickle", "psutil", "pyyaml", "packaging"},
	}
	if match := horovodVersion.FindStringSubmatch(src.text("horovod/__init__.py")); match != nil {
		core.Version = match[1]
	}
	return core
}

// frameworkOf returns the framework that a source's build needs, if any, and whether its backend is unlikely to answer
// without it. One that imports the framework in a function or a try block, as DeepSpeed does, often manages.
func frameworkOf(metadata sdist.Metadata, scripts buildScripts, setupRequires []string) (name string, needed bool) {
	buildRequires := slices.Concat(metadata.BuildRequires, setupRequires)
	for _, framework := range frameworks.All() {
		isImported := slices.Contains(scripts.imports, framework.ImportName)
		isRequired := slices.ContainsFunc(buildRequires, func(requirement string) bool {
			return frameworks.OfPackage(lock.PackageOf(requirement)) == framework.Name
		})
		if isImported || isRequired && metadata.Native {
			return framework.Name, true
		}
		hasRecipe := extension.Recipes[metadata.Name].Framework == framework.Name
		if hasRecipe || metadata.Native && scripts.match(framework.Native.BuildScript) {
			return framework.Name, false
		}
	}
	return "", false
}
