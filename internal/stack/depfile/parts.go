package depfile

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/base/version"
)

// A part is a list of a project's requirements: an extra, a group, or with neither its dependencies.
type part struct {
	project      *project
	extra, group string
}

// addProject adds a project's dependencies and some of its extras, each under a marker, which may be "".
func (w *walk) addProject(p *project, extras []string, marker string) {
	w.addPart(part{project: p}, marker)
	for _, extra := range extras {
		w.addPart(part{project: p, extra: extra}, marker)
	}
}

// maxMarkersPerPart ends a cycle of conditional requirements, whose markers would grow without end.
const maxMarkersPerPart = 8

// addPart adds the requirements of a part under a marker, unless they have been added so already.
func (w *walk) addPart(from part, marker string) {
	earlier := w.markers[from]
	isInCycle := marker != "" && len(earlier) >= maxMarkersPerPart
	if slices.Contains(earlier, "") || slices.Contains(earlier, marker) || isInCycle {
		return
	}
	w.markers[from] = append(earlier, marker)

	p := from.project
	switch {
	case from.group != "":
		w.addGroup(from, from.group, nil)
		if from.group == "dev" {
			w.addList(from, marker, p.uv().DevDependencies, "tool", "uv", "dev-dependencies")
		}
	case from.extra != "":
		w.addExtra(from, marker)
	default:
		w.addDependencies(from, marker)
	}
}

func (w *walk) addExtra(from part, marker string) {
	p := from.project
	if p.Project != nil {
		key := keyFor(p.Project.OptionalDependencies, from.extra)
		w.addList(from, marker, p.Project.OptionalDependencies[key], "project", "optional-dependencies", key)
	}
	if p.isDynamic("optional-dependencies") {
		w.addSourcesOfDynamic(from)
	}
}

func (w *walk) addDependencies(from part, marker string) {
	p := from.project
	if p.Project != nil {
		w.addRequiresPython(p.Project.RequiresPython, p.file.at("project", "requires-python"))
		w.addList(from, marker, p.Project.Dependencies, "project", "dependencies")
	}
	if p.isDynamic("dependencies") {
		w.addSourcesOfDynamic(from)
	}
}

// addList adds a list of requirements under a marker. keys lead to the list in the project's file.
func (w *walk) addList(from part, marker string, requirements []string, keys ...any) {
	for i, text := range requirements {
		w.addRequirement(from, Value{Text: text, At: from.project.file.at(append(keys, i)...)}, marker)
	}
}

// addGroup adds a dependency group to a part. including names the groups that led to it.
func (w *walk) addGroup(from part, name string, including []string) {
	p := from.project
	key := keyFor(p.DependencyGroups, name)
	including = append(slices.Clip(including), name)
	for i, entry := range p.DependencyGroups[key] {
		at := p.file.at("dependency-groups", key, i)
		if text, isRequirement := entry.(string); isRequirement {
			w.addRequirement(from, Value{Text: text, At: at}, "")
			continue
		}

		table, _ := entry.(map[string]any)
		included, _ := table["include-group"].(string)
		included = version.PackageName(included)
		switch {
		case !slices.Contains(p.groups(), included):
			w.Fail(at, "group", fmt.Errorf(`write a requirement, or { include-group = "NAME" } with one of %s`,
				strings.Join(p.groups(), ", ")))
		case slices.Contains(including, included):
			w.Fail(at, "group", fmt.Errorf("the group %s includes %s; remove one of these",
				strings.Join(including, " includes "), included))
		case w.markers[part{project: p, group: included}] == nil:
			w.markers[part{project: p, group: included}] = []string{""}
			w.addGroup(part{project: p, group: included}, included, including)
		}
	}
}

// parseIn reads a requirement in a project's pyproject.toml.
func parseIn(p *project, entry Value) (Requirement, error) {
	// These are uv's and Hatch's ways to write a path from the project.
	dir := strings.TrimPrefix(FileURL(p.dir), "file://")
	text := strings.NewReplacer("${PROJECT_ROOT}", dir, "{root:uri}", FileURL(p.dir)).Replace(entry.Text)
	requirement, err := ParseRequirement(text)
	requirement.At = entry.At
	if requirement.Path != "" {
		requirement.Path = ResolvePath(p.dir, requirement.Path)
	}
	return requirement, err
}

func (w *walk) addRequirement(from part, entry Value, marker string) {
	requirement, err := parseIn(from.project, entry)
	if err != nil {
		w.Fail(entry.At, "requirement", err)
		return
	}
	requirement.Marker = version.JoinMarkers(marker, requirement.Marker)

	switch {
	case !w.MayApply(requirement):
	case requirement.Name != "" && requirement.Name == from.project.name():
		w.addProject(from.project, SplitExtras(requirement.Extras), requirement.Marker)
	default:
		sourced := w.applySources(from, requirement)
		w.Requirements = append(w.Requirements, sourced...)
	}
}
