package recipe

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi/platform"
)

// A Recipe describes how to make one image.
type Recipe struct {
	// Platform is what the steps run on, and what the image is for.
	Platform platform.Platform
	// Layers are made by stackbuild itself, before any step runs.
	Layers []Layer
	// Steps run on BuildKit. Each comes after the steps whose output it reads.
	Steps []Step
	// Image names the image's layers, lowest first. Each is one of Layers, or the output of one of Steps.
	// The last is the linker cache, to which the caller adds the manifest.
	Image []Name
	// Env is the image's environment.
	Env []string
	// SitePackages is the directory that its Python packages are installed in.
	SitePackages string
	// UnsetVariables describes the references in the stack's env that could not be expanded.
	UnsetVariables []string
}

// Salted returns a recipe whose layers and steps have cache keys that only recipes with the same salt have.
// It builds the same image, without reusing the work of an ordinary build.
func (r Recipe) Salted(salt string) Recipe {
	if salt == "" {
		return r
	}
	r.Layers = slices.Clone(r.Layers)
	for i, l := range r.Layers {
		// A supplied image is pinned by its digest, so there is nothing to make again.
		if l.Supplied == nil {
			r.Layers[i].salt = salt
		}
	}
	return r.withMarkerFile(salt, func(Step) bool { return true })
}

// OnHostLoopback returns the recipe for a builder whose tests have to share the host's network.
// Their cache keys differ from those of tests that ran in isolation.
func (r Recipe) OnHostLoopback() Recipe {
	return r.withMarkerFile("host-loopback", func(step Step) bool { return step.IsTest })
}

// TestSteps returns the steps that run tests.
func (r Recipe) TestSteps() []Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(step Step) bool { return !step.IsTest })
}

// Repeating returns a recipe that runs some steps again, and whose result has only their output.
func (r Recipe) Repeating(names []Name) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].IgnoresCache = slices.Contains(names, step.Name)
		r.Steps[i].Intermediate = !r.Steps[i].IgnoresCache
	}
	return r
}

// StepsReadBy returns the steps whose output or root the selected steps read, directly or through other steps.
func (r Recipe) StepsReadBy(selected func(Step) bool) []Step {
	var read []Step
	var needs []Name
	for _, step := range slices.Backward(r.Steps) {
		isRead := slices.Contains(needs, step.Name) || slices.Contains(needs, RootOf(step.Name))
		if isRead {
			read = append(read, step)
		}
		if isRead || selected(step) {
			needs = slices.Concat(needs, step.Needs(), step.OnRequest)
		}
	}
	return read
}

// IgnoringCache returns a recipe whose selected steps run even if the builder has their results.
func (r Recipe) IgnoringCache(selected func(Name) bool) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].IgnoresCache = step.IgnoresCache || selected(step.Name)
	}
	return r
}

// WithoutResultsOf returns a recipe whose result lacks the output of the steps that skip selects.
// Those then run only if another step reads them, and the builder does not have them.
func (r Recipe) WithoutResultsOf(skip func(Name) bool) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].Intermediate = step.Intermediate || skip(step.Name)
	}
	return r
}

// withMarkerFile adds an empty script to the selected steps, which changes their cache keys and nothing else.
func (r Recipe) withMarkerFile(name string, selected func(Step) bool) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if selected(step) {
			r.Steps[i].Scripts = map[string][]byte{name: nil}
			maps.Copy(r.Steps[i].Scripts, step.Scripts)
		}
	}
	return r
}

// Masked returns the recipe for display, with the secrets in its steps replaced.
func (r Recipe) Masked(masker *strings.Replacer) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		r.Steps[i].Command = maskAll(masker, step.Command)
		r.Steps[i].Env = maskAll(masker, step.Env)
		r.Steps[i].Scripts = map[string][]byte{}
		for name, content := range step.Scripts {
			r.Steps[i].Scripts[masker.Replace(name)] = []byte(masker.Replace(string(content)))
		}
	}
	return r
}

func maskAll(masker *strings.Replacer, texts []string) []string {
	var masked []string
	for _, text := range texts {
		masked = append(masked, masker.Replace(text))
	}
	return masked
}

// Layer returns the layer that has a name.
func (r Recipe) Layer(name Name) (Layer, bool) {
	i := slices.IndexFunc(r.Layers, func(l Layer) bool { return l.Name == name })
	if i < 0 {
		return Layer{}, false
	}
	return r.Layers[i], true
}

// Step returns the step that has a name.
func (r Recipe) Step(name Name) (Step, bool) {
	i := slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == name })
	if i < 0 {
		return Step{}, false
	}
	return r.Steps[i], true
}

func (r Recipe) hasLayer(name Name) bool {
	return slices.ContainsFunc(r.Layers, func(l Layer) bool { return l.Name == name })
}

func (r Recipe) hasStep(name Name) bool {
	return slices.ContainsFunc(r.Steps, func(step Step) bool { return step.Name == name })
}

// isReadByAStep reports whether any step has a layer in its root or among its mounts.
func (r Recipe) isReadByAStep(name Name) bool {
	return slices.ContainsFunc(r.Steps, func(step Step) bool { return slices.Contains(step.Needs(), name) })
}
