package resolve

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

const (
	// parallelLookups is how many requests go to the indexes at once.
	parallelLookups = 16
	// parallelReads is how many sources are read at once. Each may take a build step.
	parallelReads = 4
)

// mapParallel returns the result of work for each item. It finishes them all even if some fail, and returns the
// error of the first in the list, so that the outcome does not depend on timing.
func mapParallel[In, Out any](items []In, limit int, work func(In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return results, cmp.Or(errs...)
}
