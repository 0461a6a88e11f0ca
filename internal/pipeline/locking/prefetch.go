package locking

import (
	"context"
	"sync"

	"stackbuild/internal/base/once"
	"stackbuild/internal/lock"
)

// A prefetcher downloads files in the background, for a plan that will probably need them.
type prefetcher struct {
	// get waits for any download of the same file that has begun.
	get     func(lock.File) (path string, err error)
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// newPrefetcher returns a prefetcher, which the caller must close.
func newPrefetcher(ctx context.Context, download func(context.Context, lock.File) (string, error)) *prefetcher {
	ctx, cancel := context.WithCancel(ctx)
	var paths once.Map[string]
	get := func(file lock.File) (string, error) {
		return paths.Get(file.SHA256, func() (string, error) { return download(ctx, file) })
	}
	return &prefetcher{get: get, cancel: cancel}
}

// start begins a download. An error is reported only by get.
func (p *prefetcher) start(file lock.File) {
	p.running.Go(func() { _, _ = p.get(file) })
}

// close ends the downloads that have not finished.
func (p *prefetcher) close() {
	p.cancel()
	p.running.Wait()
}
