package sources

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
)

func (b *backendRun) resolveInputs(ctx context.Context) (lock.Cell, error) {
	inputs := lock.Cell{}
	var mutex sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for name, request := range b.query.Requests() {
		group.Go(func() error {
			input, err := b.resolve(ctx, request)
			mutex.Lock()
			defer mutex.Unlock()
			inputs[name] = input
			return err
		})
	}
	err := group.Wait()
	return inputs, err
}

func (b *backendRun) resolve(ctx context.Context, request lock.Request) (lock.Input, error) {
	if request.Kind == lock.Conda {
		return b.resolveConda(ctx, request)
	}
	input, err := b.request.Resolve(ctx, request)
	if unavailable, ok := errors.AsType[*resolve.UnavailableError](err); ok {
		reason := "its build requirements have no wheels that fit: " + unavailable.Reason
		return lock.Input{}, newBuildError(b.query.Title, reason)
	}
	return input, err
}

func (b *backendRun) resolveConda(ctx context.Context, request lock.Request) (lock.Input, error) {
	b.reader.condaMutex.Lock()
	defer b.reader.condaMutex.Unlock()

	key := request.Key()
	if input, found := b.reader.condaInputs[key]; found {
		return input, nil
	}
	input, err := b.request.Resolve(ctx, request)
	if err != nil {
		return lock.Input{}, err
	}
	b.reader.condaInputs[key] = input
	return input, nil
}
