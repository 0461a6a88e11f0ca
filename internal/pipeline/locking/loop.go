package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/plan"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// maxRounds bounds the loop. It is more than it takes to try every Python with every release of a framework.
const maxRounds = 2000

// A cellLocker plans one cell and pins its inputs.
type cellLocker struct {
	planner *Planner
	options Options
	shared  *fileState
	// written is the cell as the user's files give it. declared adds what follows from its resolved packages.
	written  stack.Cell
	declared stack.Cell
	// stored is the cell's entry in the lock file, if isStored is set.
	stored   lock.Entry
	isStored bool

	// known is what has been learned so far, and current is the latest plan that was made from it.
	known   plan.Known
	current plan.Cell
	// inputs holds what has been pinned so far.
	inputs lock.Cell

	// wheels is the resolution that declared was completed from.
	wheels lock.Input
	// preliminary holds what the user's requirements resolve to by themselves, if that was needed.
	preliminary []lock.File
	// matchedRequests identifies the last requests whose wheels and conda packages were matched to each other.
	matchedRequests string
	// mayCompile allows compiling a package that has wheels for other Pythons. It is a last resort.
	mayCompile bool
	// failed holds the requests for wheels that could not be satisfied, in the order in which they were tried.
	failed []failedRequest
}

func (p *Planner) newCellLocker(shared *fileState, declared stack.Cell) *cellLocker {
	stored, isStored := shared.stored[declared.Name]
	return &cellLocker{
		planner:  p,
		options:  p.options,
		shared:   shared,
		written:  declared,
		declared: declared,
		stored:   stored,
		isStored: isStored,
		inputs:   lock.Cell{},
	}
}

// lock returns the cell's final plan and its inputs.
func (c *cellLocker) lock(ctx context.Context) (Cell, error) {
	cell, err := c.lockPackages(ctx)
	if err != nil {
		return Cell{}, err
	}
	return c.withPrebuiltWheels(ctx, cell)
}

// lockPackages returns the plan and the inputs that the cell has if all its extensions are compiled.
func (c *cellLocker) lockPackages(ctx context.Context) (Cell, error) {
	if err := c.applyUVLocks(ctx); err != nil {
		return Cell{}, err
	}
	c.known.Sources.ExtensionMetadata = map[string]extension.Metadata{}
	if c.buildsOnPin() {
		return c.lockOnPin(ctx)
	}

	if !c.options.AsOf.IsZero() {
		c.known.NewestPython = catalogue.NewestPythonAt(c.options.AsOf)
	}
	c.known.Package = c.frameworkPackage()
	c.learnWheels(lock.Input{})
	if c.storedRefusalHolds() {
		return c.planStoredRefusal(), nil
	}
	c.learnStoredPins()

	rejection, err := c.learnRequirements(ctx)
	switch {
	case errors.Is(err, errOffline):
		return c.planUnresolved()
	case err != nil:
		return Cell{}, err
	case rejection != nil:
		return c.refuse(*rejection), nil
	}

	cell, err := c.planPreferringWheels(ctx)
	if err != nil || !hasLocalFiles(cell.Build) {
		return cell, err
	}

	// The user's files are read last, so that a refused cell does not pay for it. They change no choice.
	c.known.Sources, cell.LeftOut, err = c.hashLocalFiles(ctx, cell.Build, c.known.Sources)
	if err != nil {
		return Cell{}, err
	}
	cell.Cell = c.plan(c.known)
	return cell, nil
}

func (c *cellLocker) buildsOnPin() bool {
	return c.written.From.Text != ""
}

// learnRequirements reads the user's directories, and finds out as much about the packages as the planner needs
// before its first plan. It returns a rejection if they do not resolve whatever the planner chooses.
func (c *cellLocker) learnRequirements(ctx context.Context) (*plan.Rejection, error) {
	if c.known.Package == "" {
		c.borrowFramework()
	}
	if len(c.written.LocalPackages) > 0 {
		if err := c.readLocalPackages(ctx, c.pythonsToTry()); err != nil {
			return nil, err
		}
	}
	if c.needsPreliminaryResolution() {
		return c.resolveRequirementsAlone(ctx)
	}
	c.learnStoredWheels()
	return nil, nil
}

// planUnresolved plans a cell whose requirements cannot be read offline.
func (c *cellLocker) planUnresolved() (Cell, error) {
	if c.known.Package == "" {
		return Cell{}, fmt.Errorf("%s: no file names the framework, and finding it among the dependencies needs "+
			"the network; run `stackbuild lock %s` without --offline", c.written.Location(""), c.shared.file.Path)
	}
	return Cell{Cell: c.plan(c.known), Inputs: c.inputs}, nil
}

// planPreferringWheels plans the cell with a Python for which nothing that has wheels needs compiling, if it can.
// If the packages do not resolve at all, it looks for an edit with which they do.
func (c *cellLocker) planPreferringWheels(ctx context.Context) (Cell, error) {
	c.mayCompile = c.mayCompile || len(plan.Pythons(c.declared)) == 1
	ruledOutAtFirst := slices.Clone(c.known.RuledOut)
	cell, err := c.planUntilStable(ctx)
	if err != nil || cell.Build != nil {
		return cell, err
	}

	needsCompiling := func(failed failedRequest) bool { return failed.failure.NeedsCompiling }
	_, isAboutWheels := c.reportedFailure(cell)
	if isAboutWheels && !c.mayCompile && slices.ContainsFunc(c.failed, needsCompiling) {
		c.mayCompile = true
		c.known.RuledOut = ruledOutAtFirst
		c.failed = nil
		return c.planPreferringWheels(ctx)
	}
	return c.withWorkingEdit(ctx, cell)
}

func (c *cellLocker) plan(known plan.Known) plan.Cell {
	known.Findings = slices.Concat(known.Findings, c.checkSourcesCanBeBuilt(), noteSubstitutes(c.inputs))
	return c.shared.planner.Plan(c.declared, known)
}

// learnStoredPins tells the planner the versions in the lock, and the measurements of the locked framework.
func (c *cellLocker) learnStoredPins() {
	if !c.isStored || c.options.UpdateAll {
		return
	}
	c.known.Pins = pinsOf(c.options.withNamedVersions(c.stored.Inputs))
	c.known.Locked = true

	// The measurements hold only if the wheel still comes from the same index. A wheel block is always read again.
	wheel := c.stored.Inputs.Chosen(lock.FrameworkChoice)
	if _, isBlock := c.wheelBlock(); !isBlock && c.mayComeFromSameIndex(wheel) {
		c.learnStoredMeasurements(wheel)
	}
}

// mayComeFromSameIndex reports whether the cell still looks for a locked file's package where that file came from.
func (c *cellLocker) mayComeFromSameIndex(file lock.File) bool {
	if index := c.declared.IndexOf(file.Name); index != nil {
		return file.From == lock.FromIndex+index.Name
	}
	return file.From == "" || slices.ContainsFunc(c.declared.Indexes, func(index stack.Index) bool {
		return index.Role.IsSearched() && file.From == lock.FromIndex+index.Name
	})
}

func (c *cellLocker) learnStoredMeasurements(wheel lock.File) {
	if measured := c.stored.Inputs.MeasuredFramework(); measured != nil && wheel.Name == c.known.Package {
		c.known.Measured = map[string]*abi.Wheel{wheel.Version: measured}
	}
}

// planUntilStable plans the cell again each time that it has learned more, until there is nothing more to learn.
func (c *cellLocker) planUntilStable(ctx context.Context) (Cell, error) {
	for range maxRounds {
		c.current = c.plan(c.known)
		learned, err := c.learn(ctx)
		switch {
		case errors.Is(err, errOffline):
			// A refused cell is complete, as it needs no more inputs.
			return Cell{Cell: c.current, Inputs: c.inputs, complete: c.current.Build == nil}, nil
		case err != nil:
			return Cell{}, err
		case !learned:
			return Cell{Cell: c.current, Inputs: c.inputsToKeep(), refusal: c.refusal(), complete: true}, nil
		}
	}
	return Cell{}, fmt.Errorf("the indexes' answers for %s do not converge; give the framework an exact version",
		c.declared.Name)
}

// learn finds out one more thing that could change the plan, trying the cheapest first.
// Each step pins what the current plan needs, and reports whether it added to c.known.
func (c *cellLocker) learn(ctx context.Context) (learned bool, err error) {
	steps := []func(context.Context) (bool, error){
		c.pinWheelBlock,
		c.inspectImages,
		c.listReleases,
		c.pinFramework,
		c.pinArchives,
		c.readExtensions,
	}
	needsNetwork := false
	for _, step := range steps {
		learned, err := step(ctx)
		// A later step may still manage without the network.
		if errors.Is(err, errOffline) {
			needsNetwork = true
			continue
		}
		if learned || err != nil {
			return learned, err
		}
	}

	if needsNetwork {
		return false, errOffline
	}
	return c.resolvePackages(ctx)
}

// resolvePackages pins all the packages of an accepted cell, or else rules out a choice that cannot be had.
func (c *cellLocker) resolvePackages(ctx context.Context) (learned bool, err error) {
	build := c.current.Build
	if build == nil {
		return false, nil
	}
	requests := recipe.Requests(*build, nil)
	c.dropUnrequestedInputs(requests)

	// Reverse order puts the wheels first. They are the likeliest to fail, and decide some of the other requests.
	anyChanged := false
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(requests))) {
		request := requests[name]
		if name == lock.WheelsInput {
			request = c.withWheelBlock(request)
		}

		input, isPinned := c.inputs[name]
		if !isPinned || !input.Satisfies(request) {
			input, err = c.pinPackages(ctx, c.resolverOptionsFor(name), name, request)
			if unavailable, ok := errors.AsType[*resolve.UnavailableError](err); ok {
				return true, c.ruleOut(ctx, name, request, unavailable)
			}
			if err != nil {
				return false, err
			}
			anyChanged = true
		}
		c.inputs[name] = withChoices(build, name, input)

		if name == lock.WheelsInput && anyChanged && c.learnWheels(input) {
			c.known.Resolved = false
			return true, nil
		}
		if name == lock.WheelsInput {
			c.prefetchFramework()
		}
	}

	if moved, err := c.matchCondaVersions(ctx); moved || err != nil {
		c.known.Resolved = false
		return moved, err
	}
	rejection, err := c.pinTestPackages(ctx, *build)
	if err != nil {
		return false, err
	}
	rejection = cmp.Or(c.overriddenFramework(), rejection)
	if rejection != nil {
		c.known.RuledOut = append(c.known.RuledOut, *rejection)
		c.known.Resolved = false
		return true, nil
	}
	if !anyChanged && c.known.Resolved {
		return false, nil
	}
	// The rules must see the versions that the resolver picked.
	c.known.Pins = pinsOf(c.inputs, updateNothing)
	c.known.Resolved = true
	return true, nil
}

// dropUnrequestedInputs removes the packages that only an earlier plan needed.
// It keeps the inputs of the other steps, which are never among the recipe's requests.
func (c *cellLocker) dropUnrequestedInputs(requests map[string]lock.Request) {
	maps.DeleteFunc(c.inputs, func(name string, input lock.Input) bool {
		_, requested := requests[name]
		isSource := name == lock.MPISourceInput || input.Files[recipe.ExtensionGroup] != nil
		fromOtherStep := name == lock.FrameworkInput || input.Image != nil || isSource
		return !requested && !fromOtherStep
	})
}

// isExtensionInput reports whether an input is an extension's source, or the packages that build it.
func isExtensionInput(name string) bool {
	return strings.HasPrefix(name, stack.ExtensionAttribute)
}
