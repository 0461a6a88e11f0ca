package locking

import (
	"context"
	"slices"

	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/recipe"
)

// matchCondaVersions brings the packages that come both as wheels and from conda to the same versions, as far as it
// can without moving what is already locked. It reports whether any moved.
//
// Such a package is installed from its wheel, and the other conda packages were solved for conda's version. The wheel
// gives way first, because pip would keep conda's version in a conda environment.
func (c *cellLocker) matchCondaVersions(ctx context.Context) (moved bool, err error) {
	key := c.inputs[lock.WheelsInput].Request.Key() + c.inputs[lock.RuntimeInput].Request.Key()
	if !c.options.mayAskIndexes() || c.matchedRequests == key {
		return false, nil
	}
	c.matchedRequests = key

	wheelsMoved, err := c.moveWheelsToConda(ctx)
	if err != nil {
		return false, err
	}
	condaMoved, err := c.moveCondaToWheels(ctx)
	if wheelsMoved {
		c.learnWheels(c.inputs[lock.WheelsInput])
	}
	return wheelsMoved || condaMoved, err
}

// condaPythonPackages returns the Python packages that the stack's conda list brings.
func (c *cellLocker) condaPythonPackages() []lock.File {
	files := slices.Clone(c.inputs[lock.RuntimeInput].Files[recipe.CondaGroup])
	return slices.DeleteFunc(files, func(file lock.File) bool { return !file.IsForPython() })
}

// moveWheelsToConda keeps the other wheels where they are, unless they conflict.
func (c *cellLocker) moveWheelsToConda(ctx context.Context) (moved bool, err error) {
	condaVersions := map[string]string{}
	for _, file := range c.condaPythonPackages() {
		// The resolver would fail on a version that only conda can read, such as "1.0_1a".
		if _, isValid := lock.RangeOf(lock.Wheel, "name=="+file.Version); isValid {
			condaVersions[version.PackageName(file.Name)] = file.Version
		}
	}

	preferred := c.inputs[lock.WheelsInput].All()
	differs := false
	for i, file := range preferred {
		release := condaVersions[file.Name]
		if release != "" && version.Compare(release, file.Version) != 0 && c.isFreeToMove(lock.WheelsInput, file) {
			preferred[i] = lock.File{Kind: lock.Wheel, Name: file.Name, Version: release}
			differs = true
		}
	}
	if !differs {
		return false, nil
	}
	return c.resolveAgain(ctx, lock.WheelsInput, preferred)
}

// moveCondaToWheels leaves the other new conda packages unpinned, since they may have to follow.
func (c *cellLocker) moveCondaToWheels(ctx context.Context) (moved bool, err error) {
	preferred := slices.DeleteFunc(c.inputs[lock.RuntimeInput].All(), func(file lock.File) bool {
		return c.isFreeToMove(lock.RuntimeInput, file)
	})

	wheelVersions := versionsOf(c.inputs[lock.WheelsInput])
	differs := false
	for _, file := range c.condaPythonPackages() {
		release := wheelVersions[version.PackageName(file.Name)]
		if release != "" && c.isFreeToMove(lock.RuntimeInput, file) {
			preferred = append(preferred, lock.File{Kind: lock.Conda, Name: file.Name, Version: release})
			differs = differs || version.Compare(release, file.Version) != 0
		}
	}
	if !differs {
		return false, nil
	}
	return c.resolveAgain(ctx, lock.RuntimeInput, preferred)
}

// resolveAgain replaces the named input with one that has as many of the preferred files as fit,
// and reports whether that differs.
func (c *cellLocker) resolveAgain(ctx context.Context, name string, preferred []lock.File) (moved bool, err error) {
	before := c.inputs[name]
	resolver := c.planner.newResolver(c.resolverOptionsFor(name))
	after, err := resolver.Resolve(ctx, before.Request, preferred, updateNothing)
	if err != nil || after.HasSameFiles(before) {
		return false, err
	}

	// The resolver gives up any of the pins in a conflict, even those from the lock.
	for _, file := range before.All() {
		other, isKept := after.Find(file.Name)
		if isKept && other.SHA256 != file.SHA256 && !c.isFreeToMove(name, file) {
			return false, nil
		}
	}
	c.inputs[name] = c.withAddresses(after)
	return true, nil
}

// isFreeToMove reports whether a file of an input is from an index, and is neither kept from the lock nor being
// updated by its name.
func (c *cellLocker) isFreeToMove(input string, file lock.File) bool {
	if file.URL != "" {
		return false
	}
	if c.options.UpdateAll {
		return true
	}
	_, isLocked := c.stored.Inputs[input].Find(file.Name)
	return !isLocked && !slices.ContainsFunc(c.options.Update, file.IsPackage)
}
