package resolve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/base/redact"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// An UnavailableError says that the indexes have no files that satisfy a request.
// It is an answer about the request, unlike a network failure, and so it can be stored in a lock.
type UnavailableError struct {
	// Reason is one line that names no host.
	Reason string
	// Package is the requested package that is most likely the cause, or "" if that is unknown.
	Package string
	// NoSuchVersion is set if the index has no version of Package in the requested range,
	// so that no change to the rest of the request could help.
	NoSuchVersion bool
	// NeedsCompiling is set if the request could be satisfied under [CompileIfNeeded].
	NeedsCompiling bool
	// Involved names the requested packages that lead to the conflict, if that is known.
	Involved []string
}

func (e *UnavailableError) Error() string {
	return e.Reason
}

// Involves reports whether a package appears anywhere in the solver's explanation.
func (e *UnavailableError) Involves(pkg string) bool {
	return strings.Contains(e.Reason, pkg)
}

// A conflictError is the failure of one run of a solver. The cause may be a pin that can be given up.
type conflictError string

// newConflictError makes one line of a solver's message. The line may go into a lock, so it must name no host.
func newConflictError(message string) conflictError {
	message = redact.WholeURLs(message, "the index")
	// A URL in parentheses takes the closing one with it, so the opening one goes too.
	message = strings.ReplaceAll(message, "(the index", "the index")

	const spacesAndTreeDrawing = " \t\n×╰─▶└├│"
	return conflictError(strings.Join(splitAtAny(message, spacesAndTreeDrawing), " "))
}

func (e conflictError) Error() string {
	return string(e)
}

// names reports whether a package's name is a whole word of the message.
func (e conflictError) names(pkg string) bool {
	return slices.Contains(splitAtAny(string(e), " <>=!~,;:()[]{}`'"), pkg)
}

func splitAtAny(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

// diagnose turns a conflict into an *UnavailableError. It looks for a simpler cause than the solver's:
// a version that the index does not have at all.
//
// It returns another error if an index fails or denies access, which uv takes for an index that lacks the package.
func (r *Resolver) diagnose(ctx context.Context, request lock.Request, conflict conflictError) error {
	suspects := r.specsNamedBy(conflict, request)
	for _, spec := range suspects {
		pkg := lock.PackageOf(spec)
		versions, err := r.listVersions(ctx, request, pkg)
		if err != nil {
			return err
		}
		allowed, ok := lock.RangeOf(request.Kind, spec)
		if !ok || slices.ContainsFunc(versions, allowed.Allows) {
			continue
		}

		lacks := "the index has no Linux wheel of"
		if request.Kind == lock.Conda {
			lacks = index.Channel + " has no"
		}
		reason := fmt.Sprintf("%s %s.%s", lacks, spec, allowed.SuggestAmong(versions))
		return &UnavailableError{Reason: reason, Package: pkg, NoSuchVersion: true}
	}

	unavailable := &UnavailableError{Reason: string(conflict)}
	if len(suspects) > 0 {
		unavailable.Package = lock.PackageOf(suspects[0])
	}
	return unavailable
}

// specsNamedBy returns the request's specifications that a conflict names and that come from an index.
// The last group comes first, since that is where the user's own packages are.
func (r *Resolver) specsNamedBy(conflict conflictError, request lock.Request) []string {
	// The message about a source archive is ours, and is already as simple as it can be.
	if request.Kind == lock.Sdist {
		return nil
	}

	var specs []string
	for _, group := range slices.Backward(request.Groups) {
		for _, spec := range group.Specs {
			pkg := lock.PackageOf(spec)
			if conflict.names(pkg) && !r.isFrameworkWheel(request, pkg) {
				specs = append(specs, spec)
			}
		}
	}
	return specs
}

// listVersions lists the versions of a package on the index that a request uses for it.
func (r *Resolver) listVersions(ctx context.Context, request lock.Request, pkg string) ([]string, error) {
	if request.Kind == lock.Conda {
		return r.listCondaVersions(ctx, pkg)
	}

	links, err := r.Links(ctx, request, pkg)
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, release := range index.Releases(links) {
		versions = append(versions, release.Version)
	}
	return versions, nil
}
