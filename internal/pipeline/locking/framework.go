package locking

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// frameworkRequirement returns the package and range that the cell asks for.
func (c *cellLocker) frameworkRequirement() version.Requirement {
	return c.declared.Requirement(c.declared.Values[stack.Framework])
}

// frameworkPackage returns the package that the user's files name as the framework, or else the one in the lock.
// It returns "" if only resolving the requirements can tell.
func (c *cellLocker) frameworkPackage() string {
	if c.written.Values[stack.Framework] != "" {
		return c.frameworkRequirement().Name
	}
	if c.options.UpdateAll {
		return ""
	}
	return c.stored.Inputs.Chosen(lock.FrameworkChoice).Name
}

// borrowFramework gives a cell the framework that the lock has for another cell of its stack.
func (c *cellLocker) borrowFramework() {
	for _, inputs := range c.inputsToBorrow() {
		c.known.Package = cmp.Or(c.known.Package, inputs.Chosen(lock.FrameworkChoice).Name)
	}
	c.learnWheels(lock.Input{})
}

// wheelBlock returns the wheel block that is the cell's framework, if the framework does not come from an index.
func (c *cellLocker) wheelBlock() (stack.Wheel, bool) {
	block, isBlock := c.declared.Wheels[c.declared.Values[stack.Framework]]
	return block, isBlock
}

// withWheelBlock ties a request for wheels to the file of the cell's wheel block, if it has one.
func (c *cellLocker) withWheelBlock(request lock.Request) lock.Request {
	file, isPinned := c.shared.wheelBlocks[c.declared.Values[stack.Framework]]
	if isPinned && request.Kind == lock.Wheel {
		request.UserFile = file.From + "/" + file.FileName + "#" + file.SHA256
	}
	return request
}

// pinWheelBlock pins and measures the file of a wheel block. That needs no resolver, and for a path no network.
func (c *cellLocker) pinWheelBlock(ctx context.Context) (learned bool, err error) {
	block, isBlock := c.wheelBlock()
	_, isDone := c.inputs[lock.FrameworkInput]
	if !isBlock || isDone {
		return false, nil
	}

	name := c.declared.Values[stack.Framework]
	file, isPinned := c.shared.wheelBlocks[name]
	if !isPinned {
		file = lock.File{Kind: lock.Wheel, Name: block.Package, Version: block.Version, From: lock.FromWheel + name}
		file, err = c.pinDownload(ctx, lock.FrameworkInput, file, block.Download)
		if err != nil {
			return false, err
		}
		c.shared.wheelBlocks[name] = file
	}

	request := c.withWheelBlock(recipe.FrameworkRequest(c.declared, block.Version, ""))
	if c.isStale(lock.FrameworkInput, request) {
		return false, c.staleError(lock.FrameworkInput, file.FileName)
	}
	return true, c.measureFramework(ctx, request, []lock.File{file})
}

// listReleases asks the index which releases of the framework it has.
func (c *cellLocker) listReleases(ctx context.Context) (learned bool, err error) {
	if !c.needsReleaseList() {
		return false, nil
	}

	offered, err := c.listOffered(ctx, c.frameworkRequirement().Name)
	if err != nil {
		return false, err
	}
	for _, part := range recipe.FrameworkParts(c.declared) {
		ofPart, err := c.listOffered(ctx, part)
		if err != nil {
			return false, err
		}
		keepReleasesWithPart(offered, ofPart)
	}
	c.known.Offered = offered
	return true, nil
}

// listOffered maps each release of one of the framework's packages to the Pythons that it has wheels for.
func (c *cellLocker) listOffered(ctx context.Context, pkg string) (map[string][]string, error) {
	links, err := c.planner.newResolver(c.resolverOptions()).Links(ctx, c.frameworkRequest("", ""), pkg)
	if err != nil && len(links) == 0 {
		return nil, err
	}
	// As in pip, only an exact version selects a yanked release.
	if c.frameworkRequirement().Range.Exact() == "" {
		links = slices.DeleteFunc(links, func(link index.Link) bool { return link.Yanked })
	}

	offered := map[string][]string{}
	for _, release := range index.Releases(links, c.declared.Platform.Get()) {
		offered[release.Version] = release.Pythons
	}
	return offered, nil
}

// keepReleasesWithPart reduces a framework's releases and their Pythons to those for which a part has a wheel too.
func keepReleasesWithPart(offered, ofPart map[string][]string) {
	partReleases := slices.Collect(maps.Keys(ofPart))
	for release, pythons := range offered {
		partRelease := frameworks.PartRelease(release, partReleases)
		common, hasPython := frameworks.CommonPythons(pythons, ofPart[partRelease])
		if partRelease != "" && hasPython {
			offered[release] = common
		} else {
			delete(offered, release)
		}
	}
}

// frameworkRequest asks for the wheels that make up a release of the framework, without their dependencies.
func (c *cellLocker) frameworkRequest(release, python string) lock.Request {
	return recipe.WithFrameworkParts(recipe.FrameworkRequest(c.declared, release, python), c.declared, release)
}

// needsReleaseList reports whether the index's list of releases may be fetched, and could change the plan.
func (c *cellLocker) needsReleaseList() bool {
	_, isBlock := c.wheelBlock()
	if isBlock || c.known.Offered != nil || !c.options.mayAskIndexes() {
		return false
	}
	if c.current.Build != nil {
		keepsLockedRelease := c.current.Release == c.known.Pins.Framework && c.current.Evidence == plan.Measured
		return !keepsLockedRelease
	}
	return !c.refusesOnlyRelease(c.current)
}

// refusesOnlyRelease reports whether the cell allows one release of the framework, and a plan refuses that on facts.
func (c *cellLocker) refusesOnlyRelease(planned plan.Cell) bool {
	return planned.Build == nil && c.frameworkRequirement().Range.Exact() != "" && planned.Evidence >= plan.Catalogued
}

// pinFramework pins the wheel of the release that the planner chose, and measures it when that is worthwhile.
func (c *cellLocker) pinFramework(ctx context.Context) (learned bool, err error) {
	if _, isBlock := c.wheelBlock(); isBlock {
		return false, nil
	}
	if c.current.Build == nil {
		c.keepStoredFramework()
		if !c.measuringMayLiftRefusal() {
			return false, nil
		}
	}
	if c.options.Offline && !c.options.Locked && c.shared.stored == nil {
		return false, errOffline
	}

	// The download may be a gigabyte. If the catalogue knows the wheel, it begins only once the cell's wheels
	// resolve, and is needed only once all the rest does. A plan that is not going to be built does without it.
	postponeDownload := c.current.Evidence == plan.Catalogued && (!c.options.Measure || !c.known.Resolved)
	request := c.frameworkRequest(c.current.Release, c.current.Choices[stack.Python])
	pinned, isPinned := c.inputs[lock.FrameworkInput]
	if isPinned && pinned.Satisfies(request) && (postponeDownload || c.inputs.MeasuredFramework() != nil) {
		return false, nil
	}

	input, err := c.pinPackages(ctx, c.resolverOptionsFor(lock.FrameworkInput), lock.FrameworkInput, request)
	if unavailable, ok := errors.AsType[*resolve.UnavailableError](err); ok {
		return true, c.ruleOut(ctx, lock.FrameworkInput, request, unavailable)
	}
	if err != nil {
		return false, err
	}

	files := input.All()
	needsDownload := func(file lock.File) bool { return c.shared.measuredWheels[file.SHA256] == nil }
	if postponeDownload && slices.ContainsFunc(files, needsDownload) {
		c.inputs[lock.FrameworkInput] = c.frameworkInput(input.Request, files)
		return false, nil
	}
	return true, c.measureFramework(ctx, input.Request, files)
}

// prefetchFramework starts the downloads that pinFramework has postponed.
func (c *cellLocker) prefetchFramework() {
	for _, file := range c.inputs[lock.FrameworkInput].All() {
		if c.options.Measure && c.shared.measuredWheels[file.SHA256] == nil {
			c.shared.frameworkWheels.start(file)
		}
	}
}

// keepStoredFramework keeps the locked wheel of a refused cell, if the refusal rests on that wheel's measurements.
func (c *cellLocker) keepStoredFramework() {
	stored, isStored := c.stored.Inputs[lock.FrameworkInput]
	_, isPinned := c.inputs[lock.FrameworkInput]
	if isStored && !isPinned && c.current.Evidence == plan.Measured {
		c.inputs[lock.FrameworkInput] = stored
	}
}

// measuringMayLiftRefusal reports whether the current plan is refused on a guess about the wheel.
func (c *cellLocker) measuringMayLiftRefusal() bool {
	if c.current.Evidence >= plan.Catalogued || c.options.Locked {
		return false
	}
	for _, finding := range abi.Select(c.current.Findings, abi.Error) {
		switch rules.ByID(finding.Rule) {
		case rules.Unavailable, rules.PythonRange, rules.Unsupported, rules.HorovodFramework:
			// These go by version numbers, and not by what is in the wheel.
			return false
		}
	}
	return true
}

// frameworkInput returns the input that pins the framework's wheels.
func (c *cellLocker) frameworkInput(request lock.Request, wheels []lock.File) lock.Input {
	return lock.Input{
		Request: request,
		Files:   map[string][]lock.File{recipe.WheelGroup: wheels},
		Choices: map[lock.Choice]string{lock.FrameworkChoice: c.frameworkRequirement().Name},
	}
}

// measureFramework pins the framework's wheels with their measurements, and tells those to the planner.
// It downloads a wheel only if neither the lock nor another cell has measured it.
func (c *cellLocker) measureFramework(ctx context.Context, request lock.Request, files []lock.File) error {
	for i, file := range files {
		if c.shared.measuredWheels[file.SHA256] == nil {
			c.planner.progress.Step(c.declared.Name, "measure "+file.Name+" "+file.Version, -1)
			path, err := c.shared.frameworkWheels.get(file)
			if err != nil {
				return err
			}
			wheel, err := c.planner.measureWheel(ctx, c.planner.workspace.Home.Scratch(), file, path)
			if err != nil {
				return c.handleUnmeasurableWheel(ctx, c.frameworkInput(request, files), err)
			}
			c.shared.measuredWheels[file.SHA256] = &wheel
		}
		files[i].Measured = c.shared.measuredWheels[file.SHA256]
	}

	c.inputs[lock.FrameworkInput] = c.frameworkInput(request, files)
	if c.known.Measured == nil {
		c.known.Measured = map[string]*abi.Wheel{}
	}
	c.known.Measured[c.current.Release] = c.inputs.MeasuredFramework()
	return nil
}

// A measureFunc reads the facts of a framework's wheel, whose content is at path.
type measureFunc func(ctx context.Context, scratchDir string, file lock.File, path string) (abi.Wheel, error)

// cachedMeasurements returns a measureFunc that keeps its results in the state directory.
// Inflating a CUDA wheel takes longer than all the rest of locking, and many projects use the same one.
func cachedMeasurements(home statedir.Dir) measureFunc {
	return func(ctx context.Context, scratchDir string, file lock.File, path string) (abi.Wheel, error) {
		key := statedir.ResultKey("wheel", file.FileName+file.SHA256)
		var wheel abi.Wheel
		if home.CacheGet(key, &wheel) {
			return wheel, nil
		}
		wheel, err := audit.MeasureWheel(ctx, scratchDir, file, path)
		if err != nil {
			return abi.Wheel{}, err
		}
		return wheel, home.CachePut(key, wheel)
	}
}

// handleUnmeasurableWheel blames the user for a bad wheel in a wheel block, and rules out a release from an index
// whose wheel has no framework in it. It returns any other error as it is.
func (c *cellLocker) handleUnmeasurableWheel(ctx context.Context, input lock.Input, err error) error {
	isRejected := errkind.ExitStatus(err) == errkind.ExitRejected
	isCorrupt := errors.Is(err, zip.ErrFormat) || errors.Is(err, zip.ErrChecksum)
	if block, isBlock := c.wheelBlock(); isBlock && (isRejected || isCorrupt) {
		return errkind.Usage("%s: %v; fetch or build the wheel again", block.Location, err)
	}
	if !isRejected {
		return err
	}

	c.inputs[lock.FrameworkInput] = input
	return c.ruleOut(ctx, lock.FrameworkInput, input.Request, &resolve.UnavailableError{
		Reason:        "no facts can be read from " + err.Error(),
		Package:       input.Choices[lock.FrameworkChoice],
		NoSuchVersion: true,
	})
}
