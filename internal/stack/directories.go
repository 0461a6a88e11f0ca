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

// A fileSelection holds the patterns that a project block or a directory block gives for the files of the local
// packages in its directory.
type fileSelection struct {
	block *hcl.Block
	// source is the path from the stack file. Flattening sets it.
	source           string
	exclude, include []string
}

func (d *decoder) decodeFileSelection(block *hcl.Block, attributes hcl.Attributes) fileSelection {
	return fileSelection{
		block:   block,
		exclude: decodeList(d, attributes["exclude"], parseFilePattern),
		include: decodeList(d, attributes["include"], parseFilePattern),
	}
}

// selectFiles gives the local packages their patterns, and keeps the selections that have any effect.
func (f *flattener) selectFiles() {
	for _, selection := range f.selections {
		at := placeOf(selection.block.DefRange)
		path := strings.ReplaceAll(selection.block.Labels[0], `\`, "/")
		selection.source = f.sourceOf(depfile.Requirement{Path: path, At: at})

		hasPackages := selection.applyTo(f.settings.LocalPackages)
		if !hasPackages && selection.block.Type == "directory" {
			f.found.Fail(at, "directory", fmt.Errorf(
				"no package is installed from %s; correct the path, or remove this block", selection.source))
		}
		if hasPackages && len(selection.exclude)+len(selection.include) > 0 {
			f.settings.selections = append(f.settings.selections, selection)
		}
	}
}

// applyTo adds the patterns to the packages in and under the selection's directory, and reports whether there are any.
func (s fileSelection) applyTo(packages []LocalPackage) bool {
	found := false
	for i := range packages {
		dir := &packages[i].Dir
		relative, err := filepath.Rel(s.source, dir.Source)
		if err != nil || !filepath.IsLocal(relative) {
			continue
		}
		found = true
		dir.Exclude = append(dir.Exclude, patternsUnder(s.exclude, relative)...)
		dir.Include = append(dir.Include, patternsUnder(s.include, relative)...)
	}
	return found
}

// patternsUnder rewrites the patterns of a directory for one at a relative path under it.
func patternsUnder(patterns []string, relative string) []string {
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

// writeDirectories writes a directory block for each selection. The patterns stay as the user gave them,
// so that a reference can stand for one that came from --var.
func (c Cell) writeDirectories(stack *hclwrite.Body) {
	for _, selection := range c.selections {
		block := appendBlock(stack, "directory", selection.source)
		setList(block, "exclude", selection.exclude, cty.StringVal)
		setList(block, "include", selection.include, cty.StringVal)
	}
}

// withWrittenDirectories replaces the project and directory blocks of a stack with those that a written stack has.
func withWrittenDirectories(blocks hcl.Blocks, selections []fileSelection) hcl.Blocks {
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(block *hcl.Block) bool {
		return block.Type == "project" || block.Type == "directory"
	})
	for _, s := range selections {
		blocks = append(blocks, &hcl.Block{Type: "directory", Labels: []string{s.source}, Body: s.block.Body})
	}
	return blocks
}
