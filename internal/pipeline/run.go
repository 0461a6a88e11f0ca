package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/pipeline/runimage"
)

// A RunRequest asks for a command to be run in an image.
type RunRequest struct {
	// Image is the image as the command line names it. It is ignored if Stacks names a file.
	Image   string
	Stacks  Stacks
	Command runimage.Command
}

// A RunResult holds a job that is ready to start.
type RunResult struct {
	Job runimage.Job
	// Results has the cell's result if its image was built, or could not be. It is also set along with an error.
	Results []Result
}

// NeedsBuild reports whether the operand of `run` belongs in Stacks.Paths. Whatever can be read as an image does not.
// Any other directory does, so that one with no project in it gets the same advice as from `build`.
func NeedsBuild(operand string) bool {
	if _, err := image.ParseReference(operand); err == nil {
		return false
	}
	info, err := os.Stat(operand)
	return NamesStack(operand) || err == nil && info.IsDir()
}

// PrepareRun builds a cell if need be, unpacks the image, and returns the job to run in it. Starting the job is left
// to the caller, which must first stop showing progress and let go of the rest of the state directory.
func PrepareRun(ctx context.Context, env Environment, request RunRequest) (RunResult, error) {
	if len(request.Stacks.Paths) > 0 {
		return prepareRunOfCell(ctx, env, request)
	}
	env.Access.FileDigests = env.Home
	opened, err := openImage(ctx, env.Access, request.Image, env.Home.Scratch())
	if err != nil {
		return RunResult{}, err
	}
	defer opened.Close()

	job, err := runimage.Prepare(ctx, env.newWorkspace(ctx, nil), env.Progress, opened, request.Command)
	return RunResult{Job: job}, err
}

// prepareRunOfCell has the stages of Build, with no target: the image stays in the state directory.
func prepareRunOfCell(ctx context.Context, env Environment, request RunRequest) (RunResult, error) {
	buildRequest := BuildRequest{Stacks: request.Stacks}
	publisher, err := openPublisher(ctx, env, buildRequest)
	if err != nil {
		return RunResult{}, err
	}
	defer publisher.Close()

	s, err := openSession(ctx, env, nil)
	if err != nil {
		return RunResult{}, err
	}
	defer s.close()

	cell, err := s.planOneCell(ctx, request.Stacks)
	if err != nil {
		return RunResult{}, err
	}

	matrix := newMatrixBuild(s, buildRequest, publisher)
	result, err := matrix.buildAndUnpack(ctx, cell, request.Command)
	if err == nil || errkind.ExitStatus(err) == errkind.ExitRejected {
		return result, err
	}

	// Nothing was published, so unpacking may have been the first stage to read a corrupt layer.
	droppedBefore := s.workspace.DroppedBlobs()
	if s.workspace.DropCorruptBlobs(ctx) == droppedBefore {
		return result, err
	}
	return matrix.buildAndUnpack(ctx, cell, request.Command)
}

// planOneCell plans the only cell that is selected, and saves the lock.
func (s *session) planOneCell(ctx context.Context, stacks Stacks) (Cell, error) {
	if len(stacks.CellGlobs) == 0 {
		// This comes first because planning a matrix can take minutes.
		if names := declaredCells(stacks); len(names) > 1 {
			return Cell{}, severalCellsError(names)
		}
	}
	planned, err := s.planBuild(ctx, BuildRequest{Stacks: stacks}, nil)
	if err != nil {
		return Cell{}, err
	}

	var names []string
	for _, cell := range planned.cells {
		names = append(names, cell.Declared.Name)
	}
	if len(names) != 1 {
		return Cell{}, severalCellsError(names)
	}
	_, err = saveLocks(planned.plans, locking.Plan.SaveLock)
	return planned.cells[0], err
}

// declaredCells returns the names of the cells in the stack files. If the files cannot be read, it returns none,
// because planning either writes a directory's missing file or reports the error.
func declaredCells(stacks Stacks) []string {
	files, err := stacks.read()
	if err != nil {
		return nil
	}
	var names []string
	for _, file := range files {
		for _, cell := range file.Cells {
			names = append(names, cell.Name)
		}
	}
	return names
}

func severalCellsError(names []string) error {
	const maxListed = 8
	listed := strings.Join(names[:min(len(names), maxListed)], ", ")
	if len(names) > maxListed {
		listed += " and others, which `stackbuild plan` lists"
	}
	return errkind.Usage("a command runs in one image, but there are %d cells; choose one with --cell: %s",
		len(names), listed)
}

func (m *matrixBuild) buildAndUnpack(ctx context.Context, cell Cell, command runimage.Command) (RunResult, error) {
	cells := []Cell{cell}
	built := BuildResult{Results: m.run(ctx, cells)}
	result := RunResult{Results: built.Results}
	if err := ctx.Err(); err != nil {
		return RunResult{}, err
	}
	if !built.Results[0].Passed() {
		return result, errors.Join(append(built.Failures(), m.request.Stacks.rejection(cells))...)
	}
	if built.Results[0].Status == Cached {
		result.Results = nil
	}

	stored, err := m.storedImage(cell)
	if err != nil {
		return result, err
	}
	result.Job, err = runimage.Prepare(ctx, m.workspace, m.env.Progress, stored, command)
	return result, err
}

// storedImage returns the image that a cell has in the state directory.
func (m *matrixBuild) storedImage(cell Cell) (*oci.Image, error) {
	spec, err := build.SpecOf(cell)
	if err != nil {
		return nil, err
	}
	artifact := m.factory.FindCached(spec)
	if artifact == nil {
		return nil, fmt.Errorf("the image of %s is gone from the state directory; try again", spec.Name())
	}
	return artifact.Image, nil
}
