package depfile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// addIndex adds an index whose URL may be a path from dir. A default index replaces the previous one, as in pip.
func (f *Found) addIndex(index Index, dir string) error {
	address, err := indexURL(index.URL, dir)
	if err != nil {
		return err
	}
	index.URL = address

	if i := f.findIndex(address); i >= 0 {
		known := &f.Indexes[i]
		known.Packages = set.Sorted(known.Packages, index.Packages)
		if known.Role == abi.ExplicitIndex {
			known.Role = index.Role
		}
		if index.Role != abi.DefaultIndex || known.Role == abi.DefaultIndex {
			return nil
		}
	}
	if index.Role == abi.DefaultIndex {
		for i := range f.Indexes {
			if f.Indexes[i].Role == abi.DefaultIndex {
				f.Indexes[i].Role = abi.ExplicitIndex
			}
		}
	}
	f.Indexes = append(f.Indexes, index)
	return nil
}

// findIndex returns the position of the index at a URL, whatever its credentials, or -1.
func (f *Found) findIndex(address string) int {
	plain := func(text string) string { return strings.TrimRight(redact.StoredURL(text), "/") }
	return slices.IndexFunc(f.Indexes, func(index Index) bool { return plain(index.URL) == plain(address) })
}

// indexURL validates a URL, or turns a path from dir into one.
func indexURL(text, dir string) (string, error) {
	if !strings.Contains(text, "://") {
		path := ResolvePath(dir, strings.TrimPrefix(text, "file:"))
		if text == "" || !exists(path) {
			return "", errors.New("the index is neither a URL nor a directory that exists; " +
				"start it with https://, or correct the path")
		}
		return FileURL(path), nil
	}

	if strings.ContainsAny(text, " \t") {
		return "", errors.New("the URL has a space; move what follows it to a line of its own, or write it as %20")
	}
	address, err := url.Parse(text)
	hasKnownScheme := err == nil && slices.Contains([]string{"https", "http", "file"}, address.Scheme)
	if !hasKnownScheme {
		return "", errors.New(
			"write a URL that starts with https://, http:// or file://, with special characters percent-encoded")
	}
	return text, nil
}

// keepOnlyLinks applies --no-index to the indexes from a position on. Every image needs a few wheels that the user's
// links will lack, so the machine's indexes stay, and what the links have is assigned to them instead.
func (f *Found) keepOnlyLinks(first int, at Place) {
	links := slices.DeleteFunc(slices.Clone(f.Indexes[first:]), func(index Index) bool {
		return index.Role != abi.FindLinks
	})
	f.Indexes = append(f.Indexes[:first], links...)

	var assigned []string
	severity := abi.Note
	exception := "the packages that its directories of links have"
	for i := first; i < len(f.Indexes); i++ {
		names, isListed := packagesInDirectory(f.Indexes[i].URL)
		if !isListed {
			severity = abi.Warning
		}
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(assigned, name) })
		f.Indexes[i].Packages = set.Sorted(f.Indexes[i].Packages, names)
		assigned = append(assigned, names...)
	}
	f.Remark(severity, at,
		fmt.Sprintf("--no-index holds only for %s, as every image needs pip, numpy and a few others", exception),
		`to keep a package off the indexes, list it in the packages of an index block with role = "find-links"`)
}

var sdistName = regexp.MustCompile(`^(.+?)-\d`)

// packagesInDirectory names the packages that have a file in a directory. It returns false for any other URL.
func packagesInDirectory(text string) ([]string, bool) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "file" {
		return nil, false
	}
	entries, err := os.ReadDir(address.Path)
	var names []string
	for _, entry := range entries {
		match := sdistName.FindStringSubmatch(entry.Name())
		if match != nil && archiveSuffix.MatchString(entry.Name()) {
			names = append(names, version.PackageName(match[1]))
		}
	}
	return names, err == nil
}
