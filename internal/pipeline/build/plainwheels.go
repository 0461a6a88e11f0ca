package build

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/recipe"
)

// plainWheels holds the top-level modules of each of a stack's plain wheels, by the wheel's hash.
type plainWheels map[string][]string

func (p plainWheels) has(wheel lock.File) bool {
	return len(p[wheel.SHA256]) > 0
}

// findPlainWheels looks into those of a recipe's wheels that may be plain.
func (j *job) findPlainWheels(ctx context.Context, r recipe.Recipe) (plainWheels, error) {
	candidates := r.PlainCandidates()
	modules := make([][]string, len(candidates))
	group, ctx := errgroup.WithContext(ctx)
	for i, wheel := range candidates {
		group.Go(func() error {
			var err error
			modules[i], err = j.plainModulesOf(ctx, wheel)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	plain := plainWheels{}
	for i, wheel := range candidates {
		plain[wheel.SHA256] = modules[i]
	}
	return plain, nil
}

// plainModulesOf caches the answer of [install.PlainModules], so that a rebuild opens no wheel.
func (j *job) plainModulesOf(ctx context.Context, wheel lock.File) ([]string, error) {
	key := statedir.ResultKey("plain", wheel.SHA256)
	var modules []string
	if j.readsCache() && j.workspace.Home.CacheGet(key, &modules) {
		return modules, nil
	}

	download, err := j.download(ctx, wheel)
	if err != nil {
		return nil, err
	}
	modules, err = install.PlainModules(download)
	if err != nil {
		return nil, fmt.Errorf("unpack %s: %w", wheel.FileName, err)
	}
	return modules, j.workspace.Home.CachePut(key, modules)
}
