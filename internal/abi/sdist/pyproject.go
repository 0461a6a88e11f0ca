package sdist

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"stackbuild/internal/base/textfile"
)

// Pyproject holds the parts of a pyproject.toml that say how a package is built and what it requires.
type Pyproject struct {
	BuildSystem struct {
		Requires    []string
		Backend     string   `toml:"build-backend"`
		BackendPath []string `toml:"backend-path"`
	} `toml:"build-system"`
	Project struct {
		Name, Version string
		Python        string `toml:"requires-python"`
		Dependencies  []string
		Optional      map[string][]string `toml:"optional-dependencies"`
		Dynamic       []string
	}
	Tool map[string]any
}

var errNoPackage = errors.New("it has neither a pyproject.toml nor a setup.py; give the directory that has one")

// ReadPyproject returns a source's pyproject.toml, which is empty if the source has only a setup.py.
// The function readFile returns a file at the top of the source, or nil if there is none.
func ReadPyproject(readFile func(name string) []byte) (Pyproject, error) {
	data := readFile("pyproject.toml")
	if data == nil && readFile("setup.py") == nil {
		return Pyproject{}, errNoPackage
	}
	var declared Pyproject
	if err := toml.Unmarshal(textfile.Decode(data), &declared); err != nil {
		return Pyproject{}, fmt.Errorf("its pyproject.toml cannot be read: %w", err)
	}
	return declared, nil
}

// Setting returns the value under some keys of the tool table, or nil.
func (p Pyproject) Setting(keys ...string) any {
	var value any = p.Tool
	for _, key := range keys {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// IsStatic reports whether the project table settles the requirements (PEP 621). The version may still be dynamic.
func (p Pyproject) IsStatic() bool {
	// Poetry falls back on its own table although the field is not marked as dynamic.
	if p.Project.Dependencies == nil && p.Setting("poetry", "dependencies") != nil {
		return false
	}
	return p.Project.Name != "" &&
		!containsAny(p.Project.Dynamic, "dependencies", "optional-dependencies", "requires-python")
}

// CoreMetadata returns the project table as a backend would write it, with a marker on the requirements of each extra.
func (p Pyproject) CoreMetadata() CoreMetadata {
	project := p.Project
	core := CoreMetadata{
		Name:     project.Name,
		Version:  project.Version,
		Python:   project.Python,
		Requires: slices.Clone(project.Dependencies),
		Extras:   slices.Sorted(maps.Keys(project.Optional)),
	}
	for _, extra := range core.Extras {
		for _, requirement := range project.Optional[extra] {
			core.Requires = append(core.Requires, withMarker(requirement, extraMarker(extra)))
		}
	}
	return core
}
