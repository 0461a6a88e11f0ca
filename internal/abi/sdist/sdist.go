// Package sdist describes Python packages that come as source: an archive, a git commit or a directory.
package sdist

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
	// Native is set if its build may run a compiler.
	Native bool `json:"native,omitempty"`
	// Framework names the framework that it compiles against, as in frameworks.Spec.Name, or is "".
	Framework string `json:"framework,omitempty"`
}
