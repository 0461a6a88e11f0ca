package recipe

import (
	"maps"
	"slices"

	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// addPackageChecks adds a step that tests the libraries and the packages that were built for the image, if it has any.
func (b *builder) addPackageChecks(root []Name) {
	// Each of the functions adds what its launches need to files.
	files := map[string][]byte{}
	launches := slices.Concat(
		libraryLaunches(b.build, files), b.requirementsLaunches(files), importLaunches(b.build, files))
	if len(launches) == 0 {
		return
	}
	step := b.newTestStep(packageChecksStep, "check the built packages", launches, files)
	step.Mounts = b.libraryTestMounts()
	b.addSteps(b.onFinishedImage(step, root, b.packagesScope()))
}

// requirementsSettings are read by scripts/check_requirements.py.
type requirementsSettings struct {
	// Extras lists the packages to check, each with those of its extras that are known to be installed.
	Extras map[string][]string `json:"extras"`
	// Overridden names the packages on which any requirement was replaced on purpose.
	Overridden []string `json:"overridden"`
}

// requirementsLaunches returns a test that the image has what the wheels of the resolved sources require.
// That may differ from what was locked, because a setup.py can compute its requirements.
func (b *builder) requirementsLaunches(files map[string][]byte) []launch {
	settings := requirementsSettings{Extras: map[string][]string{}, Overridden: []string{}}
	for _, s := range allSources(b.build, b.inputs) {
		if s.Name == horovodPackage {
			continue
		}
		settings.Extras[s.Name] = []string{}
		if s.local != nil {
			settings.Extras[s.Name] = extrasOf(*s.local)
		}
	}
	if len(settings.Extras) == 0 {
		return nil
	}
	for _, override := range b.inputs[lock.WheelsInput].Request.Overrides {
		settings.Overridden = set.Sorted(settings.Overridden, []string{lock.PackageOf(override)})
	}

	maps.Copy(files, scripts("check_requirements.py", "extension_wheel.py"))
	files["requirements.json"] = mustMarshal(settings)
	command := []string{"python", "/recipe/check_requirements.py", "/recipe/requirements.json"}
	return []launch{newLaunch("requirements of built packages", stack.None, 1, command...)}
}

// importLaunches returns a test for each extension block, which imports its modules after the framework.
func importLaunches(build plan.Build, files map[string][]byte) []launch {
	var launches []launch
	for _, extension := range build.Extensions {
		if extension.Automatic {
			continue
		}
		maps.Copy(files, scripts("import_extension.py"))
		command := []string{"python", "/recipe/import_extension.py", frameworkOf(build).ImportName, extension.Name}
		launches = append(launches, newLaunch("import "+extension.Name, stack.None, 1, command...))
	}
	return launches
}
