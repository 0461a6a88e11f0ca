package resolve

import (
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// An origin is the URL of a requirement, taken apart.
type origin struct {
	// place is the file, or git+REPOSITORY.
	place string
	// revision is the branch, tag or commit, if one is given.
	revision string
	// These come from the fragment. egg is the package's name.
	sha256, subdirectory, egg string
}

// revisionPattern splits a git URL at an @ in its path. One before the path belongs to the credentials.
var revisionPattern = regexp.MustCompile(`^(git\+[^/]*//[^/]*/[^@]*)@(.*)$`)

func parseOrigin(text string) origin {
	place, fragment, _ := strings.Cut(text, "#")
	// What cannot be parsed is not one of the options, and is left out.
	options, _ := url.ParseQuery(fragment)
	parsed := origin{
		place:  place,
		sha256: strings.ToLower(options.Get("sha256")),
		egg:    version.PackageName(lock.PackageOf(options.Get("egg"))),
	}
	if subdirectory := path.Clean(options.Get("subdirectory")); subdirectory != "." {
		parsed.subdirectory = subdirectory
	}
	if match := revisionPattern.FindStringSubmatch(place); match != nil {
		parsed.place = match[1]
		parsed.revision = unescape(match[2])
	}
	return parsed
}

func (o origin) isGit() bool {
	return strings.HasPrefix(o.place, index.GitPrefix)
}

// isLocal reports whether the origin is on this machine.
func (o origin) isLocal() bool {
	address := strings.TrimPrefix(strings.ToLower(o.place), index.GitPrefix)
	return !strings.Contains(address, "://") || strings.HasPrefix(address, "file:")
}

// isSamePlace ignores credentials, and the endings that a repository's address may or may not have.
func (o origin) isSamePlace(other origin) bool {
	canonical := func(place string) string {
		return strings.TrimSuffix(strings.TrimSuffix(redact.StoredURL(place), "/"), ".git")
	}
	return canonical(o.place) == canonical(other.place)
}

var unsafeInFileName = regexp.MustCompile(`^[^A-Za-z0-9_]|[^A-Za-z0-9._+!-]`)

// fileName returns the name of the file or the repository, as far as a lock allows its characters.
func (o origin) fileName() string {
	name, _, _ := strings.Cut(o.place, "?")
	return unsafeInFileName.ReplaceAllString(unescape(path.Base(name)), "_")
}

func unescape(text string) string {
	if unescaped, err := url.PathUnescape(text); err == nil {
		return unescaped
	}
	return text
}

// AddressOf returns the Address of a stored file that comes from an index block or from a requirement's URL.
// It returns "" for any other file, and for one whose block or path the stack no longer has.
func AddressOf(file lock.File, options Options) string {
	if block, isFromIndex := strings.CutPrefix(file.From, lock.FromIndex); isFromIndex {
		return options.IndexURLs[block]
	}
	if file.URL == "" {
		return ""
	}

	stored := parseOrigin(file.URL)
	place := stored.place
	for _, written := range slices.Sorted(maps.Keys(options.Addresses)) {
		if parseOrigin(written).isSamePlace(stored) {
			place = parseOrigin(options.Addresses[written]).place
			break
		}
	}
	switch {
	case !strings.Contains(place, "://"):
		return ""
	case stored.isGit():
		return place + "@" + stored.revision
	}
	return place
}
