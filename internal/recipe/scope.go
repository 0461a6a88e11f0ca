package recipe

import (
	"slices"

	"stackbuild/internal/abi"
)

// A layer is inert if it only adds files that nothing below it looks at unasked: a copy into a new directory, or plain
// wheels with new names. The steps that do not need such a layer run without it, so that editing a copied file or
// adding a package does not repeat them. Package pipeline/build decides from a layer's files whether it is inert.

// A Scope says what a step gets of the inert layers in its root.
type Scope string

// The scopes, from the widest to the narrowest.
const (
	// wholeImage gets them all.
	wholeImage Scope = ""
	// allPackages gets the plain wheels, and no copies.
	allPackages Scope = "packages"
	// frameworkOnly gets a plain wheel only if Python asks for it, and no copies.
	frameworkOnly Scope = "framework"
	// librariesOnly gets none.
	librariesOnly Scope = "libraries"
)

const (
	// OnRequestDir is where each of a step's OnRequest layers is mounted, under its name.
	OnRequestDir = "/on-request"
	// RequestLog is in the output of a step that takes plain wheels on request. It has a line for each time that Python
	// looked for one, found or not: "module NAME", "distribution NAME", or "all" if it listed the installed packages.
	RequestLog = "/requests.txt"
)

// Narrowed returns the recipe with each step's root limited to the step's scope. inert names the inert layers.
func (r Recipe) Narrowed(inert []Name) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if step.Scope != wholeImage {
			r.Steps[i] = step.narrowed(inert)
		}
	}
	return r
}

func (s Step) narrowed(inert []Name) Step {
	var merged, plain []Name
	for _, name := range s.Root {
		source := sourceOfBytecode(name)
		switch {
		case !slices.Contains(inert, source):
			merged = append(merged, name)
		case IsPlainLayer(source) && s.Scope == allPackages:
			plain = append(plain, name)
		case isBytecode(name):
		case IsPlainLayer(name) && s.Scope == frameworkOnly:
			s.OnRequest = append(s.OnRequest, name)
		default:
			s.Without = append(s.Without, name)
		}
	}
	s.Root = merged
	s.Additions = slices.Concat(s.Additions, plain)
	return s
}

// TakesRequests reports whether the step writes [RequestLog]. It does so even if there is nothing to request.
func (s Step) TakesRequests() bool {
	return s.Scope == frameworkOnly
}

// Describe returns a test that passed in the step, with what the step lacked of the image.
func (s Step) Describe(test abi.Test) abi.Test {
	for _, name := range s.Without {
		test.Without = append(test.Without, string(name))
	}
	for _, name := range s.OnRequest {
		test.OnRequest = append(test.OnRequest, string(name))
	}
	return test
}

// onFinishedImage sets the root of a step that runs on the image once the user's files and commands are in it.
//
// BuildKit links every file to merge a root, which takes seconds for a framework. All these steps therefore share one
// merged root, and the few files that they add to the image are copied onto it.
func (b *builder) onFinishedImage(step Step, root []Name, scope Scope) Step {
	step.Scope = scope
	for _, name := range slices.Concat(root, b.present(stubsLayer)) {
		if name == gpuToolsStep || name == linkerCacheStep {
			step.Additions = append(step.Additions, name)
		} else {
			step.Root = append(step.Root, name)
		}
	}
	return step
}
