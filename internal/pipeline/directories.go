package pipeline

import (
	"archive/tar"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/layer"
	"stackbuild/internal/rules"
)

// specialDirectories holds the directories of an image that have another mode or owner than the usual.
// A layer lists every directory above its files, so one that did not know them would reset them.
type specialDirectories map[string]layer.Attributes

// apply takes note of the next layer up.
func (s specialDirectories) apply(finished finishedLayer) {
	for _, files := range finished.Files {
		for _, entry := range files {
			if entry.Attributes != nil {
				s[entry.Path] = *entry.Attributes
			} else {
				delete(s, entry.Path)
			}
		}
	}
}

// keepInOutput gives the directories above a step's files the modes and owners that they have below its layer.
// Those that the step itself changed are listed in the tree, and stay as they are.
func (s specialDirectories) keepInOutput(tree *layer.Tree) {
	for name, attributes := range s {
		if _, listed := tree.Get(name); !listed && tree.Holds(name) {
			tree.SetAttributes(name, attributes)
		}
	}
}

// keepInCopy does the same for copied files, except that every user may pass through a directory to reach them.
func (s specialDirectories) keepInCopy(tree *layer.Tree) {
	for name, attributes := range s {
		if entry, listed := tree.Get(name); entry.Type == tar.TypeDir || !listed && tree.Holds(name) {
			attributes.Mode |= 0o111
			tree.SetAttributes(name, attributes)
		}
	}
}

// privateFiles holds the files that commands made and that only their owner can read.
// Tests run as root and can read them, but a cluster runs the image as its user.
type privateFiles map[string]bool

// apply takes note of the output of the next step.
func (p privateFiles) apply(tree *layer.Tree) {
	for _, name := range tree.Paths() {
		if whiteout, found := layer.ParseWhiteout(name); found {
			maps.DeleteFunc(p, func(private string, _ bool) bool { return strings.HasPrefix(private+"/", whiteout.Target+"/") })
			continue
		}
		entry, _ := tree.Get(name)
		needed := int64(0o004)
		if entry.Type == tar.TypeDir {
			needed = 0o001
		}
		if entry.Mode&needed == 0 {
			p[name] = true
		} else {
			delete(p, name)
		}
	}
}

func (p privateFiles) findings() []abi.Finding {
	if len(p) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(p))
	subject := names[0]
	if len(names) > 1 {
		subject += fmt.Sprintf(" and %d more", len(names)-1)
	}
	return []abi.Finding{rules.PrivateFiles.Finding(abi.Warning,
		"only the owner can read "+subject+"; the tests ran as root, but a cluster runs the image as its user",
		"end the run block with `chmod -R a+rX` on them, or waive this if they are meant to be private")}
}
