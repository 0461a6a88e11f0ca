// Package environ handles lists of environment variables, and the search paths that some of them hold.
package environ

import (
	"slices"
	"strings"
)

// Parse turns a list of NAME=VALUE into a map. The last entry for a name wins, and one with no value is skipped.
func Parse(list []string) map[string]string {
	variables := map[string]string{}
	for _, variable := range list {
		if name, value, found := strings.Cut(variable, "="); found {
			variables[name] = value
		}
	}
	return variables
}

// JoinPath joins directories or search paths into one search path that has each directory once.
// It drops empty entries, which would mean the working directory.
func JoinPath(parts ...string) string {
	var dirs []string
	for dir := range strings.SplitSeq(strings.Join(parts, ":"), ":") {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
