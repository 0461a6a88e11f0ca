package extension

import (
	"cmp"
	"strings"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// Metadata is what a source declares in files that can be read without running it.
type Metadata struct {
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Python is the range of Python versions that it supports.
	Python        string   `json:"python,omitempty"`
	Requires      []string `json:"requires,omitempty"`
	BuildRequires []string `json:"build_requires,omitempty"`
}

// Read returns the metadata in a source's PKG-INFO and pyproject.toml. PKG-INFO takes precedence.
// The function readFile returns a file at the top of the source, or nil if there is none.
func Read(readFile func(name string) []byte) (Metadata, error) {
	declared, err := sdist.ReadPyproject(readFile)
	if err != nil {
		return Metadata{}, err
	}

	info := sdist.ParseCoreMetadata(readFile("PKG-INFO"))
	return Metadata{
		Name:          version.PackageName(cmp.Or(info.Name, declared.Project.Name)),
		Version:       cmp.Or(info.Version, declared.Project.Version),
		Python:        cmp.Or(info.Python, declared.Project.Python),
		Requires:      lockableRequirements(append(declared.Project.Dependencies, info.Requires...)),
		BuildRequires: lockableRequirements(declared.BuildSystem.Requires),
	}, nil
}

// RunsOn reports whether the source supports some release of a minor version of Python.
// A range that cannot be parsed allows any.
func (m Metadata) RunsOn(minor string) bool {
	allowed, err := version.ParseRequirement("python " + m.Python)
	return err != nil || version.Overlap(allowed.Range, version.Constraint(minor))
}

// lockableRequirements returns the requirements in canonical form, without URLs and those that only an extra needs.
// If one of those turns out to be needed, the step that compiles the extension names it.
func lockableRequirements(texts []string) []string {
	var requirements []string
	for _, text := range texts {
		requirement, err := sdist.ParseRequirement(text)
		if err == nil && !strings.Contains(requirement.Marker, "extra") {
			requirements = append(requirements, requirement.String())
		}
	}
	if requirements == nil {
		return nil
	}
	return set.Sorted(requirements)
}
