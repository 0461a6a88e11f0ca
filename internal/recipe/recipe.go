// Package recipe says what it takes to build a planned cell: the packages to
// resolve, the layers to make of them, and the steps that compile and test.
package recipe

import (
	"embed"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

// Places in the image, and beside it while it is built.
const (
	prefix          = "/opt/stack"
	toolchainPrefix = "/opt/toolchain"
	toolsPrefix     = "/opt/build-tools"
	stubsPrefix     = "/opt/cuda-stubs"
	// CUDAPrefix holds nvcc, be it packaged or the user's.
	CUDAPrefix = "/opt/cuda"
	// StubsDir holds the driver stubs under their sonames, in the Stubs layer.
	StubsDir = stubsPrefix + "/driver"
)

// LibraryPath lists the folders of the image's linker cache, in order.
var LibraryPath = []string{prefix + "/lib", "/usr/lib64", "/usr/lib"}

//go:embed horovod-fixes.json fixes/*.py scripts stackbuild_selftest/*.py
var embedded embed.FS

func embeddedFile(name string) []byte {
	data, err := embedded.ReadFile(name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return data
}

// A Recipe makes one image. Layers and steps share one set of names.
type Recipe struct {
	// Layers are made of locked packages, by the client.
	Layers []Layer
	// Steps run on the engine, each after those that it names.
	Steps []Step
	// Image names the image's layers, lowest first. The last is the linker cache, which the manifest joins.
	Image []string
	// Env is the image's environment.
	Env []string
	// UnsetVariables describes the references in the stack's env that could not be expanded.
	UnsetVariables []string
	// python names the layers that hold the interpreter.
	python []string
}

// New returns the recipe for a build with its inputs locked. It lacks the variables that conda packages set: see Activation.
func New(build plan.Build, inputs lock.Cell) Recipe { return NewActivated(build, inputs, nil) }

// NewActivated is New with the variables that the recipe's Activation reported.
func NewActivated(build plan.Build, inputs lock.Cell, activation map[string]string) Recipe {
	if inputs[lock.FromInput].Image != nil {
		return derived(build, inputs)
	}
	r := Recipe{Layers: layers(build, inputs), python: []string{"system", "python"}}
	defaultEnv := imageEnv(build, inputs[lock.BaseInput].Image)
	r.Env, r.UnsetVariables = withDeclaredEnv(sortedEnv(defaultEnv, activation), build.Declared.Env)
	r.Image = []string{"system"}
	if r.has(baseLayer) {
		r.Image = []string{baseLayer, linkerSettingsLayer}
	}
	r.addWithBytecode("python")
	r.Image = append(r.Image, r.present("mpi", fabricGroup)...)
	r.addMPIBuild(build, inputs)
	r.Image = append(r.Image, r.present("cuda", "cuda-wheels")...)
	if build.JIT != nil {
		r.Image = append(r.Image, "toolchain", "jit")
	}
	r.addWithBytecode("framework")
	r.addSourceOnly()
	if build.HasHorovod() {
		r.Steps, r.Image = append(r.Steps, r.horovodSteps(build, inputs)...), append(r.Image, horovodStep)
	}
	r.addWithBytecode(requiredGroup)
	r.addExtensions(build, inputs)
	r.Image = append(r.Image, "selftest", constraintsLayer)
	r.Image = append(r.Image, r.present(aliasLayer)...)
	r.addWithBytecode(CondaGroup)
	r.addWithBytecode("packages")
	r.addActivation(build, defaultEnv)
	r.addDevel(build)
	r.finish(build)
	// With nothing to compile, no compiler need be unpacked.
	r.Layers = slices.DeleteFunc(r.Layers, func(l Layer) bool {
		return !slices.ContainsFunc(r.Steps, func(step Step) bool { return slices.Contains(step.Needs(), l.Name) })
	})
	return r
}

// finish adds the user's files and commands, the linker cache and the tests.
func (r *Recipe) finish(build plan.Build) {
	root := r.addOwn(build)
	r.Steps = append(r.Steps, linkerCacheOf(build, root))
	r.Image = append(r.Image, linkerCacheStep)
	r.Steps = append(r.Steps, r.testSteps(build, append(root, linkerCacheStep))...)
}

// Salted gives the recipe's layers and steps cache keys that only recipes with the same salt have.
func (r Recipe) Salted(salt string) Recipe {
	if salt == "" {
		return r
	}
	r.Layers = slices.Clone(r.Layers)
	for i, l := range r.Layers {
		// An image of the user's is a copy of what its digest pins.
		if l.Brought == "" {
			r.Layers[i].salt = salt
		}
	}
	return r.withMark(salt, func(Step) bool { return true })
}

// OnHostLoopback keeps tests that share the host's network apart, in the engine's cache, from those that do not.
func (r Recipe) OnHostLoopback() Recipe {
	return r.withMark("host-loopback", func(step Step) bool { return step.UsesLoopback })
}

// withMark adds an empty script to some steps, which changes their cache keys and nothing else.
func (r Recipe) withMark(mark string, marks func(Step) bool) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if marks(step) {
			r.Steps[i].Scripts = map[string][]byte{mark: nil}
			maps.Copy(r.Steps[i].Scripts, step.Scripts)
		}
	}
	return r
}

// Masked returns the recipe for showing, with the secrets in its steps replaced.
func (r Recipe) Masked(masker *strings.Replacer) Recipe {
	maskAll := func(texts []string) []string {
		var masked []string
		for _, text := range texts {
			masked = append(masked, masker.Replace(text))
		}
		return masked
	}
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].Command = maskAll(step.Command)
		r.Steps[i].Env = maskAll(step.Env)
		r.Steps[i].Scripts = map[string][]byte{}
		for name, content := range step.Scripts {
			r.Steps[i].Scripts[masker.Replace(name)] = []byte(masker.Replace(string(content)))
		}
	}
	return r
}

func (r Recipe) has(name string) bool {
	return slices.ContainsFunc(r.Layers, func(layer Layer) bool { return layer.Name == name }) ||
		slices.ContainsFunc(r.Steps, func(step Step) bool { return step.Name == name })
}

// present keeps the names of those layers and steps that this recipe has.
func (r Recipe) present(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !r.has(name) })
}

const imagePath = prefix + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

func imageEnv(build plan.Build, base *abi.Image) []string {
	env := map[string]string{"PATH": imagePath, "LANG": "C.UTF-8"}
	if base != nil {
		for _, variable := range withoutOwnPython(base.Env) {
			name, value, _ := strings.Cut(variable, "=")
			if name == "PATH" {
				value = prefix + "/bin:" + value
			}
			env[name] = value
		}
	}
	// A mounted home folder must not shadow what was tested.
	env["PYTHONNOUSERSITE"] = "1"
	if build.MPI != nil && build.MPI.Name == "openmpi" {
		// Docker and Podman run as root by default.
		env["OMPI_ALLOW_RUN_AS_ROOT"], env["OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"] = "1", "1"
	}
	if build.CUDA != nil {
		env["NVIDIA_VISIBLE_DEVICES"], env["NVIDIA_DRIVER_CAPABILITIES"] = "all", "compute,utility"
	}
	if turnsUCXOn(build) {
		// It replaces conda-forge's ^ucx. Given "ucx,ob1", Open MPI tries only the first, and fails on a node with no fabric.
		env["OMPI_MCA_pml"] = "^monitoring"
	}
	for _, name := range []string{"PIP_CONSTRAINT", "UV_CONSTRAINT"} {
		env[name] = constraintsPath
	}
	return sortedEnv(nil, env)
}

func variablesOf(list []string) map[string]string {
	env := map[string]string{}
	for _, variable := range list {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

// sortedEnv returns the variables of a list with more set.
func sortedEnv(list []string, more map[string]string) []string {
	env := variablesOf(list)
	maps.Copy(env, more)
	var variables []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variables = append(variables, name+"="+env[name])
	}
	return variables
}
