package stack

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
	"stackbuild/internal/stack/depfile"
)

// implyPython takes the first preferred version, within the ranges that the projects support.
func (f *flattener) implyPython() {
	if f.isDecided(Python) {
		f.checkPython()
		return
	}

	hints := slices.Concat(f.found.Python[:min(1, len(f.found.Python))], f.found.RequiresPython)
	if len(hints) == 0 {
		return
	}
	allowed := version.Constraint(hints[0].Text)
	for _, hint := range hints[1:] {
		supported := version.Constraint(hint.Text)
		if !version.Overlap(allowed, supported) {
			f.found.Fail(hint.At, "requires-python", fmt.Errorf("%s contradicts %s (%s); change one of the two",
				supported.On("python"), allowed.On("python"), hints[0].At))
			return
		}
		allowed = narrowed(allowed, supported)
	}
	f.imply(Python, string(allowed), hints[0].At)
	for _, other := range f.found.Python {
		f.remarkOnPython(other, string(allowed))
	}
}

// checkPython checks the stack's own values against what the files say.
func (f *flattener) checkPython() {
	for _, value := range f.values[Python] {
		for _, hint := range f.found.RequiresPython {
			if supported := version.Constraint(hint.Text); !version.Overlap(version.Constraint(value), supported) {
				f.found.Fail(hint.At, "requires-python",
					fmt.Errorf("%s contradicts python = %q (%s); change one of the two",
						supported.On("python"), value, f.declared.Location(string(Python))))
			} else if !f.isList[Python] {
				f.values[Python] = []string{string(narrowed(version.Constraint(f.values[Python][0]), supported))}
			}
		}
		for _, hint := range f.found.Python {
			f.remarkOnPython(hint, value)
		}
	}
}

func (f *flattener) remarkOnPython(preferred depfile.Value, used string) {
	if !version.Overlap(version.Constraint(preferred.Text), version.Constraint(used)) && !f.isList[Python] {
		f.found.Remark(abi.Note, preferred.At, fmt.Sprintf("Python is %s, and not %s", used, preferred.Text),
			fmt.Sprintf("set python = %q in the stack to follow this file", preferred.Text))
	}
}
