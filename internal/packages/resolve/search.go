package resolve

import (
	"context"
	"slices"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// Links lists the files of a package that a request could resolve to: those on the index block that the request names
// for it, or else on the indexes that are searched, and only those that are old enough.
// If an index fails, it returns the links of the others together with the error.
func (r *Resolver) Links(ctx context.Context, request lock.Request, pkg string) ([]index.Link, error) {
	cutoff, err := r.cutoff(request)
	if err != nil {
		return nil, err
	}
	locations, err := r.locationsOf(request, pkg)
	if err != nil {
		return nil, err
	}

	links, err := r.backend.links(ctx, locations, pkg)
	if request.Policy.FirstIndex {
		links = onFirstIndex(links)
	}
	return slices.DeleteFunc(links, func(link index.Link) bool { return isTooNew(link.Uploaded, cutoff) }), err
}

// onFirstIndex drops the links of every index but the first that has any. Pages of links count beside that one.
func onFirstIndex(links []index.Link) []index.Link {
	position := slices.IndexFunc(links, func(link index.Link) bool { return !link.Location.Flat })
	if position < 0 {
		return links
	}
	first := links[position].Location
	return slices.DeleteFunc(links, func(link index.Link) bool { return !link.Location.Flat && link.Location != first })
}

// locationsOf returns where a request looks for a package.
func (r *Resolver) locationsOf(request lock.Request, pkg string) ([]index.Location, error) {
	name := request.Indexes[pkg]
	if name == "" {
		return r.backend.locations(r.searchedBlocks(request))
	}

	block := index.Block{Name: name, URL: r.options.IndexURLs[name]}
	if slices.Contains(request.Searched, lock.SearchedIndex{Name: name, Role: abi.FindLinks}) {
		return []index.Location{{Block: name, URL: block.URL, Flat: true}}, nil
	}
	return r.backend.locations([]index.Block{block})
}

func (r *Resolver) searchedBlocks(request lock.Request) []index.Block {
	var blocks []index.Block
	for _, searched := range request.Searched {
		url := r.options.IndexURLs[searched.Name]
		blocks = append(blocks, index.Block{Name: searched.Name, URL: url, Role: searched.Role})
	}
	return blocks
}

// withIndexBlock records in a file which index block it comes from. block is "" for the machine's own indexes.
func (r *Resolver) withIndexBlock(file lock.File, request lock.Request, block string) lock.File {
	if assigned := request.Indexes[file.Name]; assigned != "" {
		block = assigned
	}
	if block != "" {
		file.From = lock.FromIndex + block
		file.Address = r.options.IndexURLs[block]
	}
	return file
}

// cutoff returns the time after which a file is too new for a request, or the zero time.
func (r *Resolver) cutoff(request lock.Request) (time.Time, error) {
	if request.Policy.ExcludeNewer == "" {
		return r.options.AsOf, nil
	}
	limit, err := time.Parse(time.RFC3339, request.Policy.ExcludeNewer)
	if err != nil {
		// A date includes the whole day. It is in UTC, so that every machine gets the same files.
		limit, err = time.Parse(time.DateOnly, request.Policy.ExcludeNewer)
		limit = limit.AddDate(0, 0, 1)
	}
	if err != nil {
		return time.Time{}, errkind.Usage("exclude-newer is %q; write a date such as 2024-05-31, "+
			"or a time such as 2024-05-31T12:00:00Z", request.Policy.ExcludeNewer)
	}
	if !r.options.AsOf.IsZero() && r.options.AsOf.Before(limit) {
		return r.options.AsOf, nil
	}
	return limit, nil
}

// isTooNew is false for a file whose upload time is not known.
func isTooNew(uploaded, cutoff time.Time) bool {
	return !cutoff.IsZero() && uploaded.After(cutoff)
}
