// Package stacks holds the shipped stacks and example sites, so that an installed stackbuild can write them out.
package stacks

import (
	"embed"
	"io/fs"
	"path"
	"strings"
)

// Files are the stack files, their locks and their tests' scripts, and the site files in [SiteDir].
//
//go:embed *.hcl *.lock.json tests/*.py sites/*.hcl
var Files embed.FS

// SiteDir is the directory of Files that holds the site files.
const SiteDir = "sites"

// Names lists the stack files, without .hcl.
func Names() []string {
	return namesIn(".")
}

// SiteNames lists the site files, without their directory and .hcl.
func SiteNames() []string {
	return namesIn(SiteDir)
}

func namesIn(dir string) []string {
	names, _ := fs.Glob(Files, path.Join(dir, "*.hcl"))
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".hcl")
	}
	return names
}
