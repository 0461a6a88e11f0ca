package scaffold

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/version"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

const (
	// wheelBlockName is the label of a draft's wheel block, and so also the value of its framework attribute.
	wheelBlockName = "own"
	nvccAttribute  = "cuda.nvcc"
)

// A draft is a stack of one cell.
type draft struct {
	name string
	// attributes holds the values of the axes and of cuda.nvcc.
	attributes map[string]string
	packages   []string
	conda      []string
	// requirements and copied are paths from the stack file. copied is "" unless a directory is to be copied.
	requirements []string
	copied       string
	// notCopied are paths from the copied directory.
	notCopied []string
	// projectBlock is nil unless the stack installs a project.
	projectBlock *projectBlock
	// wheel is nil unless the framework is the user's own wheel.
	wheel *wheelBlock
	// notes say where the draft departs from what was found. They become comments.
	notes []string
}

// A wheelBlock is a framework wheel on this machine.
type wheelBlock struct {
	// path is absolute, or relative to the stack file.
	path     string
	sha256   string
	measured abi.Wheel
}

// A projectBlock is a directory that pip or uv could install.
type projectBlock struct {
	// path leads from the stack file.
	path string
	// available are the project's extras and groups, and selected are those that the stack uses.
	available, selected []option
}

func newWheelDraft(name string, wheel wheelBlock) *draft {
	d := &draft{name: name, attributes: map[string]string{string(stack.Framework): wheelBlockName}, wheel: &wheel}
	named, _ := version.ParseWheelName(filepath.Base(wheel.path))
	if own, isKnown := platform.OfWheelTag(named.PlatformTag); isKnown && named.PlatformTag != "any" {
		d.setPlatform(own)
	}
	return d
}

// setPlatform names the platform of what the draft was made from, unless the stack would have that anyway.
func (d *draft) setPlatform(own platform.Platform) {
	if own != platform.Host() {
		d.attributes[string(stack.Platform)] = own.String()
	}
}

func (d *draft) addNote(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

// repair plans the draft as the file at path and, if it is refused, makes the edits that the planner suggests.
// It returns the errors that remain.
func (d *draft) repair(path string) ([]abi.Finding, error) {
	cell, err := d.plan(path)
	if err != nil {
		return nil, err
	}
	problems := abi.Select(cell.Findings, abi.Error)
	if len(cell.Edits) == 0 {
		return problems, nil
	}

	var reasons, edits []string
	for _, problem := range problems {
		reasons = append(reasons, problem.Message)
	}
	for _, edit := range cell.Edits {
		d.apply(edit)
		edits = append(edits, edit.String())
	}
	d.addNote("%s. The fix applied here: %s", strings.Join(reasons, "; "), strings.Join(edits, " and "))

	cell, err = d.plan(path)
	if err != nil {
		return nil, err
	}
	return abi.Select(cell.Findings, abi.Error), nil
}

func (d *draft) apply(edit plan.Edit) {
	if edit.Drop != "" {
		d.packages = slices.DeleteFunc(d.packages, func(pkg string) bool { return pkg == edit.Drop })
		return
	}
	d.attributes[edit.Attribute] = edit.Set
	if d.attributes[string(stack.Framework)] != wheelBlockName {
		d.wheel = nil
	}
}

// plan plans the draft from the catalogue and the measured wheel alone, without a lock or an index.
func (d *draft) plan(path string) (plan.Cell, error) {
	cell, err := d.read(path)
	if err != nil {
		return plan.Cell{}, err
	}

	var known plan.Known
	if d.wheel != nil {
		wheel := &d.wheel.measured
		known = plan.Known{Package: wheel.Package, Measured: map[string]*abi.Wheel{wheel.Version: wheel}}
	}
	return new(plan.Planner).Plan(cell, known), nil
}

// read reads the draft as the file at path, with the files that it names.
func (d *draft) read(path string) (stack.Cell, error) {
	file, err := stack.Parse(path, d.hcl(), nil)
	if err != nil {
		return stack.Cell{}, err
	}
	return file.Cells[0], nil
}

// write writes the draft to a file that must not exist, unless path is standardOutput.
func (d *draft) write(path string) (Result, error) {
	text := d.hcl()
	if path != standardOutput {
		if err := writeNew(path, text); err != nil {
			return Result{}, err
		}
	}
	return Result{Path: path, Text: string(text), Notes: append([]string{}, d.notes...), Errors: []abi.Finding{}}, nil
}
