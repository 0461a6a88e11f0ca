package sdist

import (
	"slices"
	"strings"

	"stackbuild/internal/base/textfile"
	"stackbuild/internal/base/version"
)

// CoreMetadata holds the headers of a PKG-INFO or of a wheel's METADATA, as they are written there.
type CoreMetadata struct {
	// Format is the version of the file's format.
	Format                string
	Name, Version, Python string
	Requires, Extras      []string
	// Dynamic names, in lower case, the headers that a build may change.
	Dynamic []string
}

// ParseCoreMetadata reads the headers of a PKG-INFO or a METADATA file, which end at the first blank line.
func ParseCoreMetadata(data []byte) CoreMetadata {
	headers, _, _ := strings.Cut(string(textfile.Decode(data)), "\n\n")
	var core CoreMetadata
	for line := range strings.Lines(headers) {
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if value == "" {
			continue
		}
		switch name {
		case "Metadata-Version":
			core.Format = value
		case "Name":
			core.Name = value
		case "Version":
			core.Version = value
		case "Requires-Python":
			core.Python = value
		case "Requires-Dist":
			core.Requires = append(core.Requires, value)
		case "Provides-Extra":
			core.Extras = append(core.Extras, value)
		case "Dynamic":
			core.Dynamic = append(core.Dynamic, strings.ToLower(value))
		}
	}
	return core
}

// IsBinding reports whether the format promises that a build changes only the headers that Dynamic names (PEP 643).
func (c CoreMetadata) IsBinding() bool {
	return version.Compare(c.Format, "2.2") >= 0
}

// IsStatic reports whether every wheel that is built from the source will have the same requirements.
func (c CoreMetadata) IsStatic() bool {
	return c.IsBinding() && !containsAny(c.Dynamic, "requires-dist", "provides-extra", "requires-python")
}

// ParseEggRequires returns the requirements and extras in the requires.txt of an .egg-info directory.
// Its sections are headed [EXTRA], [:MARKER] or [EXTRA:MARKER].
func ParseEggRequires(data []byte) (requires, extras []string) {
	var extra, marker string
	for line := range strings.Lines(string(textfile.Decode(data))) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || strings.HasPrefix(line, "#"):
		case strings.HasPrefix(line, "["):
			extra, marker, _ = strings.Cut(strings.Trim(line, "[]"), ":")
			if extra != "" {
				extras = append(extras, extra)
			}
		default:
			requires = append(requires, withMarker(withMarker(line, marker), extraMarker(extra)))
		}
	}
	return requires, extras
}

func containsAny(list []string, wanted ...string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return slices.Contains(wanted, item) })
}
