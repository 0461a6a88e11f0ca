package build

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"stackbuild/internal/base/version"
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

// answer returns the hashes of the wheels that a step gets for a line of its [recipe.RequestLog], as one string.
func (p plainWheels) answer(r recipe.Recipe, step recipe.Step, request string) string {
	kind, name, _ := strings.Cut(request, " ")
	answers := func(wheel lock.File) bool {
		switch kind {
		case "module":
			return slices.Contains(p[wheel.SHA256], name)
		case "distribution":
			return wheel.IsPackage(version.PackageName(name))
		default:
			return true
		}
	}

	var hashes []string
	for _, layerName := range step.OnRequest {
		offered, _ := r.Layer(layerName)
		for _, pkg := range offered.Packages {
			if answers(pkg.File) {
				hashes = append(hashes, pkg.File.SHA256)
			}
		}
	}
	return strings.Join(hashes, " ")
}
