package locking

import (
	"context"
	"slices"

	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/recipe"
)

// matchCondaVersions resolves the wheels again, preferring the versions that conda chose for the same packages.
// It reports whether any moved.
//
// A package that comes both ways is installed from its wheel, and the other conda packages were solved for conda's
// version. That is also the one that pip would keep in a conda environment. Wheels that are already locked stay.
func (c *cellLocker) matchCondaVersions(ctx context.Context) (moved bool, err error) {
	wheels := c.inputs[lock.WheelsInput]
	key := wheels.Request.Key()
	if !c.options.mayAskIndexes() || c.matchedWheels == key {
		return false, nil
	}
	c.matchedWheels = key

	condaVersions := map[string]string{}
	for _, file := range c.inputs[lock.RuntimeInput].Files[recipe.CondaGroup] {
		// The resolver would fail on a version that only conda can read, such as "1.0_1a".
		if _, isValid := lock.RangeOf(lock.Wheel, "name=="+file.Version); isValid && file.IsForPython() {
			condaVersions[version.PackageName(file.Name)] = file.Version
		}
	}
	preferred := wheels.All()
	differs := false
	for i, file := range preferred {
		release := condaVersions[file.Name]
		if release != "" && version.Compare(release, file.Version) != 0 && c.isFreeToMove(file) {
			preferred[i] = lock.File{Kind: lock.Wheel, Name: file.Name, Version: release}
			differs = true
		}
	}
	if !differs {
		return false, nil
	}

	resolver := c.planner.newResolver(c.resolverOptionsFor(lock.WheelsInput))
	matched, err := resolver.Resolve(ctx, wheels.Request, preferred, updateNothing)
	// The resolver gives up any of the pins in a conflict, and not only conda's.
	newVersions := versionsOf(matched)
	movedWrongly := func(file lock.File) bool {
		release, isKept := newVersions[file.Name]
		return isKept && release != file.Version && !c.isFreeToMove(file)
	}
	if err != nil || matched.HasSameFiles(wheels) || slices.ContainsFunc(wheels.All(), movedWrongly) {
		return false, err
	}
	matched = c.withAddresses(matched)
	c.inputs[lock.WheelsInput] = matched
	c.learnWheels(matched)
	return true, nil
}

// isFreeToMove reports whether a resolved file is from an index, and is neither kept from the lock nor being updated
// by its name.
func (c *cellLocker) isFreeToMove(file lock.File) bool {
	if file.URL != "" {
		return false
	}
	if c.options.UpdateAll {
		return true
	}
	_, isLocked := c.stored.Inputs[lock.WheelsInput].Find(file.Name)
	return !isLocked && !slices.ContainsFunc(c.options.Update, file.IsPackage)
}
