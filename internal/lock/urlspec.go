package lock

import (
	"regexp"
	"strings"

	"stackbuild/internal/base/version"
)

// A URLSpec is a specification of a wheel, a source archive or a git repository that is on no index.
type URLSpec struct {
	// Name is normalized. It is "" for a bare URL.
	Name string
	// Extras has its brackets.
	Extras string
	// URL has its fragment. For a local file it is a path.
	URL    string
	Marker string
}

var (
	namedURLPattern = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)\s*(\[[^\]]*\])?\s*@\s*(.*[/#:].*)$`)
	trailingExtras  = regexp.MustCompile(`\[[\w., -]*\]$`)
	// A URL may hold a semicolon, so only one beside a space starts a marker.
	urlMarkerSeparator = regexp.MustCompile(`\s+;|;\s`)
)

// ParseURLSpec reads "name[extras] @ URL ; marker" or "URL[extras] ; marker", and returns false for anything else.
func ParseURLSpec(spec string) (URLSpec, bool) {
	var parsed URLSpec
	parts := urlMarkerSeparator.Split(spec, 2)
	if len(parts) == 2 {
		parsed.Marker = strings.TrimSpace(parts[1])
	}

	text := strings.TrimSpace(parts[0])
	if match := namedURLPattern.FindStringSubmatch(text); match != nil {
		parsed.Name = version.PackageName(match[1])
		parsed.Extras = match[2]
		parsed.URL = match[3]
		return parsed, true
	}
	if !strings.Contains(text, "://") && !strings.Contains(text, "#sha256=") {
		return URLSpec{}, false
	}
	parsed.Extras = trailingExtras.FindString(text)
	parsed.URL = strings.TrimSuffix(text, parsed.Extras)
	return parsed, true
}

// IsURLSpec reports whether a specification gives a URL or a path.
func IsURLSpec(spec string) bool {
	_, isURL := ParseURLSpec(spec)
	return isURL
}
