package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/packages/hostfiles"
	"stackbuild/internal/stack/depfile"
)

// DefaultStackFile is the stack file that a directory on the command line stands for.
const DefaultStackFile = "stackbuild.hcl"

// usualDependencyFiles are where a directory's dependencies are looked for, in order of preference.
var usualDependencyFiles = []string{
	"pylock.toml", "requirements.txt", "requirements/requirements.txt", "requirements/base.txt",
	"requirements/main.txt", "requirements/common.txt", "environment.yml", "environment.yaml", "conda.yml",
	"conda.yaml", "requirements.in",
}

// otherDependencyFiles match the files whose names do not say whether they are the main one.
var otherDependencyFiles = []string{
	"*requirements*.txt", "requirements/*.txt", "env*.yml", "env*.yaml", "conda*.yml", "conda*.yaml", "pylock.*.toml",
}

// StackFileOf returns the stack file that a path on the command line stands for, which may not exist yet.
func StackFileOf(path string) string {
	if isDirectory(path) {
		return filepath.Join(path, DefaultStackFile)
	}
	return path
}

// IsProject reports whether a path is a directory that has a stack file, or something to draft one from.
// An environment, a root filesystem and an image directory are not projects merely for having a requirements file.
func IsProject(path string) bool {
	hasAny := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return localfile.Exists(filepath.Join(path, name)) })
	}
	switch {
	case !isDirectory(path):
		return false
	case hasAny(DefaultStackFile, pyprojectFile, setupFile):
		return true
	case hostfiles.IsEnvironment(path) || hasAny("oci-layout") || hasAny("etc") && hasAny("usr"):
		return false
	}
	return len(dependencyFilesIn(path)) > 0 || depfile.IsProject(path)
}

// IsDependencyFile reports whether a path is a file that lists dependencies, to go by its name.
func IsDependencyFile(path string) bool {
	return depfile.IsDependencyFile(path) && isFile(path)
}

// WriteMissing writes a directory's stack file as `stackbuild init` would. The result has no Path if there is one.
func WriteMissing(dir string) (Result, error) {
	path := filepath.Join(dir, DefaultStackFile)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return Result{}, nil
	}
	if !IsProject(dir) {
		return Result{}, noProjectError(dir)
	}

	result, err := writeFromProject(Request{Target: dir})
	if errors.Is(err, fs.ErrExist) {
		// Another command on the same directory came first.
		return Result{}, nil
	}
	return result, err
}

func noProjectError(dir string) error {
	if hostfiles.IsEnvironment(dir) {
		return errkind.Usage("%s is a Python environment, and not a project; write a stack for it, or for a file of "+
			"dependencies in it, with `stackbuild init`", dir)
	}
	if _, err := depfile.Describe(dir); errors.Is(err, depfile.ErrPoetryApplication) {
		return errkind.Usage("%w", err)
	}
	if stacks := filesMatching(dir, "*.hcl"); len(stacks) > 0 {
		return errkind.Usage("%s has no %s; name a stack file, such as %s",
			dir, DefaultStackFile, filepath.Join(dir, stacks[0]))
	}
	return errkind.Usage("%s has no %s, and nothing that lists a project's dependencies: no pyproject.toml with a "+
		"[project] table, setup.py, requirements.txt, pylock.toml or environment.yml; "+
		"add one, or name another directory", dir, DefaultStackFile)
}

// dependencyFilesIn returns the files that may list a directory's dependencies, with the usual ones first.
func dependencyFilesIn(dir string) []string {
	return filesMatching(dir, slices.Concat(usualDependencyFiles, otherDependencyFiles)...)
}

// filesMatching returns the distinct files that match some patterns, as paths from dir.
func filesMatching(dir string, patterns ...string) []string {
	var names []string
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only for a malformed pattern.
		for _, name := range matches {
			if isFile(filepath.Join(dir, name)) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
