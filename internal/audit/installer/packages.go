package installer

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// Install returns the step that installs pip requirements, such as "numpy<2".
// A package that conda installed is changed with conda, since pip would leave conda's record of it behind.
func (i Installer) Install(requirements ...string) string {
	if step := refusal("install", requirements...); step != "" {
		return step
	}
	if i.place == inStack {
		return stackEdit(requirements) + indexHint(requirements)
	}

	var steps, specs, wheels []string
	for _, text := range requirements {
		requirement, _ := version.ParseRequirement(text)
		pkg := i.env.Package(requirement.Name)
		// A copy from outside the environment would hide the one that is installed.
		switch isOutside := pkg != nil && i.isOutside(pkg); {
		case isOutside && i.hiddenCopyOf(pkg) != nil:
			steps = append(steps, i.Unhide(pkg))
			pkg = i.hiddenCopyOf(pkg)
		case isOutside && i.pythonPathEntry(pkg) != "":
			steps = append(steps, i.runPip("install", "--no-deps", "--upgrade", "--target", pkg.Site, text))
			continue
		}

		if pkg != nil && pkg.Conda != nil && i.conda != "" && !localVersion.MatchString(text) {
			specs = append(specs, requirement.Range.Conda(pkg.Conda.Name))
		} else {
			wheels = append(wheels, text)
		}
	}
	return Then(append(steps, i.InstallConda(specs...), i.installWheels(wheels))...)
}

func (i Installer) installWheels(requirements []string) string {
	if len(requirements) == 0 {
		return ""
	}
	var step string
	switch dir := i.project.dir; i.project.tool {
	case "uv":
		step = i.Run(append([]string{"uv", "add", "--project", dir}, requirements...)...)
	case "poetry":
		step = i.Run(append([]string{"poetry", "--directory", dir, "add", "-n"}, requirements...)...)
	case "pixi":
		step = i.pixiAdd(append([]string{"--pypi"}, requirements...))
	default:
		step = i.runPip("install", requirements...)
	}
	return step + indexHint(requirements)
}

// stackEdit returns the step that puts requirements in a stack. The framework and Horovod have axes of their own.
func stackEdit(requirements []string) string {
	var edits, packages []string
	for _, text := range requirements {
		switch requirement, _ := version.ParseRequirement(text); {
		case frameworks.OfPackage(requirement.Name) != "":
			edits = append(edits, "set the stack's framework to "+quotedList([]string{text}))
		case requirement.Name == "horovod" && requirement.Range != "":
			edits = append(edits, "set the stack's horovod to "+quotedList([]string{string(requirement.Range)}))
		default:
			packages = append(packages, text)
		}
	}
	if len(packages) > 0 {
		edits = append(edits, "put "+quotedList(packages)+" in the stack's packages")
	}
	return strings.Join(edits, " and ")
}

var localVersion = regexp.MustCompile(`==[\w.!]+(\+[\w.]+)`)

// indexHint says where a version such as 2.5.1+cu118 comes from, as the default index cannot hold one.
func indexHint(requirements []string) string {
	label := inventory.FirstGroup(localVersion, []byte(strings.Join(requirements, " ")))
	if label == "" {
		return ""
	}
	return ", with the index that has the " + label + " builds added as an extra index"
}

// runPip returns the step that runs a subcommand of pip, or of uv's pip, on the environment.
func (i Installer) runPip(subcommand string, arguments ...string) string {
	python := i.env.Python.Executable
	if python == "" {
		python = "python"
	}
	if i.isExternallyManaged() {
		arguments = append([]string{"--break-system-packages"}, arguments...)
	}
	words := []string{python, "-m", "pip", subcommand}
	if i.usesUV() {
		words = []string{"uv", "pip", subcommand, "--python", python}
	} else if subcommand == "uninstall" {
		words = append(words, "-y")
	}

	line := i.lineWithAssignments(append(words, arguments...))
	if i.pip == useEnsurepip {
		line = commandLine(python, "-m", "ensurepip") + " && " + line
	}
	return Then(i.installDebiansPip(), i.runLine(line))
}

func (i Installer) usesUV() bool {
	return i.pip == useUV
}

// isExternallyManaged reports whether installers refuse by default to touch the Python, as they do a distribution's.
func (i Installer) isExternallyManaged() bool {
	python := i.env.Python
	marker := path.Join(python.Prefix, "lib/python"+python.Series, "EXTERNALLY-MANAGED")
	return !python.IsVirtual() && i.index.Root.IsFile(marker)
}

// Reinstall returns the step that installs the same release of a package again, without its dependencies.
// It takes a package of any kind.
func (i Installer) Reinstall(pkg *inventory.Package) string {
	return i.reinstall(pkg)
}

// Refetch is like [Installer.Reinstall], but downloads the package anew. It is for a file that was corrupted in place:
// uv and conda hard-link files from their caches, which are then corrupt too.
func (i Installer) Refetch(pkg *inventory.Package) string {
	if pkg.Conda != nil || pkg.Kind == abi.CondaPackage {
		// Other environments may link to the cache, so it is bypassed and not emptied.
		i.assignments = []string{`CONDA_PKGS_DIRS="$(mktemp -d)"`}
	}
	return i.reinstall(pkg, i.noCacheOption())
}

// CanBuild reports whether the sources of a package may be at hand, for [Installer.Compile] and [Installer.Rebuild].
func CanBuild(pkg *inventory.Package) bool {
	return pkg.Local || !rules.HasNoSdist(pkg.Name)
}

// Compile returns the steps that build the same release of a package from source, against the installed packages.
func (i Installer) Compile(pkg *inventory.Package) string {
	// Without isolation, nothing else brings the build's own tools.
	var prepare string
	if i.env.Package("setuptools") == nil && i.place != inStack && i.place != besideWheel && CanBuild(pkg) {
		prepare = i.Install("setuptools", "wheel")
	}
	return Then(prepare, i.buildFromSource(pkg, "--no-build-isolation"))
}

// Rebuild is like [Installer.Compile] for a package whose build needs no installed package, only libraries.
func (i Installer) Rebuild(pkg *inventory.Package) string {
	return i.buildFromSource(pkg)
}

func (i Installer) buildFromSource(pkg *inventory.Package, options ...string) string {
	var settings string
	if len(i.assignments) > 0 {
		settings = ", with " + strings.Join(i.assignments, " ") + " set"
	}
	switch name := Plain(pkg.String()); {
	case i.place == inStack:
		return "compile " + name + " with an extension block in the stack" + settings
	case i.place == besideWheel || pkg.Local:
		return "compile " + name + " again from its source" + settings
	case !CanBuild(pkg):
		return "get another build of " + name + ", which has no source archive that an installer could compile"
	}

	fromSource := *pkg
	fromSource.Conda = nil
	fromSource.Version = version.Public(pkg.Version)
	return i.reinstall(&fromSource, slices.Concat(options, []string{i.noCacheOption(), "--no-binary", pkg.Name})...)
}

func (i Installer) noCacheOption() string {
	if i.usesUV() {
		return "--no-cache"
	}
	return "--no-cache-dir"
}

// reinstall words a reinstall for any kind of package. The options are for pip or uv.
func (i Installer) reinstall(pkg *inventory.Package, options ...string) string {
	name := Plain(pkg.String())
	switch {
	case i.place == inStack && pkg.Kind != abi.DebPackage && pkg.Kind != abi.RPMPackage:
		return "take out of the stack whatever package, run block or copy block changes the files of " + name +
			", so that the next build reinstalls it whole"
	case i.place == besideWheel:
		return "download or build the wheel of " + name + " again"
	case pkg.Conda != nil:
		return i.reinstallConda(pkg.Conda)
	case pkg.Kind == abi.CondaPackage:
		return i.reinstallConda(pkg)
	case pkg.Kind != abi.PythonPackage:
		return i.reinstallSystem(pkg)
	case pkg.Local || pkg.Version == "":
		return "reinstall " + name + " from the file, directory or repository that it came from, building it afresh"
	}

	requirement := pkg.Name + "==" + pkg.Version
	if step := refusal("reinstall", requirement); step != "" {
		return step
	}
	force := "--force-reinstall"
	if i.usesUV() {
		force = "--reinstall"
	}
	arguments := slices.Concat([]string{force, "--no-deps"}, options)
	if i.isOutside(pkg) {
		arguments = append(arguments, "--upgrade", "--target", pkg.Site)
	}
	return i.runPip("install", append(arguments, requirement)...) + indexHint([]string{requirement})
}

// Uninstall returns the step that removes a Python package or a conda package.
func (i Installer) Uninstall(pkg *inventory.Package) string {
	if step := refusal("uninstall", pkg.Name); step != "" {
		return step
	}
	if i.place == inStack {
		return "take " + pkg.Name + ", or the package that requires it, out of the stack"
	}

	var step string
	switch {
	case pkg.Conda != nil:
		step = i.removeConda(pkg.Conda)
	case pkg.Kind == abi.CondaPackage:
		step = i.removeConda(pkg)
	case i.isOutside(pkg) && i.usesUV():
		step = i.runPip("uninstall", "--target", pkg.Site, pkg.Name)
	default:
		step = i.runPip("uninstall", pkg.Name)
	}
	if i.project.tool != "" {
		step += " and drop it from the dependencies of the " + i.project.tool + " project"
	}
	return step
}
