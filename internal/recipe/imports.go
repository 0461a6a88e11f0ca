package recipe

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// FailedImportsReport is the path of a JSON list of [abi.FailedImport], in the result of a recipe.
// It is absent if the stack asks for no packages.
const FailedImportsReport = "/" + string(ImportsStep) + "/" + failedImportsFile

const (
	failedImportsFile = "failed-imports.json"
	// importTimeoutSeconds limits one import, and allImportsTimeoutSeconds the whole step.
	importTimeoutSeconds     = 300
	allImportsTimeoutSeconds = 2 * 60 * 60
	condaRecordsMount        = "/conda-records"
)

// importSettings tell scripts/try_imports.py what the stack asks for. The script finds their modules.
type importSettings struct {
	// Framework is the framework's module.
	Framework        string `json:"framework"`
	FrameworkPackage string `json:"framework_package"`
	// Packages holds the names of the stack's requirements, with their markers.
	Packages []string       `json:"packages"`
	Built    []builtPackage `json:"built"`
	// Conda names the stack's conda packages, which the directory CondaRecords describes.
	Conda        []string `json:"conda"`
	CondaRecords string   `json:"conda_records"`
	// TestedElsewhere names the packages that the other tests import.
	TestedElsewhere []string `json:"tested_elsewhere"`
	TimeoutSeconds  int      `json:"timeout_seconds"`
}

// A builtPackage is one of the user's directories, an automatic extension, or both.
type builtPackage struct {
	Name string `json:"name"`
	// IsLocal asks for its direct dependencies to be imported too, with those of Extras.
	IsLocal     bool     `json:"is_local,omitempty"`
	Extras      []string `json:"extras,omitempty"`
	IsExtension bool     `json:"is_extension,omitempty"`
	// Modules, if there are any, are imported in place of those that its files suggest.
	Modules []string `json:"modules,omitempty"`
}

// addImports adds a step that imports the packages that the stack asks for. It runs beside the other tests, and passes
// whatever becomes of the imports, because a rule that can be waived grades them.
func (b *builder) addImports(root []Name) {
	settings := b.newImportSettings()
	if len(settings.Packages)+len(settings.Built)+len(settings.Conda) == 0 {
		return
	}

	files := scripts("try_imports.py", "requested_modules.py", "fork_imports.py", "extension_wheel.py")
	files["imports.json"] = mustMarshal(settings)
	// The launch has no name, because the script reports which imports passed.
	imports := newReportingLaunch("imports", stack.None, 1,
		"python", "/recipe/try_imports.py", "/recipe/imports.json", "/out/"+failedImportsFile)
	imports.TimeoutSeconds = allImportsTimeoutSeconds

	step := b.newTestStep(ImportsStep, "import the packages", []launch{imports}, files)
	if b.has(CondaRecordsLayer) {
		step.Mounts = []Mount{{From: CondaRecordsLayer, At: condaRecordsMount}}
	}
	b.addSteps(b.onFinishedImage(step, root, b.packagesScope()))
}

// newImportSettings gathers what the stack asks for. A conda package that the image gets as a wheel counts as one.
func (b *builder) newImportSettings() importSettings {
	settings := importSettings{
		Framework:        frameworkOf(b.build).ImportName,
		FrameworkPackage: b.build.Wheel.Package,
		Built:            b.builtPackages(),
		Conda:            []string{},
		CondaRecords:     path.Join(condaRecordsMount, stackPrefix, "conda-meta"),
		TestedElsewhere:  []string{b.build.Wheel.Package, horovodPackage},
		TimeoutSeconds:   importTimeoutSeconds,
	}
	for _, extension := range b.build.Extensions {
		if !extension.Automatic {
			settings.TestedElsewhere = append(settings.TestedElsewhere, packageOf(extension))
		}
	}

	packages := b.requestedWheels()
	for _, spec := range b.build.Declared.Conda {
		file, _ := b.inputs[lock.RuntimeInput].Find(lock.PackageOf(spec))
		if isInstalledAsWheel(file, b.build, b.inputs) {
			packages = append(packages, file.Name)
		} else {
			settings.Conda = append(settings.Conda, lock.PackageOf(spec))
		}
	}
	settings.Packages = set.Sorted(packages)
	return settings
}

// requestedWheels returns the name and the marker of each of the stack's requirements.
func (b *builder) requestedWheels() []string {
	var requested []string
	for _, pkg := range b.build.Declared.Packages {
		switch {
		case pkg.Name == "" || pkg.Name == b.build.Wheel.Package:
		case pkg.Marker == "":
			requested = append(requested, pkg.Name)
		default:
			requested = append(requested, pkg.Name+"; "+pkg.Marker)
		}
	}
	// Only the lock has the name of a requirement that is a bare URL.
	for _, file := range b.inputs[lock.WheelsInput].All() {
		isNamed := func(pkg stack.Package) bool { return pkg.Name == file.Name }
		if file.URL != "" && !slices.ContainsFunc(b.build.Declared.Packages, isNamed) {
			requested = append(requested, file.Name)
		}
	}
	return requested
}

func (b *builder) builtPackages() []builtPackage {
	built := []builtPackage{}
	for _, local := range b.build.LocalPackages {
		built = append(built, builtPackage{Name: local.Metadata.Name, IsLocal: true, Extras: extrasOf(local)})
	}
	for _, extension := range b.build.Extensions {
		if !extension.Automatic {
			continue
		}
		i := slices.IndexFunc(built, func(pkg builtPackage) bool { return pkg.Name == packageOf(extension) })
		if i < 0 {
			i = len(built)
			built = append(built, builtPackage{Name: packageOf(extension)})
		}
		built[i].IsExtension = true
		built[i].Modules = extension.Recipe().Imports
	}
	return built
}

// extrasOf returns the names of the extras that a stack selects of a local package.
func extrasOf(local plan.LocalPackage) []string {
	if local.Extras == "" {
		return []string{}
	}
	return strings.Split(strings.Trim(local.Extras, "[]"), ",")
}
