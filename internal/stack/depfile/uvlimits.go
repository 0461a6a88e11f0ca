package depfile

import (
	"errors"
	"maps"
	"slices"

	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

func (w *walk) readExtraBuildDependencies() {
	table := w.settings.ExtraBuildDependencies
	for _, key := range slices.Sorted(maps.Keys(table)) {
		for i, entry := range table[key] {
			text, err := buildRequirement(entry)
			if err != nil {
				w.Fail(w.settings.placeOf("extra-build-dependencies", key, i), "requirement", err)
				continue
			}
			w.AddBuildRequires(key, text)
		}
	}
}

// AddBuildRequires adds to the build requirements of a package.
func (f *Found) AddBuildRequires(pkg string, requirements ...string) {
	if f.ExtraBuildRequires == nil {
		f.ExtraBuildRequires = map[string][]string{}
	}
	name := version.PackageName(pkg)
	f.ExtraBuildRequires[name] = set.Sorted(f.ExtraBuildRequires[name], requirements)
}

// buildRequirement returns the canonical form of a requirement, or of the one in a table.
func buildRequirement(entry any) (string, error) {
	if table, isTable := entry.(map[string]any); isTable {
		entry = table["requirement"]
	}
	text, _ := entry.(string)
	return ParseBuildRequirement(text)
}

// ParseBuildRequirement returns the canonical form of a requirement that must be on an index.
func ParseBuildRequirement(text string) (string, error) {
	requirement, err := ParseRequirement(text)
	if err == nil && requirement.IsDirect() {
		err = errors.New("only wheels on an index can be locked here; write a name and a version")
	}
	return requirement.String(), err
}

// neverMarker makes an override remove a package.
const neverMarker = `sys_platform == "never"`

// readLimits reads the constraints, overrides and exclusions, of which uv heeds only those at the workspace's root.
func (w *walk) readLimits() {
	root := w.root
	uv := root.uv()
	w.Constraints = append(w.Constraints, w.requirementsIn("constraint-dependencies", uv.ConstraintDependencies)...)
	for _, override := range w.requirementsIn("override-dependencies", uv.OverrideDependencies) {
		for _, sourced := range w.applySources(part{project: root}, override) {
			if sourced.IsDirectory() {
				w.Requirements = append(w.Requirements, sourced)
				sourced.Path = ""
			}
			w.Overrides = append(w.Overrides, sourced)
		}
	}
	for _, excluded := range w.requirementsIn("exclude-dependencies", uv.ExcludeDependencies) {
		excluded.Requirement = version.Requirement{Name: excluded.Name, Marker: neverMarker}
		w.Overrides = append(w.Overrides, excluded)
	}
	for i, entry := range uv.BuildConstraintDependencies {
		text, err := buildRequirement(entry)
		if err != nil {
			w.Fail(root.file.at("tool", "uv", "build-constraint-dependencies", i), "requirement", err)
		}
		w.BuildConstraints = append(w.BuildConstraints, text)
	}
}

// requirementsIn parses a list in the [tool.uv] of the workspace's root.
func (w *walk) requirementsIn(key string, entries []any) []Requirement {
	var requirements []Requirement
	for i, entry := range entries {
		at := w.root.file.at("tool", "uv", key, i)
		text, isText := entry.(string)
		if !isText {
			w.Fail(at, "requirement", errors.New("only an entry that holds for all packages can be honoured; "+
				"write it as a requirement in quotes"))
			continue
		}
		requirement, err := parseIn(w.root, Value{Text: text, At: at})
		if err != nil {
			w.Fail(at, "requirement", err)
			continue
		}
		requirements = append(requirements, requirement)
	}
	return requirements
}
