package pipeline

import (
	"context"
	"encoding/json"
	"io"
	"path"
	"slices"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/stack"
)

// A Cell is a planned cell with its locked inputs.
type Cell = locking.Cell

// A PlanRequest asks for the verdict on each cell.
type PlanRequest struct {
	Stacks Stacks
	// WithRecipes also fetches and measures all that the cells' recipes depend on, which WriteLLB needs.
	WithRecipes bool
}

// A PlanResult holds the selected cells.
type PlanResult struct {
	Cells []Cell
	// Rejection is set if the command should fail after showing the cells: a stack has no accepted cell,
	// or a cell has a warning under --strict.
	Rejection error
}

// Plan plans the cells, and asks the package indexes whatever their locks do not say. It writes no lock.
func Plan(ctx context.Context, env Environment, request PlanRequest) (PlanResult, error) {
	s, err := openSession(ctx, env, nil)
	if err != nil {
		return PlanResult{}, err
	}
	defer s.close()

	planned, err := s.planStacks(ctx, request.Stacks, locking.Options{Measure: request.WithRecipes})
	if err != nil {
		return PlanResult{}, err
	}
	if request.WithRecipes {
		if err := locking.CheckComplete(planned.cells); err != nil {
			return PlanResult{}, err
		}
	}
	return request.Stacks.resultOf(planned.cells), nil
}

// WriteLLB writes the LLB of an accepted cell as JSON, one operation to a line, with the cell's secrets masked.
func WriteLLB(ctx context.Context, w io.Writer, cell Cell) error {
	graph, err := buildkit.Graph(ctx, cell.Recipe().Masked(cell.Declared.Masker()), nil)
	if err != nil {
		return err
	}
	operations, err := buildkit.Operations(graph)
	if err != nil {
		return err
	}

	type line struct {
		Cell string
		buildkit.Operation
	}
	encoder := json.NewEncoder(w)
	for _, operation := range operations {
		if err := encoder.Encode(line{Cell: cell.Declared.Name, Operation: operation}); err != nil {
			return err
		}
	}
	return nil
}

// plannedStacks are stack files after planning.
type plannedStacks struct {
	// plans has one plan for each file. They cover every cell, selected or not, because the locks must.
	plans []locking.Plan
	// cells are the selected cells.
	cells []Cell
}

// planStacks reads the stack files and plans them.
func (s *session) planStacks(ctx context.Context, stacks Stacks, options locking.Options) (plannedStacks, error) {
	if !stacks.Locked {
		if err := stacks.writeMissing(); err != nil {
			return plannedStacks{}, err
		}
	}
	files, err := stacks.read()
	if err != nil {
		return plannedStacks{}, err
	}
	options.Locked = stacks.Locked
	return s.planFiles(ctx, files, stacks.CellGlobs, options)
}

func (s *session) planFiles(
	ctx context.Context, files []stack.File, cellGlobs []string, options locking.Options,
) (plannedStacks, error) {
	planner := s.planner(options)
	var plans []locking.Plan
	var cells []Cell
	for _, file := range files {
		plan, err := planner.Plan(ctx, file)
		if err != nil {
			return plannedStacks{}, err
		}
		plans = append(plans, plan)
		cells = append(cells, plan.Cells...)
	}

	selected, err := selectCells(cells, cellGlobs)
	return plannedStacks{plans: plans, cells: selected}, err
}

// selectCells returns the cells whose names match any of the globs. Each glob must match at least one.
func selectCells(cells []Cell, globs []string) ([]Cell, error) {
	if len(globs) == 0 {
		return cells, nil
	}

	var selected []Cell
	hasMatch := make([]bool, len(globs))
	for _, cell := range cells {
		isSelected := false
		for i, glob := range globs {
			// A malformed glob matches nothing, and is reported as such below.
			if matches, _ := path.Match(glob, cell.Declared.Name); matches {
				hasMatch[i] = true
				isSelected = true
			}
		}
		if isSelected {
			selected = append(selected, cell)
		}
	}

	if i := slices.Index(hasMatch, false); i >= 0 {
		return nil, errkind.Usage("--cell %q matches no cell; `stackbuild plan` lists their names", globs[i])
	}
	return selected, nil
}

func (s Stacks) resultOf(cells []Cell) PlanResult {
	return PlanResult{Cells: cells, Rejection: s.rejection(cells)}
}

// rejection returns an error if a stack has no accepted cell, or if a cell has a warning under --strict.
func (s Stacks) rejection(cells []Cell) error {
	if err := locking.CheckAccepted(cells); err != nil {
		return err
	}
	for _, cell := range cells {
		if err := build.CheckStrict(s.Strict, cell.Declared.Name, cell.Findings); err != nil {
			return err
		}
	}
	return nil
}
