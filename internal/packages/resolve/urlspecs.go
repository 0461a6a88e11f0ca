package resolve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
)

// A requirement on a URL may be under a marker or an extra that does not apply, and then must not be fetched.
// So uv is at first given, in its place, a requirement on a flag: an empty placeholder. The URL is fetched only if
// the flag is in the solution.

// flagPrefix starts the name of a flag.
const flagPrefix = "stackbuild-url-"

// A pendingURL is a requirement on a URL that is not known to apply.
type pendingURL struct {
	lock.URLSpec
	// isTrusted is false if only a downloaded package requires it.
	isTrusted bool
}

func flagOf(wanted lock.URLSpec) string {
	return fmt.Sprintf("%s%.8x", flagPrefix, sha256.Sum256([]byte(wanted.Name+" "+wanted.URL)))
}

func withMarker(requirement, marker string) string {
	if marker == "" {
		return requirement
	}
	return requirement + " ; " + marker
}

// withoutURL returns the requirement that uv gets for one on a URL: on its package, or for now on its flag.
func (s *wheelSolver) withoutURL(wanted lock.URLSpec, isTrusted bool) string {
	if s.isSuperseded(wanted.Name) {
		return withMarker(wanted.Name+wanted.Extras, wanted.Marker)
	}
	if name, isFetched := s.fetched[flagOf(wanted)]; isFetched {
		return withMarker(name+wanted.Extras, wanted.Marker)
	}
	return withMarker(s.addPending(wanted, isTrusted), wanted.Marker)
}

// addPending records a requirement that has not been fetched, and returns its flag.
func (s *wheelSolver) addPending(wanted lock.URLSpec, isTrusted bool) string {
	flag := flagOf(wanted)
	s.pending[flag] = pendingURL{URLSpec: wanted, isTrusted: isTrusted || s.pending[flag].isTrusted}
	return flag
}

// isSuperseded reports whether the request says where a package comes from, whatever URL a requirement gives.
func (s *wheelSolver) isSuperseded(pkg string) bool {
	return findLocal(s.request, pkg) != nil || hasSpecFor(s.request.Overrides, pkg) || s.isRedirected(pkg)
}

// isRedirected reports whether a constraint without a marker, or an override, takes a package from a URL.
func (s *wheelSolver) isRedirected(pkg string) bool {
	redirects := func(spec string, anyMarker bool) bool {
		wanted, isURL := lock.ParseURLSpec(spec)
		return isURL && wanted.Name == pkg && (anyMarker || wanted.Marker == "")
	}
	return slices.ContainsFunc(s.request.Overrides, func(spec string) bool { return redirects(spec, true) }) ||
		slices.ContainsFunc(s.request.Constraints, func(spec string) bool { return redirects(spec, false) })
}

// addURLOverride adds an override that has a URL. Until that is fetched, its placeholder requires only the flag.
func (s *wheelSolver) addURLOverride(p *project, wanted lock.URLSpec) {
	_, isFetched := s.fetched[flagOf(wanted)]
	if isFetched || findLocal(s.request, wanted.Name) != nil {
		p.overrides = append(p.overrides, withMarker(wanted.Name+wanted.Extras, wanted.Marker))
		return
	}
	if _, isDirect := s.direct[wanted.Name]; isDirect {
		// Another override of the package has applied.
		return
	}

	flag := s.addPending(wanted, true)
	// Overrides for different markers need different files, so the version is a number that is new.
	metadata := sdist.Metadata{Name: wanted.Name, Version: fmt.Sprint(len(p.overrides)), Requires: []string{flag}}
	p.overrides = append(p.overrides, withMarker(wanted.Name+" @ "+p.writePlaceholder(metadata, ""), wanted.Marker))
}

// addURLConstraint adds a constraint that has a URL. Once that is fetched, its placeholder does the constraining.
func (s *wheelSolver) addURLConstraint(p *project, wanted lock.URLSpec) {
	_, isFetched := s.fetched[flagOf(wanted)]
	switch {
	case isFetched || findLocal(s.request, wanted.Name) != nil || hasSpecFor(s.request.Overrides, wanted.Name):
	case wanted.Marker == "":
		s.addURLOverride(p, wanted)
	default:
		// An override would drop the package where the marker is false. So the marker alone decides on fetching.
		p.dependencies = append(p.dependencies, withMarker(s.addPending(wanted, true), wanted.Marker))
	}
}

// fetchUnconditionalURLs fetches the request's own URLs that have no marker, which takes no run of uv to decide.
func (s *wheelSolver) fetchUnconditionalURLs(ctx context.Context) error {
	var flags []string
	for _, spec := range s.request.Specs() {
		if wanted, isURL := lock.ParseURLSpec(spec); isURL && wanted.Marker == "" && !s.isSuperseded(wanted.Name) {
			flags = append(flags, s.addPending(wanted, true))
		}
	}
	return s.fetchURLs(ctx, flags)
}

// fetchFlaggedURLs fetches the URLs whose flags are in a solution, and reports whether there were any.
func (s *wheelSolver) fetchFlaggedURLs(ctx context.Context, solved solution) (bool, error) {
	flags := slices.DeleteFunc(slices.Sorted(maps.Keys(s.pending)), func(flag string) bool { return !solved.has(flag) })
	return len(flags) > 0, s.fetchURLs(ctx, flags)
}

// fetchURLsNamedBy handles a conflict about a package that may yet come from a URL: another requirement may name it
// plainly, and no index have it. It resolves without such packages, and reports whether that led to a fetch.
func (s *wheelSolver) fetchURLsNamedBy(ctx context.Context, job uvJob, conflict conflictError) (bool, error) {
	before := len(job.ignored)
	for _, pending := range s.pending {
		if conflict.names(pending.Name) && !slices.Contains(job.ignored, pending.Name) {
			job.ignored = append(slices.Clip(job.ignored), pending.Name)
		}
	}
	if len(job.ignored) == before {
		return false, nil
	}

	fetchedBefore := len(s.fetched)
	if _, err := s.settle(ctx, job); err != nil && !isConflict(err) {
		return false, err
	}
	return len(s.fetched) > fetchedBefore, nil
}

// fetchURLs fetches pending requirements at once, and makes their packages direct.
func (s *wheelSolver) fetchURLs(ctx context.Context, flags []string) error {
	packages, err := mapParallel(flags, parallelReads, func(flag string) (directPackage, error) {
		return s.fetchDirect(ctx, s.pending[flag])
	})
	if err != nil {
		return err
	}

	for i, pkg := range packages {
		name := pkg.file.Name
		earlier, isKnown := s.direct[name]
		switch {
		case findLocal(s.request, name) != nil || isKnown && earlier.serves(pkg):
		case isKnown:
			return unavailable(name, "%s is required from two URLs; remove one, or choose one with an override", name)
		case s.isPlaceholder(name):
			return unavailable(name, "%s cannot come from a URL, because the image already has it", name)
		default:
			s.direct[name] = pkg
		}
		s.fetched[flags[i]] = name
		delete(s.pending, flags[i])
	}
	return nil
}

// packagesOf returns the packages that specifications name. An unnamed URL counts once it has been fetched.
func (s *wheelSolver) packagesOf(specs []string) []string {
	var names []string
	for _, spec := range specs {
		name := lock.PackageOf(spec)
		if wanted, isURL := lock.ParseURLSpec(spec); isURL && wanted.Name == "" {
			name = s.fetched[flagOf(wanted)]
		}
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}
