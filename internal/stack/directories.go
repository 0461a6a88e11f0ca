package stack

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"stackbuild/internal/stack/depfile"
)

// A fileSelection holds the patterns that a project block or a directory block gives for a local package's files.
type fileSelection struct {
	dir              depfile.Requirement
	exclude, include []string
}

func (d *decoder) decodeFileSelection(block *hcl.Block, attributes hcl.Attributes) fileSelection {
	dir := depfile.Requirement{Path: strings.ReplaceAll(block.Labels[0], `\`, "/"), At: placeOf(block.DefRange)}
	return fileSelection{
		dir:     dir,
		exclude: decodeList(d, attributes["exclude"], parseFilePattern),
		include: decodeList(d, attributes["include"], parseFilePattern),
	}
}

// selectFiles gives the local packages their patterns. Those of a project hold for the packages inside it too.
func (f *flattener) selectFiles() {
	for _, selection := range f.projectFiles {
		root := f.sourceOf(selection.dir)
		for i := range f.settings.LocalPackages {
			dir := &f.settings.LocalPackages[i].Dir
			dir.Exclude = append(dir.Exclude, patternsUnder(selection.exclude, root, dir.Source)...)
			dir.Include = append(dir.Include, patternsUnder(selection.include, root, dir.Source)...)
		}
	}

	for _, selection := range f.directoryFiles {
		source := f.sourceOf(selection.dir)
		isSelected := func(local LocalPackage) bool { return local.Dir.Source == source }
		i := slices.IndexFunc(f.settings.LocalPackages, isSelected)
		if i < 0 {
			f.found.Fail(selection.dir.At, "directory", fmt.Errorf(
				"no package is installed from %s; correct the path, or remove this block", source))
			continue
		}
		dir := &f.settings.LocalPackages[i].Dir
		dir.Exclude = append(dir.Exclude, selection.exclude...)
		dir.Include = append(dir.Include, selection.include...)
	}
}

// patternsUnder rewrites the patterns of the directory root for the directory dir. None applies if that is elsewhere.
func patternsUnder(patterns []string, root, dir string) []string {
	relative, err := filepath.Rel(root, dir)
	if err != nil || !filepath.IsLocal(relative) {
		return nil
	}
	if relative == "." {
		return patterns
	}

	var rewritten []string
	for _, pattern := range patterns {
		plain := strings.TrimPrefix(pattern, "!")
		if rest, applies := patternInside(path.Clean(plain), relative); applies {
			rewritten = append(rewritten, strings.TrimSuffix(pattern, plain)+rest)
		}
	}
	return rewritten
}

// patternInside returns what is left of a pattern once it has matched the path of a subdirectory.
func patternInside(pattern, subdirectory string) (string, bool) {
	for name := range strings.SplitSeq(subdirectory, "/") {
		first, rest, hasRest := strings.Cut(pattern, "/")
		if first == "**" {
			break
		}
		if matched, _ := path.Match(first, name); !matched || !hasRest {
			return "", false
		}
		pattern = rest
	}
	return pattern, true
}

// writeDirectories writes a directory block for each local package that has patterns of the user's.
func (c Cell) writeDirectories(stack *hclwrite.Body) {
	for _, local := range c.LocalPackages {
		exclude := local.Dir.Exclude[min(len(buildArtifacts), len(local.Dir.Exclude)):]
		if len(exclude)+len(local.Dir.Include) > 0 {
			block := appendBlock(stack, "directory", local.Dir.Source)
			setList(block, "exclude", exclude, cty.StringVal)
			setList(block, "include", local.Dir.Include, cty.StringVal)
		}
	}
}
