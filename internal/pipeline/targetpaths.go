package pipeline

import (
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/image"
)

// LocalPaths lists the files and directories that the targets are written to, as the command line names them.
// A name with fields in it becomes a filepath.Match pattern.
func (p Publishing) LocalPaths() []string {
	var paths []string
	for _, target := range p.Targets {
		if target.IsFlat() {
			paths = append(paths, flatPaths(target)...)
		} else if target.IsLocal() {
			paths = append(paths, target.Location)
		}
	}
	return paths
}

// flatPaths keeps its patterns narrow, so that they do not match the user's own files.
func flatPaths(target image.Reference) []string {
	template, err := flatTemplate(target)
	if err != nil {
		// NewPublisher reports it.
		return nil
	}
	pattern, hasFields := template.Pattern()
	switch {
	case !hasFields:
		return []string{string(template)}
	case target.Form == image.Wheels:
		return []string{filepath.Join(pattern, "*.whl"), filepath.Join(pattern, "*"+wheelManifestSuffix)}
	case strings.Trim(filepath.Base(pattern), "*-_.") != "":
		return []string{pattern}
	}
	// A name such as {cell} matches anything, so only the content tells an image from the files beside it.
	matches, _ := filepath.Glob(pattern)
	return slices.DeleteFunc(matches, func(path string) bool {
		found, err := image.ParseReference(path)
		return err != nil || found.Form != target.Form
	})
}
