package recipe

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/plan"
)

// A layer is inert if it only adds files that nothing below it looks at unasked: a copy into a new directory, or plain
// packages with new names. The steps that do not need such a layer run without it, so that editing a file or adding a
// package does not repeat them. Package pipeline/build decides from a layer's files whether it is inert.

// Inert names the inert layers of an image.
type Inert struct {
	Copies, Packages []Name
}

// A Scope says what a step gets of the inert layers in its root.
type Scope string

// The scopes, from the widest to the narrowest.
const (
	// wholeImage gets them all.
	wholeImage Scope = ""
	// packagesAndCopies gets them all too, but as additions to a root that does not change with them.
	packagesAndCopies Scope = "packages and copies"
	// allPackages gets the plain packages, and no copies.
	allPackages Scope = "packages"
	// frameworkOnly gets a plain package only if Python asks for it, and no copies.
	frameworkOnly Scope = "framework"
	// librariesOnly gets none.
	librariesOnly Scope = "libraries"
)

const (
	// OnRequestDir is where each of a step's OnRequest layers is mounted, under its name.
	OnRequestDir = "/on-request"
	// RequestLog is in the output of a step that takes plain packages on request. It has a line for each time that Python
	// looked for one, found or not: "module NAME", "distribution NAME", or "all" if it listed the installed packages.
	RequestLog = "/requests.txt"
)

// packagesScope returns the scope of a step that tests packages. The user's own code may well read the copies.
func (b *builder) packagesScope() Scope {
	if buildsOwnCode(b.build) {
		return packagesAndCopies
	}
	return allPackages
}

// buildsOwnCode reports whether a step installs code from the user's directories.
func buildsOwnCode(build plan.Build) bool {
	isDirectory := func(extension plan.Extension) bool { return extension.Dir != nil }
	return len(build.LocalPackages)+len(build.LibraryDigests) > 0 || slices.ContainsFunc(build.Extensions, isDirectory)
}

// IsPredictable reports whether a step runs only stackbuild's own recipe on well-known files. It then writes the same
// bytes each time, and no module or command that a package could be expected to have.
func (s Step) IsPredictable() bool {
	return IsBytecode(s.Name) || s.Name == horovodStep || s.Name == driverSelectorStep || s.Scope == librariesOnly
}

// NarrowsByOutputs reports whether the output of [Recipe.BeforeNarrowing] is needed to tell which layers are inert.
func (r Recipe) NarrowsByOutputs() bool {
	selfTest, _ := r.Step(selfTestStep)
	return slices.ContainsFunc(r.Steps, func(step Step) bool {
		return slices.Contains(selfTest.Root, step.Name) && !step.IsPredictable()
	})
}

// BeforeNarrowing returns a recipe whose result has only the layers that [Recipe.Narrowed] cannot affect.
func (r Recipe) BeforeNarrowing() Recipe {
	return r.WithoutResultsOf(func(name Name) bool {
		step, _ := r.Step(name)
		return step.Scope != wholeImage || !slices.Contains(r.Image, name)
	})
}

// Narrowed returns the recipe with each step's root limited to the step's scope.
func (r Recipe) Narrowed(inert Inert) Recipe {
	r.Steps = slices.Clone(r.Steps)
	for i, step := range r.Steps {
		if step.Scope != wholeImage {
			r.Steps[i] = step.narrowed(inert)
		}
	}
	return r
}

func (s Step) narrowed(inert Inert) Step {
	var merged, added []Name
	for _, name := range s.Root {
		isPackages := slices.Contains(inert.Packages, sourceOfBytecode(name))
		switch {
		case !isPackages && !slices.Contains(inert.Copies, name):
			merged = append(merged, name)
		case s.Scope == packagesAndCopies, s.Scope == allPackages && isPackages:
			added = append(added, name)
		case IsBytecode(name):
		case s.Scope == frameworkOnly && isPackages:
			s.OnRequest = append(s.OnRequest, name)
		default:
			s.Without = append(s.Without, name)
		}
	}
	s.Root = merged
	s.Additions = slices.Concat(s.Additions, added)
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
