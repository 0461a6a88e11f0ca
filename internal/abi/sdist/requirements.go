package sdist

import (
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/version"
)

// urlRequirement matches "name[extras] @ URL ; marker". A URL may hold a semicolon, so a space must go with that one.
var urlRequirement = regexp.MustCompile(`^([\w.-]+)\s*(\[[^\]]*\])?\s*@\s*(\S+?)(?:(?:\s+;|;\s)\s*(.*))?$`)

var parenthesesRemover = strings.NewReplacer("(", "", ")", "")

// ParseRequirement reads a requirement that has no URL. Old metadata puts the range in parentheses,
// as in "numpy (>=1.20)".
func ParseRequirement(text string) (version.Requirement, error) {
	spec, marker, hasMarker := strings.Cut(text, ";")
	text = parenthesesRemover.Replace(spec)
	if hasMarker {
		text += ";" + marker
	}
	return version.ParseRequirement(text)
}

// Canonical returns requirements as a lock stores them: in one spelling, once each, and without credentials.
// It keeps their order, which decides ties in a resolver. One that it cannot parse is left for the resolver to report.
func Canonical(texts []string) []string {
	var requirements []string
	for _, text := range texts {
		requirement := canonical(strings.TrimSpace(text))
		if !slices.Contains(requirements, requirement) {
			requirements = append(requirements, requirement)
		}
	}
	return requirements
}

func canonical(text string) string {
	if match := urlRequirement.FindStringSubmatch(text); match != nil {
		return withMarker(version.PackageName(match[1])+match[2]+" @ "+redact.StoredURL(match[3]), match[4])
	}
	requirement, err := ParseRequirement(text)
	if err != nil {
		return redact.URLs(text)
	}
	return requirement.String()
}

// withMarker adds a condition to a requirement, on top of any that it has.
func withMarker(requirement, marker string) string {
	if marker == "" {
		return requirement
	}
	spec, existing, _ := strings.Cut(requirement, ";")
	if match := urlRequirement.FindStringSubmatch(strings.TrimSpace(requirement)); match != nil {
		spec, existing = match[1]+match[2]+" @ "+match[3], match[4]
	}
	if existing != "" {
		marker = "(" + strings.TrimSpace(existing) + ") and " + marker
	}
	return strings.TrimSpace(spec) + " ; " + marker
}

// extraMarker returns the condition that an extra was asked for, or "" for no extra.
func extraMarker(extra string) string {
	if extra == "" {
		return ""
	}
	return `extra == "` + version.PackageName(extra) + `"`
}
