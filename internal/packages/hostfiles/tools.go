package hostfiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// cacheNames are the directories of tools that do not, or did not always, mark them with cacheTag.
var cacheNames = []string{".hypothesis", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi", ".pytest_cache", ".tox"}

// cacheTag marks a cache, by the Cache Directory Tagging Specification.
const cacheTag = "CACHEDIR.TAG"

// IsEnvironment reports whether a directory is a virtualenv or a conda environment, whatever its name.
func IsEnvironment(dir string) bool {
	return holds(dir, "pyvenv.cfg") || holds(dir, "conda-meta")
}

// isToolCache reports whether a directory holds what a developer's tool rewrites each time that it runs.
// A tag counts only in a hidden directory, as the caches of models and Cargo's output have one too, and may be wanted.
func isToolCache(dir string) bool {
	name := filepath.Base(dir)
	return slices.Contains(cacheNames, name) || strings.HasPrefix(name, ".") && holds(dir, cacheTag)
}

func holds(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}
