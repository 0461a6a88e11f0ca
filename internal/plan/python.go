package plan

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// choosePython takes the pinned Python, or else the newest that the framework works on and the indexes can supply.
func (s *solver) choosePython(p subproblem) *decision {
	wanted := version.Constraint(p.python)
	candidates := s.withLaterPythonsLast(pythonCandidates(p))
	pinned := version.Truncate(s.known.Pins.Python, 2)

	return firstThatPasses(moveToFront(candidates, pinned), func(minor string) *decision {
		python := Python{Minor: minor}
		if namesPatchOf(wanted, minor) {
			python.Range = wanted
		}
		reason := "the newest that " + p.release.wheel.Package + " works on"
		if s.known.NewestPython != "" {
			reason += ", as of the date"
		}
		if minor != candidates[0] {
			reason = s.reasonFor(minor == pinned, "the newest for which all the packages resolve")
		}

		findings := append(checkPython(p, minor), s.checkRuledOut(p, Rejection{Python: minor})...)
		decided := p.newDecision(findings)
		decided.choice = choice{axis: stack.Python, value: minor, reason: reason}
		decided.apply = func(b *Build) { b.Python = python }
		return decided
	})
}

// withLaterPythonsLast moves the candidates after [Known.NewestPython] to the end.
func (s *solver) withLaterPythonsLast(candidates []string) []string {
	if s.known.NewestPython == "" {
		return candidates
	}
	isLater := func(minor string) bool { return version.Compare(minor, s.known.NewestPython) > 0 }
	return append(slices.DeleteFunc(slices.Clone(candidates), isLater), filter(candidates, isLater)...)
}

// AllowsPython reports whether a cell's python axis allows a minor version.
func AllowsPython(declared stack.Cell, minor string) bool {
	return allowsMinorRelease(version.Constraint(declared.Values[stack.Python]), minor)
}

// Pythons lists the minor versions that a cell's python axis allows, newest first. The list is never empty.
func Pythons(declared stack.Cell) []string {
	return allowedPythons(version.Constraint(declared.Values[stack.Python]), nil)
}

// allowedPythons lists the minor versions that a constraint allows, among the catalogue's and some more.
func allowedPythons(wanted version.Constraint, more []string) []string {
	known := set.Sorted(catalogue.Components().Python.Versions, more)
	slices.SortFunc(known, func(a, b string) int { return version.Compare(b, a) })
	allowed := filter(known, func(minor string) bool { return allowsMinorRelease(wanted, minor) })
	if len(allowed) == 0 {
		return []string{version.Truncate(version.Example(wanted), 2)}
	}
	return allowed
}

// pythonCandidates lists the minor versions to try, best first. The list is never empty.
func pythonCandidates(p subproblem) []string {
	allowed := allowedPythons(version.Constraint(p.python), p.release.pythons)

	byVerdict := map[abi.Verdict][]string{}
	for _, minor := range allowed {
		verdict := abi.VerdictOf(checkPython(p, minor))
		byVerdict[verdict] = append(byVerdict[verdict], minor)
	}
	// Unsupported versions are left out if possible. Then, if no candidate passes, the error says why the indexes
	// lack a supported one, which is more useful than hearing that another is unsupported.
	supported := slices.Concat(byVerdict[abi.OK], byVerdict[abi.Warn])
	if len(supported) == 0 {
		return allowed
	}
	return supported
}

// allowsMinorRelease reports whether a constraint allows any Python of a minor release.
// People mean whole minor releases by ">3.8" or "<=3.11", unless they name a patch release.
func allowsMinorRelease(wanted version.Constraint, minor string) bool {
	if namesPatchOf(wanted, minor) {
		return version.Overlap(wanted, version.Constraint(minor))
	}
	return wanted.Allows(minor)
}

// namesPatchOf reports whether a constraint mentions a patch release of a minor one, as ">=3.8.2" does of 3.8.
func namesPatchOf(wanted version.Constraint, minor string) bool {
	return slices.ContainsFunc(wanted.Versions(), func(named string) bool {
		return strings.HasPrefix(named, minor+".")
	})
}

func checkPython(p subproblem, minor string) []abi.Finding {
	facts := p.facts()
	facts.Python.Version = minor
	facts.WheelPythons = p.release.pythons
	facts.JIT = p.settings.JIT == nil || *p.settings.JIT
	return rules.Check(facts, p.topic)
}
