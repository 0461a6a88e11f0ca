package stack

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
	"stackbuild/internal/stack/depfile"
)

// implyAxes gives values to the axes that the stack leaves to its dependencies, and checks the others against them.
func (f *flattener) implyAxes() {
	horovod := f.applying(f.found.Requirements, string(Horovod))
	horovodRange := f.rangeOf(string(Horovod))
	f.removeRequirements(string(Horovod))
	if f.declared.From.Text != "" {
		for _, r := range horovod {
			f.found.Remark(abi.Note, r.At, "Horovod is that of the pinned image, if it has one",
				"for another, build on a pin that has it")
		}
		return
	}

	for _, name := range f.implied {
		f.markImplied(Axis(name), "from the stack's dependencies", depfile.Place{})
	}
	f.implyPython()
	f.implyFramework()
	f.implyHorovod(horovod, horovodRange)
	f.implyMPI(horovod)
}

// isDecided reports whether an axis has a value, or has been left open on purpose.
func (f *flattener) isDecided(axis Axis) bool {
	_, isImplied := f.settings.Implied[axis]
	return isImplied || f.values[axis] != nil
}

// imply gives an axis the value that a line asks for. With "" it leaves the choice to the planner.
func (f *flattener) imply(axis Axis, value string, at depfile.Place) {
	f.markImplied(axis, fmt.Sprintf("from %s:%d", filepath.Base(at.File), at.Line), at)
	if value != "" {
		f.values[axis] = []string{value}
	}
}

func (f *flattener) markImplied(axis Axis, reason string, at depfile.Place) {
	if f.settings.Implied == nil {
		f.settings.Implied = map[Axis]string{}
		f.settings.impliedAt = map[Axis]string{}
	}
	f.settings.Implied[axis] = reason
	if at.File != "" {
		f.settings.impliedAt[axis] = at.String()
	}
}

// rangeOf returns the versions of a package that the requirements, constraints and overrides certainly leave.
func (f *flattener) rangeOf(name string) version.Constraint {
	required := f.found.Requirements
	if f.isOverridden(name) {
		required = f.found.Overrides
	}
	var ranges []version.Constraint
	for _, r := range slices.Concat(f.applying(required, name), f.applying(f.found.Constraints, name)) {
		if condition, _ := f.found.ReduceMarker(r.Marker); condition == "" {
			ranges = append(ranges, r.Range)
		}
	}
	return intersection(ranges...)
}

// narrowed returns the value of an axis that lies in two ranges. It is a plain version wherever one is enough.
func narrowed(a, b version.Constraint) version.Constraint {
	for _, pair := range [][2]version.Constraint{{a, b}, {b, a}} {
		prefix := pair[0].Prefix()
		if prefix != "" && pair[1].Allows(prefix) && pair[1].Allows(prefix+".999") {
			return pair[0]
		}
	}
	both, _ := version.ParseConstraint(string(intersection(a, b))) // The caller has checked that they overlap.
	return both
}

// implyHorovod sets or narrows the axis by the requirements on Horovod, which together allow the wanted versions.
func (f *flattener) implyHorovod(required []depfile.Requirement, wanted version.Constraint) {
	if len(required) == 0 {
		if f.onlyIfUsed && !f.isDecided(Horovod) && !f.extensionNeedsHorovod() {
			f.values[Horovod] = []string{None}
			f.markImplied(Horovod, "no package requires it", depfile.Place{})
		}
		return
	}

	at := required[0].At
	if slices.ContainsFunc(required, depfile.Requirement.IsDirect) {
		f.found.Remark(abi.Warning, at, "Horovod is compiled from a release, and not from this source",
			"set horovod in the stack to choose the release")
	}
	// For pip ==0.28 is 0.28.0 alone, and for the axis it would be any 0.28.x.
	if strings.Count(wanted.Exact(), ".") == 1 {
		wanted += ".0"
	}
	allowed, err := version.ParseConstraint(string(wanted))
	if err != nil && wanted != "" {
		f.found.Fail(at, "requirement", err)
		return
	}
	if f.values[Horovod] == nil {
		f.imply(Horovod, string(allowed), at)
		return
	}

	for _, value := range f.values[Horovod] {
		if value == None || !version.Overlap(version.Constraint(value), allowed) {
			f.found.Fail(at, "requirement", fmt.Errorf("%s contradicts horovod = %q (%s); remove one of the two",
				allowed.On(string(Horovod)), value, f.declared.Location(string(Horovod))))
		} else if !f.isList[Horovod] {
			f.values[Horovod] = []string{string(narrowed(version.Constraint(value), allowed))}
		}
	}
}

func (f *flattener) extensionNeedsHorovod() bool {
	return slices.ContainsFunc(f.settings.Extensions, func(e Extension) bool {
		return slices.Contains(e.Needs, string(Horovod))
	})
}

// implyMPI takes the MPI of a conda environment, and otherwise leaves MPI out unless something uses it.
func (f *flattener) implyMPI(horovod []depfile.Requirement) {
	if f.isDecided(MPI) {
		return
	}
	if len(f.found.MPI) > 0 {
		first := f.found.MPI[0]
		value, err := parseMPI(first.Text)
		if err != nil {
			f.found.Fail(first.At, "dependency", err)
		}
		f.imply(MPI, value, first.At)
		return
	}
	if !f.onlyIfUsed {
		return
	}

	users := slices.Concat(horovod, f.applying(f.found.Requirements, "mpi4py"))
	hasHorovod := !slices.Equal(f.values[Horovod], []string{None})
	switch {
	case len(users) > 0:
		f.imply(MPI, "", users[0].At)
	case !hasHorovod && !f.blockNeedsMPI():
		f.values[MPI] = []string{None}
		f.markImplied(MPI, "no package requires it", depfile.Place{})
	}
}

// blockNeedsMPI reports whether an extension or a library is compiled against MPI.
func (f *flattener) blockNeedsMPI() bool {
	return slices.ContainsFunc(f.settings.Extensions, func(e Extension) bool { return e.Recipe().MPI }) ||
		slices.ContainsFunc(f.settings.Libraries, Library.NeedsMPI)
}
