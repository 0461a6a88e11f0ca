package recipe

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

// A conda package may finish its installation with a post-link script, and set variables with an activation script.
// Both run in steps, for a stack that lists conda packages. The variables are needed first, by the steps that follow.
const (
	activationStep = "conda-activation"
	// ActivationReport is the path, in the result of Recipe.Activation, of a JSON object of the variables.
	ActivationReport = "/" + activationStep + "/variables.json"
)

func condaScriptsStep() Step {
	return Step{
		Name: "conda-scripts", Title: "run the conda packages' scripts", Scripts: scripts("conda-scripts.sh"),
		Command: []string{`"$(command -v bash || echo sh)" /recipe/conda-scripts.sh`},
	}
}

// addActivation adds the step that finds which variables the conda packages set. env is the image's, without the stack's own.
func (r *Recipe) addActivation(build plan.Build, env []string) {
	if len(build.Declared.Conda) == 0 {
		return
	}
	// No compiled layer is in its root, so that it need not wait for one.
	root := slices.DeleteFunc(slices.Clone(r.Image), func(name string) bool {
		return !slices.ContainsFunc(r.Layers, func(l Layer) bool { return l.Name == name })
	})
	r.Steps = append(r.Steps, Step{
		Name: activationStep, Title: "activate the conda packages", Root: root, Interim: true,
		Scripts: scripts("conda-scripts.sh", "conda_activation.py"), Env: stepEnv(env...),
		Command: []string{prefix + "/bin/python", "/recipe/conda_activation.py", "/out/" + path.Base(ActivationReport)},
	})
}

// Activation returns a recipe that only writes ActivationReport, or false if the stack has no conda packages.
func (r Recipe) Activation() (Recipe, bool) {
	for _, step := range r.Steps {
		if step.Name == activationStep {
			step.Interim = false
			return Recipe{Layers: r.Layers, Steps: []Step{step}}, true
		}
	}
	return Recipe{}, false
}

// condaLayer holds the user's conda packages, with the static libraries and compilers that the stack's own packages lose.
func condaLayer(build plan.Build, inputs lock.Cell) Layer {
	target := runtimeTarget(build)
	target.Select = selectUserConda
	files := inputs[lock.RuntimeInput].Files
	chosen := slices.DeleteFunc(slices.Clone(files[CondaGroup]), func(file lock.File) bool {
		if !file.IsForPython() {
			return false
		}
		// Two copies of a Python package would be mixed in one directory.
		return slices.ContainsFunc(compiledPackages(build), file.IsPackage) ||
			slices.ContainsFunc(inputs[lock.WheelsInput].All(), func(wheel lock.File) bool { return wheel.IsPackage(file.Name) })
	})
	// Python's layer leaves out the linker that it depends on, which the user's compiler needs.
	if slices.ContainsFunc(chosen, func(file lock.File) bool { return strings.HasPrefix(file.Name, "binutils") }) {
		for _, file := range files["python"] {
			if strings.HasPrefix(file.Name, "ld_impl") {
				chosen = append(chosen, file)
			}
		}
	}
	return Layer{Name: CondaGroup, Packages: packages(chosen, target)}
}

func selectUserConda(relative string) string {
	if isCachedBytecode(relative) {
		return ""
	}
	return dropDocuments(relative)
}
