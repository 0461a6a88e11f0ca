package sources

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/sdist"
)

// A backend holds what is known of a build backend without running it.
type backend struct {
	// requires lists what it needs, or is sure to ask for, whatever the source declares.
	requires []string
	// runsSetupScript is set if it may run the source's setup.py.
	runsSetupScript bool
	// isUnknown is set if only running it tells what it does.
	isUnknown bool
	// alwaysCompiles is set for a backend that exists to run a compiler.
	alwaysCompiles bool
	// hasHooks reports whether a source adds code of its own to the build. It is nil if the backend allows none.
	hasHooks func(source, sdist.Pyproject) bool
}

// backends holds the well-known backends by their top-level module.
var backends = map[string]backend{
	"setuptools": {requires: []string{"setuptools", "wheel"}, runsSetupScript: true, hasHooks: hasSetupScript},
	"hatchling":  {hasHooks: hasHatchHooks},
	"flit_core":  {},
	"uv_build":   {},
	"pdm":        {hasHooks: hasPDMHooks},
	"poetry":     {hasHooks: hasPoetryScript},

	"poetry_dynamic_versioning": {hasHooks: hasPoetryScript},
	"scikit_build_core":         {requires: []string{"cmake", "ninja"}, alwaysCompiles: true},
	"mesonpy":                   {requires: []string{"ninja", "patchelf"}, alwaysCompiles: true},
}

func backendOf(project sdist.Pyproject) backend {
	system := project.BuildSystem
	module, _, _ := strings.Cut(cmp.Or(system.Backend, sdist.LegacyBackend), ":")
	top, _, _ := strings.Cut(module, ".")

	known, isKnown := backends[top]
	if !isKnown || len(system.BackendPath) > 0 {
		// Most of these wrap setuptools.
		return backend{isUnknown: true, runsSetupScript: true}
	}
	if system.Backend == "" && len(system.Requires) == 0 {
		// This is the first release that has the legacy backend.
		known.requires = []string{"setuptools>=40.8.0", "wheel"}
	}
	return known
}

// mayAskForMore reports whether the backend may name further build requirements when it is asked.
func (b backend) mayAskForMore(project sdist.Pyproject, scripts buildScripts) bool {
	if b.isUnknown || b.runsSetupScript && scripts.usesSetupRequires() {
		return true
	}
	// pdm runs setuptools if this is set.
	if project.Setting("pdm", "build", "run-setuptools") == true {
		return true
	}
	for _, settings := range hatchBuildTables(project) {
		for key := range settings {
			if key == "dependencies" || strings.HasPrefix(key, "require-runtime-") {
				return true
			}
		}
	}
	return false
}

// declaresExtensions matches the build scripts that compile something, even if it is generated from Python.
var declaresExtensions = regexp.MustCompile(
	`\b(ext_modules|cffi_modules|cythonize|mypycify|skbuild)\b|\b(Cpp|CUDA|CMake|Pybind11)?Extension\(`)

// mayCompile errs towards true, which costs only the download of a compiler.
func (b backend) mayCompile(src source, project sdist.Pyproject, scripts buildScripts) bool {
	switch {
	case b.alwaysCompiles || hatchHooks(project)["mypyc"] != nil || hatchHooks(project)["cython"] != nil:
		return true
	case b.runsSetupScript && project.Setting("setuptools", "ext-modules") != nil:
		return true
	case b.isUnknown || b.hasHooks != nil && b.hasHooks(src, project):
		return scripts.match(declaresExtensions) || hasNativeFiles(src)
	}
	return false
}

var (
	nativeFile = regexp.MustCompile(`\.(?i:c|cc|cpp|cxx|c\+\+|pyx|cu|f|f77|f9[05]|f0[38]|pyf)(\.in|\.src|\.tp)?$`)
	// uncompiledDirs hold files that an installation does not compile.
	uncompiledDirs = []string{"benchmarks", "doc", "docs", "example", "examples", "samples", "test", "tests"}
)

func hasNativeFiles(src source) bool {
	for name := range src.files {
		top, _, _ := strings.Cut(name, "/")
		if nativeFile.MatchString(path.Base(name)) && !slices.Contains(uncompiledDirs, top) {
			return true
		}
	}
	return false
}

func hasSetupScript(src source, project sdist.Pyproject) bool {
	return src.read("setup.py") != nil || project.Setting("setuptools", "cmdclass") != nil
}

func hasPoetryScript(_ source, project sdist.Pyproject) bool {
	return project.Setting("poetry", "build") != nil
}

func hasPDMHooks(src source, project sdist.Pyproject) bool {
	return src.read("pdm_build.py") != nil ||
		project.Setting("pdm", "build", "custom-hook") != nil || project.Setting("pdm", "build", "setup-script") != nil
}

// hasHatchHooks ignores the hooks that only write a version to a file.
func hasHatchHooks(_ source, project sdist.Pyproject) bool {
	hooks := hatchHooks(project)
	delete(hooks, "vcs")
	delete(hooks, "version")
	return len(hooks) > 0
}

// hatchHooks returns the settings of each of Hatch's hooks that apply to a wheel, by the hook's name.
func hatchHooks(project sdist.Pyproject) map[string]any {
	hooks := map[string]any{}
	maps.Copy(hooks, asTable(project.Setting("hatch", "build", "hooks")))
	maps.Copy(hooks, asTable(project.Setting("hatch", "build", "targets", "wheel", "hooks")))
	return hooks
}

// hatchBuildTables returns the tables in which a source can give Hatch more build requirements.
func hatchBuildTables(project sdist.Pyproject) []map[string]any {
	tables := []map[string]any{
		asTable(project.Setting("hatch", "build")),
		asTable(project.Setting("hatch", "build", "targets", "wheel")),
	}
	for _, hook := range hatchHooks(project) {
		tables = append(tables, asTable(hook))
	}
	return tables
}

func asTable(value any) map[string]any {
	table, _ := value.(map[string]any)
	return table
}

const rustReason = "it is written in Rust, whose build downloads crates, and no step has a network; " +
	"use a release or a Python for which it has a wheel"

// needsRust reports whether a source's build runs Cargo. setuptools-rust goes on without an optional extension.
func needsRust(src source, metadata sdist.Metadata) bool {
	if alwaysRequires(metadata.BuildRequires, "maturin") {
		return true
	}
	setup := src.text("setup.py")
	usesRust := alwaysRequires(metadata.BuildRequires, "setuptools-rust") || strings.Contains(setup, "RustExtension(")
	return usesRust && !optionalExtension.MatchString(setup+src.text("pyproject.toml"))
}

var optionalExtension = regexp.MustCompile(`\boptional\s*=\s*(True|true|not |os\.)`)
