// Package sources finds out what a Python package's source requires.
package sources

import (
	"context"
	"errors"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// A Request names one source, and says what it is to be built with.
type Request struct {
	// Cell names the cell in progress reports.
	Cell string
	// Archive is a source archive or a git commit, unless Dir is set.
	Archive lock.File
	Dir     *stack.Copy
	// Python is a minor version.
	Python string
	// Framework is the cell's requirement on its framework, or "" if that is not known yet.
	Framework string
	// ExtraBuildRequires adds to the build requirements of packages, by their names.
	ExtraBuildRequires map[string][]string
	// Resolve pins the conda packages and wheels that reading the source needs.
	Resolve func(context.Context, lock.Request) (lock.Input, error)
}

// A BuildError says that a source's build system failed. With another Python it may not.
type BuildError struct {
	// Reason is one line that names the package, and no host or path.
	Reason string
}

func (e *BuildError) Error() string {
	return e.Reason
}

// ErrNotStatic says that only running a source's build system would tell its metadata.
var ErrNotStatic = errors.New("the metadata is not static")

// A RunFunc makes a recipe's layers, runs its steps on a builder, and adds what they wrote to outputs.
type RunFunc func(ctx context.Context, cell string, r recipe.Recipe, outputs *layer.Tree) error

// A Reader reads sources.
type Reader struct{}

// NewReader returns a reader that calls run for each source whose metadata is not static.
func NewReader(ws *workspace.Workspace, progress workspace.Progress, run RunFunc) *Reader {
	return &Reader{}
}

// Read returns a source's metadata.
func (r *Reader) Read(ctx context.Context, request Request) (sdist.Metadata, error) {
	return sdist.Metadata{}, errors.ErrUnsupported
}

// ReadStatic returns the metadata of a directory without running anything, or else ErrNotStatic.
func ReadStatic(dir stack.Copy, extraBuildRequires map[string][]string) (sdist.Metadata, error) {
	return sdist.Metadata{}, errors.ErrUnsupported
}

// Fingerprint returns a hash of the files that decide a directory's metadata.
func Fingerprint(dir stack.Copy) (string, error) {
	return "", errors.ErrUnsupported
}
