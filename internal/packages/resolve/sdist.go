package resolve

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// findSdists picks a source archive for each specification. It uses no solver, which would run their setup.py.
func (r *Resolver) findSdists(
	ctx context.Context, request lock.Request, pins []lock.File,
) (map[string][]lock.File, error) {
	groups := map[string][]lock.File{}
	for _, group := range request.Groups {
		for _, spec := range group.Specs {
			file, err := r.findSdist(ctx, request, spec, pins)
			if err != nil {
				return nil, err
			}
			groups[group.Name] = append(groups[group.Name], file)
		}
	}
	return groups, nil
}

// findSdist returns the pinned archive if it satisfies spec, or else the newest that does.
func (r *Resolver) findSdist(
	ctx context.Context, request lock.Request, spec string, pins []lock.File,
) (lock.File, error) {
	wanted, err := version.ParseRequirement(spec)
	if err != nil {
		return lock.File{}, err
	}

	// An index that failed matters only if the others have nothing that fits.
	links, lookupErr := r.Links(ctx, request, wanted.Name)
	archives := archivesByVersion(links, wanted)
	offered := slices.Collect(maps.Keys(archives))
	allowed := wanted.Range.Select(offered)
	if len(allowed) == 0 && lookupErr != nil {
		return lock.File{}, lookupErr
	}
	if len(allowed) == 0 {
		return lock.File{}, newConflictError(fmt.Sprintf("the index has no source archive of %s.%s",
			strings.Replace(spec, "==", " ", 1), wanted.Range.SuggestAmong(offered)))
	}

	chosen := allowed[0]
	for _, pin := range pins {
		if pin.IsPackage(wanted.Name) && slices.Contains(allowed, pin.Version) {
			chosen = pin.Version
		}
	}
	link := archives[chosen]
	file := lock.File{
		FileName: link.FileName,
		Kind:     lock.Sdist,
		Name:     wanted.Name,
		Version:  chosen,
		Size:     link.Size,
		SHA256:   link.SHA256,
	}
	return r.withIndexBlock(file, request, link.Location.Block), nil
}

// archivesByVersion returns the source archives among links. As in pip, only an exact version selects a yanked one.
func archivesByVersion(links []index.Link, wanted version.Requirement) map[string]index.Link {
	allowsYanked := wanted.Range.Exact() != ""
	archives := map[string]index.Link{}
	// The first index that has a version is the preferred one, and the standard format is preferred to any other.
	isStandard := func(link index.Link) bool { return strings.HasSuffix(link.FileName, ".tar.gz") }
	for _, link := range links {
		release := link.Version(wanted.Name)
		if !link.IsSource() || !isVersion(release) || link.Yanked && !allowsYanked {
			continue
		}
		if earlier, found := archives[release]; !found || isStandard(link) && !isStandard(earlier) {
			archives[release] = link
		}
	}
	return archives
}
