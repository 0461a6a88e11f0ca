// Package sdist describes Python packages that come as source: an archive, a git commit or a directory.
//
// It also parses the files in which a source declares its metadata.
package sdist

import (
	"slices"
	"strings"

	"stackbuild/internal/base/version"
)

// LegacyBackend builds a source that names no backend, by running its setup.py.
const LegacyBackend = "setuptools.build_meta:__legacy__"

// Metadata is what locking and building need to know about a source.
type Metadata struct {
	// Name is normalized.
	Name string `json:"name"`
	// Version is "" if only the build will tell it.
	Version string `json:"version,omitempty"`
	// Python is the range of Python versions that it supports.
	Python string `json:"python,omitempty"`
	// Requires holds its requirements as its wheel would list them, with markers, URLs and those of its extras.
	Requires []string `json:"requires,omitempty"`
	// Extras names its extras.
	Extras []string `json:"extras,omitempty"`
	// BuildRequires holds all that its build needs, including the backend and what the backend asks for.
	BuildRequires []string `json:"build_requires,omitempty"`
	// Backend is the build backend that its pyproject.toml names, or "" for [LegacyBackend].
	Backend string `json:"backend,omitempty"`
	// BackendPath lists the directories of the source from which the backend is imported.
	BackendPath []string `json:"backend_path,omitempty"`
	// Native is set if its build may run a compiler.
	Native bool `json:"native,omitempty"`
	// Framework names the framework that it compiles against, as in frameworks.Spec.Name, or is "".
	Framework string `json:"framework,omitempty"`
}

// WithCore returns m with the name, version and requirements of core.
func (m Metadata) WithCore(core CoreMetadata) Metadata {
	m.Name = version.PackageName(core.Name)
	m.Version = core.Version
	m.Python = strings.Join(strings.Fields(core.Python), "")
	m.Requires = Canonical(core.Requires)
	m.Extras = nil
	for _, extra := range core.Extras {
		m.Extras = append(m.Extras, version.PackageName(extra))
	}
	slices.Sort(m.Extras)
	m.Extras = slices.Compact(m.Extras)
	return m
}
