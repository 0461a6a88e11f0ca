package locking

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/secrets"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// A Cell is a planned cell with its pinned inputs.
type Cell struct {
	plan.Cell
	Inputs lock.Cell
	// LeftOut lists the files that its copy blocks and extensions skip, if they have been read.
	LeftOut []LeftOut

	// refusal is set if the cell is refused because the indexes cannot supply it.
	refusal *lock.Refusal
	// complete is false if an input needed the network, and the cell was planned offline.
	complete bool
}

// Recipe returns how an accepted cell is built.
func (c Cell) Recipe() recipe.Recipe {
	return recipe.New(*c.Build, c.Inputs)
}

// A Plan holds the cells of one stack file.
type Plan struct {
	File  stack.File
	Cells []Cell

	// stored is the lock file as it was read.
	stored  lock.Document
	options Options
}

// Plan plans every cell of a file, and asks the indexes for whatever its lock lacks. It does not write the lock.
func (p *Planner) Plan(ctx context.Context, file stack.File) (Plan, error) {
	p.workspace.Home.TrackLock(file.LockPath())
	stored, err := lock.ReadDocument(file.LockPath())
	if err != nil {
		return Plan{}, err
	}

	result := Plan{File: file, Cells: make([]Cell, len(file.Cells)), stored: stored, options: p.options}
	shared := newFileState(file, stored, p.options)
	shared.frameworkWheels = newPrefetcher(ctx, p.download)
	defer shared.frameworkWheels.close()
	for i, declared := range file.Cells {
		result.Cells[i], err = p.newCellLocker(shared, declared).lock(ctx)
		p.progress.Idle(declared.Name)
		if err != nil {
			return Plan{}, secrets.MaskError(declared, err)
		}
	}

	if p.options.Locked {
		if err := result.checkPinsAreUnchanged(); err != nil {
			return Plan{}, err
		}
	}
	return result, nil
}

// CheckAccepted returns an error if every cell of some stack is refused.
func CheckAccepted(cells []Cell) error {
	hasAcceptedCell := map[string]bool{}
	for _, cell := range cells {
		name := cell.Declared.Stack
		hasAcceptedCell[name] = hasAcceptedCell[name] || cell.Verdict() != abi.Refused
	}
	for _, name := range slices.Sorted(maps.Keys(hasAcceptedCell)) {
		if !hasAcceptedCell[name] {
			return errkind.Rejected("the stack %q has no cell left to build", name)
		}
	}
	return nil
}

// CheckComplete returns an error if a cell needed an index, and was planned offline.
func CheckComplete(cells []Cell) error {
	for _, cell := range cells {
		if !cell.complete {
			return fmt.Errorf("no lock covers %s, and resolving it needs the network; "+
				"run `stackbuild lock %s` without --offline", cell.Declared.Name, cell.Declared.Range.Filename)
		}
	}
	return nil
}
