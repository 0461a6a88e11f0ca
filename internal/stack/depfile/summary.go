package depfile

import "slices"

// A Summary says what a project offers.
type Summary struct {
	// Name is "" if only a build can tell it.
	Name string
	// Dependencies names the packages that pyproject.toml lists, in [project] or for Poetry.
	Dependencies []string
	// Extras and Groups name the packages that each of those lists itself.
	Extras, Groups map[string][]string
	// Dynamic is set if only a build can tell the dependencies.
	Dynamic bool
	// HasProjectTable and IsWorkspace say whether pyproject.toml has [project] and [tool.uv.workspace].
	HasProjectTable, IsWorkspace bool
	// Lock is the path of the uv.lock or pylock.toml that is honoured, or "".
	Lock string
}

// Describe returns the summary of the project in a directory.
func Describe(dir string) (Summary, error) {
	p, root, err := openWithRoot(dir)
	if err != nil {
		return Summary{}, err
	}
	isPython := func(name string) bool { return name == "python" }
	summary := Summary{
		Name:            p.name(),
		Dependencies:    slices.DeleteFunc(normalizedKeys(p.poetry().Dependencies), isPython),
		Extras:          map[string][]string{},
		Groups:          map[string][]string{},
		Dynamic:         p.isDynamic("dependencies"),
		HasProjectTable: p.Project != nil,
		IsWorkspace:     p.uv().Workspace != nil,
		Lock:            findLock(p, root),
	}
	if p.Project != nil {
		summary.Dependencies = append(summary.Dependencies, namesIn(p.Project.Dependencies)...)
		for extra, requirements := range p.Project.OptionalDependencies {
			summary.Extras[extra] = namesIn(requirements)
		}
	}
	for group, entries := range p.DependencyGroups {
		summary.Groups[group] = namesIn(entries)
	}
	return summary, nil
}

// namesIn names the packages that some entries require. A malformed one gives "", and is reported if it is used.
func namesIn[T any](entries []T) []string {
	var names []string
	for _, entry := range entries {
		if text, isRequirement := any(entry).(string); isRequirement {
			requirement, _ := ParseRequirement(text)
			names = append(names, requirement.Name)
		}
	}
	return names
}
