package resolve

import (
	"context"
	"slices"
	"strings"

	"stackbuild/internal/lock"
)

// A graph gives, for each package of a solution, the packages that require it.
type graph map[string][]string

// graphOf has uv say what requires what in a solution, which its PEP 751 output does not.
func (s *wheelSolver) graphOf(ctx context.Context, job uvJob, solved solution) (graph, error) {
	job.pins = solved.pins(func(string) bool { return true })
	output, err := fromCache(ctx, job, func(ctx context.Context, job uvJob) ([]byte, error) {
		return s.runUV(ctx, job, "--format", "requirements.txt", "--annotation-style", "line")
	})
	if err != nil {
		return nil, err
	}

	// A line reads "six==1.16.0  # via -c constraints.in, python-dateutil".
	dependents := graph{}
	for line := range strings.Lines(string(output)) {
		_, via, _ := strings.Cut(strings.TrimSpace(line), "# via ")
		dependents[lock.PackageOf(line)] = strings.Split(via, ", ")
	}
	return dependents, nil
}

// pins returns the versions of some of the solution's packages.
func (s solution) pins(keep func(name string) bool) []lock.File {
	var pins []lock.File
	for _, pkg := range s {
		if keep(pkg.Name) {
			pins = append(pins, lock.File{Name: pkg.Name, Version: pkg.Version})
		}
	}
	return pins
}

// dependentsOf returns a package and all that require it, directly or not.
func (g graph) dependentsOf(pkg string) []string {
	found := []string{pkg}
	for i := 0; i < len(found); i++ {
		for _, dependent := range g[found[i]] {
			if _, isPackage := g[dependent]; isPackage && !slices.Contains(found, dependent) {
				found = append(found, dependent)
			}
		}
	}
	return found
}

// isNeededBy reports whether any of some groups asks for a package, or for one that requires it.
func (s *wheelSolver) isNeededBy(dependents graph, pkg string, groups ...lock.Group) bool {
	for _, dependent := range dependents.dependentsOf(pkg) {
		name := strings.TrimPrefix(dependent, extrasPrefix)
		asksForIt := func(group lock.Group) bool { return slices.Contains(s.packagesOf(group.Specs), name) }
		if slices.ContainsFunc(groups, asksForIt) {
			return true
		}
	}
	return false
}
