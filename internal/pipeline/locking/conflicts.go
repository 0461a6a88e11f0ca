package locking

import (
	"context"
	"fmt"
	"slices"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/stack"
)

// maxSuspects limits the requirements that findWorkingEdit tries to change, since each takes a run of the resolver.
const maxSuspects = 4

// withWorkingEdit gives a cell that is refused for a conflict among its wheels a fix that has been seen to work.
func (c *cellLocker) withWorkingEdit(ctx context.Context, cell Cell) (Cell, error) {
	failed, found := c.reportedFailure(cell)
	if !found || !c.options.mayAskIndexes() {
		return cell, nil
	}

	fix, err := c.findWorkingEdit(ctx, failed)
	if err != nil {
		return Cell{}, err
	}
	for i, rejection := range c.known.RuledOut {
		if rejection.Reason == cell.refusal.Reason {
			c.known.RuledOut[i].Fix = fix
		}
	}
	cell.Cell = c.plan(c.known)
	return cell, nil
}

// reportedFailure returns the request for wheels that a cell's refusal is about, if it is about one.
func (c *cellLocker) reportedFailure(cell Cell) (failedRequest, bool) {
	for _, failed := range c.failed {
		if cell.refusal != nil && failed.failure.Reason == cell.refusal.Reason {
			return failed, true
		}
	}
	return failedRequest{}, false
}

// findWorkingEdit returns a change to one of the user's requirements with which a failed request resolves,
// or "" if it finds none. It prefers another version to a removal.
func (c *cellLocker) findWorkingEdit(ctx context.Context, failed failedRequest) (string, error) {
	suspects := c.suspectsOf(failed.failure)
	// A lock resolved when it was written, so it is most likely newer than the date.
	if i := slices.IndexFunc(suspects, isFromUsersLock); i >= 0 && !c.options.AsOf.IsZero() {
		return "leave out --as-of, or " + c.howToRelock(suspects[i], "--upgrade"), nil
	}

	if fix, err := c.blameHashes(ctx, failed, suspects); fix != "" || err != nil {
		return fix, err
	}

	for _, pkg := range suspects {
		if pkg.Range == "" {
			continue
		}
		relaxed := pkg
		relaxed.Range = ""
		input, ok, err := c.resolveReplacing(ctx, failed.request, pkg.String(), relaxed.String())
		if err != nil {
			return "", err
		}
		// If there are only pre-releases, the name may well belong to another package than the one that is meant.
		if file, found := input.Find(pkg.Name); ok && found && !version.IsPrerelease(file.Version) {
			relaxed.Range = version.Constraint("==" + file.Version)
			return fmt.Sprintf("change %q to %q at %s", pkg, relaxed, pkg.Location), nil
		}
	}

	for _, pkg := range suspects {
		_, ok, err := c.resolveReplacing(ctx, failed.request, pkg.String(), "")
		if err != nil {
			return "", err
		}
		if ok {
			return fmt.Sprintf("remove %q at %s", pkg, pkg.Location), nil
		}
	}
	return "", nil
}

// blameHashes returns a fix if the request resolves as it is once the user's hashes are ignored, as in every trial.
func (c *cellLocker) blameHashes(ctx context.Context, failed failedRequest, suspects []stack.Package) (string, error) {
	name := failed.failure.Package
	i := slices.IndexFunc(suspects, func(pkg stack.Package) bool { return pkg.Name == name })
	if i < 0 || len(c.declared.Hashes()[name]) == 0 {
		return "", nil
	}
	_, ok, err := c.resolveReplacing(ctx, failed.request, suspects[i].String(), suspects[i].String())
	if !ok {
		return "", err
	}
	return fmt.Sprintf("find out whether the index or the hashes of %s at %s are wrong, and correct that",
		name, suspects[i].Location), nil
}

// suspectsOf returns the user's requirements and constraints that lead to a failure. The framework comes last,
// because changing it changes the most.
func (c *cellLocker) suspectsOf(failure *resolve.UnavailableError) []stack.Package {
	var suspects, framework []stack.Package
	for _, pkg := range slices.Concat(c.written.Packages, c.written.Constraints) {
		switch {
		case pkg.Name == "" || pkg.Name != failure.Package && !slices.Contains(failure.Involved, pkg.Name):
		case frameworks.OfPackage(pkg.Name) != "":
			framework = append(framework, pkg)
		default:
			suspects = append(suspects, pkg)
		}
	}
	suspects = append(suspects, framework...)
	return suspects[:min(len(suspects), maxSuspects)]
}

// resolveReplacing resolves a request in which one requirement is replaced wherever it appears, or is removed if the
// replacement is "". ok is false if that does not resolve either.
func (c *cellLocker) resolveReplacing(
	ctx context.Context, request lock.Request, old, replacement string,
) (input lock.Input, ok bool, err error) {
	replace := func(specs []string) []string {
		var edited []string
		for _, spec := range specs {
			if !isSameRequirement(spec, old) {
				edited = append(edited, spec)
			} else if replacement != "" {
				edited = append(edited, replacement)
			}
		}
		return edited
	}

	// The user's requirements are in the last group, and a project's are in its own metadata too.
	request.Groups = slices.Clone(request.Groups)
	last := &request.Groups[len(request.Groups)-1]
	last.Specs = replace(last.Specs)
	if len(last.Specs) == 0 {
		return lock.Input{}, false, nil
	}
	request.Constraints = replace(request.Constraints)
	request.Local = slices.Clone(request.Local)
	for i, local := range request.Local {
		request.Local[i].Requires = replace(local.Requires)
	}

	options := c.resolverOptionsFor(lock.WheelsInput)
	options.Hashes = nil
	options.Compiling = resolve.CompileIfNeeded
	input, err = c.planner.newResolver(options).Resolve(ctx, request, nil, updateNothing)
	// Whatever else goes wrong in a trial must not hide the conflict that the user has to hear about.
	return input, err == nil, ctx.Err()
}

// isSameRequirement compares two requirements by their packages and ranges, however they are spelled.
func isSameRequirement(first, second string) bool {
	a, errA := version.ParseRequirement(first)
	b, errB := version.ParseRequirement(second)
	return errA == nil && errB == nil && a.Name == b.Name && a.Range == b.Range
}
