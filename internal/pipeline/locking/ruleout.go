package locking

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// ruleOut tells the planner that the named input of the current plan is unavailable, so that it tries another choice.
func (c *cellLocker) ruleOut(
	ctx context.Context, input string, request lock.Request, failure *resolve.UnavailableError,
) error {
	if input == lock.WheelsInput {
		c.failed = append(c.failed, failedRequest{request: request, failure: failure})
	}
	attribute := c.attributeToBlame(input, failure.Package)
	rejection := c.choiceToBlame(input, attribute, failure)
	rejection.Reason = failure.Reason
	if source, isSourceBuild := recipe.PackageBuiltWith(input); isSourceBuild {
		rejection.Reason = "the build requirements of " + source + " do not resolve: " + failure.Reason
	}
	rejection.Attribute = attribute
	c.known.RuledOut = append(c.known.RuledOut, rejection)
	c.known.Resolved = false

	if input == lock.WheelsInput && rejection.Python != "" {
		return c.skipAhead(ctx, rejection)
	}
	return nil
}

// choiceToBlame returns the narrowest choice that a failure may depend on.
// If it depends on none, the result is the zero Rejection, which rules out the whole cell.
func (c *cellLocker) choiceToBlame(input, attribute string, failure *resolve.UnavailableError) plan.Rejection {
	build := c.current.Build
	_, isSourceBuild := recipe.PackageBuiltWith(input)
	switch {
	case input == lock.FrameworkInput || input == lock.WheelsInput || input == lock.RuntimeInput:
		return c.choiceToBlameForImagePackages(input, attribute, failure)
	case input == lock.SourceInput:
		return plan.Rejection{Horovod: build.Horovod}
	case input == lock.CompilerInput && build.Toolchain.Image == nil:
		return plan.Rejection{Toolchain: build.Toolchain.Name}
	case input == lock.NVCCInput:
		return plan.Rejection{NVCC: build.CUDA.NVCC}
	case (isExtensionInput(input) || isSourceBuild) && !failure.NoSuchVersion:
		return plan.Rejection{Python: c.current.Choices[stack.Python]}
	}
	return plan.Rejection{}
}

// choiceToBlameForImagePackages is choiceToBlame for the inputs that depend on several choices at once.
func (c *cellLocker) choiceToBlameForImagePackages(
	input, attribute string, failure *resolve.UnavailableError,
) plan.Rejection {
	thisRelease := version.Constraint("==" + c.current.Release)
	python := c.current.Choices[stack.Python]
	aboutFramework := attribute == string(stack.Framework)

	if failure.NoSuchVersion && aboutFramework {
		return plan.Rejection{Framework: thisRelease}
	}
	// No other choice will make the index gain a version that the stack asks for.
	if failure.NoSuchVersion && failure.Package != "python" {
		return plan.Rejection{}
	}

	if input == lock.RuntimeInput {
		// One of the user's conda packages may have been built for another MPI only.
		mpiIsOpen := c.declared.Values[stack.MPI] == ""
		if mpiIsOpen && len(c.declared.Conda) > 0 && failure.Involves(c.current.Build.MPI.Name) {
			return plan.Rejection{MPI: c.current.Build.MPI.Name}
		}
		// NCCL follows from the framework's release. The other conda packages are the same for every release.
		if !aboutFramework && attribute != string(stack.NCCL) {
			return plan.Rejection{Python: python}
		}
	}
	return plan.Rejection{Framework: thisRelease, Python: python}
}

// skipAhead follows a rejection of one release with one Python. It has the resolver search the framework's whole
// range with that Python, and rules out every release newer than the one found. This saves trying each in turn.
func (c *cellLocker) skipAhead(ctx context.Context, rejection plan.Rejection) error {
	wanted := c.frameworkRequirement()
	if wanted.Range.Exact() != "" {
		return nil
	}

	request, pkg := requestForAnyRelease(*c.current.Build, wanted)
	newest, err := c.planner.newResolver(c.resolverOptionsFor(lock.WheelsInput)).NewestThatFits(ctx, request, pkg)
	if _, isUnavailable := errors.AsType[*resolve.UnavailableError](err); err != nil && !isUnavailable {
		return err
	}

	// The planner tries a pre-release only if that is pinned.
	if version.IsPrerelease(newest) {
		c.known.Pins.Framework = newest
	}

	// If no release fits, the Python is ruled out for all of them.
	rejection.Framework = ""
	if newest != "" {
		rejection.Framework = version.Constraint(">" + newest)
	}
	c.known.RuledOut = append(c.known.RuledOut, rejection)
	return nil
}

// requestForAnyRelease returns a build's request for wheels with the framework's whole range in place of one release,
// and without what follows from that release. pkg is the framework's package in the request.
func requestForAnyRelease(build plan.Build, wanted version.Requirement) (request lock.Request, pkg string) {
	build.Requirement = wanted.String()
	build.Caps = nil
	build.CUDA = nil
	build.NCCL = nil
	request = recipe.WheelsRequest(build)
	if request.Installed == nil {
		return request, wanted.Name
	}

	// A build such as tensorflow-cpu poses as the plain package, but only at one release.
	// So the search is among the releases of the plain package.
	wanted.Name = lock.PackageOf(request.Installed[0])
	build.Requirement = wanted.String()
	build.Wheel.Package = wanted.Name
	return recipe.WheelsRequest(build), wanted.Name
}

// attributeToBlame is attributeOf, except that it blames an extension for a wheel that only the extension requires.
func (c *cellLocker) attributeToBlame(input, pkg string) string {
	attribute := attributeOf(c.declared, input, pkg)
	if input != lock.WheelsInput || frameworks.OfPackage(pkg) != "" || listsPackage(c.declared, pkg) {
		return attribute
	}
	return cmp.Or(recipe.ExtensionRequiring(*c.current.Build, pkg), attribute)
}

// attributeOf names the attribute of a stack that asks for a package, or else the one that asks for its input.
func attributeOf(declared stack.Cell, input, pkg string) string {
	if source, isSourceBuild := recipe.PackageBuiltWith(input); isSourceBuild {
		return attributeOf(declared, lock.WheelsInput, source)
	}

	isCondaSpecForPackage := func(spec string) bool { return lock.PackageOf(spec) == pkg }
	switch {
	case input == lock.WheelsInput && listsPackage(declared, pkg):
		return "packages/" + pkg
	case input == lock.RuntimeInput && slices.ContainsFunc(declared.Conda, isCondaSpecForPackage):
		return "conda"
	case input == lock.RuntimeInput && libraryLinking(declared, pkg) != "":
		return libraryLinking(declared, pkg)
	case isExtensionInput(input), isLibraryInput(input):
		return input
	case pkg == "python":
		return string(stack.Python)
	case slices.Contains(stack.MPINames, pkg):
		return string(stack.MPI)
	case strings.Contains(pkg, "nccl"):
		return string(stack.NCCL)
	case input == lock.WheelsInput && frameworks.OfPackage(pkg) == "" && len(declared.Packages) > 0:
		// It is probably a dependency of one of the user's packages, so point at the start of their list.
		return "packages/" + declared.Packages[0].Name
	case input == lock.WheelsInput || input == lock.RuntimeInput:
		return string(stack.Framework)
	case input == lock.SourceInput:
		return string(stack.Horovod)
	case input == lock.CompilerInput:
		return string(stack.Toolchain)
	}
	return input
}

// listsPackage reports whether a package is among a stack's packages or requirements.
func listsPackage(declared stack.Cell, name string) bool {
	return slices.ContainsFunc(declared.Packages, func(pkg stack.Package) bool { return pkg.Name == name })
}
