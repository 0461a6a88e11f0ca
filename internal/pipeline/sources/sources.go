// Package sources finds out what a Python package's source requires.
//
// It first reads what the source's files declare (inspect.go), and infers from its build scripts whether it compiles
// anything (buildscripts.go, backends.go). If that is not enough, it asks the source's build backend, in a step with
// no network (step.go), and adds the build requirements that old sources commonly fail to declare (failures.go).
package sources

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/moby/locker"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// A Request names one source, and says what it is to be built with.
type Request struct {
	// Cell names the cell in progress reports.
	Cell string
	// Archive is a source archive or a git commit, unless Dir is set.
	Archive  lock.File
	Dir      *stack.Copy
	Platform platform.Name
	// Python is a minor version.
	Python string
	// ExtraBuildRequires adds to the build requirements of packages, by their names.
	ExtraBuildRequires map[string][]string
	// Limits lists whatever Resolve limits the versions of wheels by, such as constraints or a date.
	// An old source needs other build requirements named if it gets newer tools.
	Limits []string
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

// newBuildError returns the error for a source that cannot be built, for a reason that reads as "it ..." or "its ...".
func newBuildError(title, reason string) *BuildError {
	return &BuildError{Reason: title + " cannot be built from source: " + reason}
}

// ErrNotStatic says that only running a source's build system would tell its metadata.
var ErrNotStatic = errors.New("the metadata is not static")

// A RunFunc makes a recipe's layers, runs its steps on a builder, and adds what they wrote to outputs.
type RunFunc func(ctx context.Context, cell string, r recipe.Recipe, outputs *layer.Tree) error

// A Reader reads sources. It is safe for concurrent use, and reads each source only once.
type Reader struct {
	workspace *workspace.Workspace
	progress  workspace.Progress
	run       RunFunc

	// locks let one caller read a source while the others wait. Their names are cache keys.
	locks locker.Locker
	// condaInputs holds the system and each Python, by the key of the request, because every step needs the same.
	condaInputs map[string]lock.Input
	condaMutex  sync.Mutex
}

// NewReader returns a reader that calls run for each source whose metadata is not static.
func NewReader(ws *workspace.Workspace, progress workspace.Progress, run RunFunc) *Reader {
	return &Reader{workspace: ws, progress: progress, run: run, condaInputs: map[string]lock.Input{}}
}

// Read returns a source's metadata. If the source itself is the cause, the error is a *BuildError.
func (r *Reader) Read(ctx context.Context, request Request) (sdist.Metadata, error) {
	query := recipe.MetadataQuery{Archive: request.Archive, Platform: request.Platform, Python: request.Python}
	hash := request.Archive.SHA256
	if request.Dir != nil {
		metadata, err := ReadStatic(*request.Dir, request.ExtraBuildRequires)
		if !errors.Is(err, ErrNotStatic) {
			return metadata, err
		}
		query.Dir, err = r.hashDirectory(ctx, *request.Dir)
		if err != nil {
			return sdist.Metadata{}, err
		}
		hash = query.Dir.Hash
	}

	key := cacheKey(hash, request)
	r.locks.Lock(key)
	defer r.locks.Unlock(key) //nolint:errcheck // It fails only for a name that is not locked.

	var metadata sdist.Metadata
	home := r.workspace.Home
	if home.CacheGet(key, &metadata) {
		return metadata, nil
	}

	declared, err := r.inspectRequest(ctx, request)
	if err != nil {
		return sdist.Metadata{}, err
	}
	query.Title, query.Known = declared.title, declared.metadata
	backend := &backendRun{reader: r, request: request, query: query}
	metadata, err = backend.complete(ctx, declared)
	if err != nil {
		return sdist.Metadata{}, err
	}
	return metadata, home.CachePut(key, metadata)
}

// cacheKey covers the program too, because another build of stackbuild may read the same source differently.
func cacheKey(hash string, request Request) string {
	archive := request.Archive
	inputs := fmt.Sprintf("%#v", []any{
		hash, archive.Subdirectory, archive.Version, isGit(archive),
		request.Platform, request.Python, fmt.Sprintf("%q", request.ExtraBuildRequires), request.Limits,
	})
	return statedir.ResultKey("source-metadata", inputs)
}

func (r *Reader) hashDirectory(ctx context.Context, dir stack.Copy) (*recipe.CopiedFiles, error) {
	dir.To = stack.ExtensionSource
	summary, err := r.workspace.HashCopy(ctx, dir)
	return &recipe.CopiedFiles{Copy: dir, Hash: summary.Digest}, err
}

// inspectRequest returns what a request's source declares.
func (r *Reader) inspectRequest(ctx context.Context, request Request) (declaration, error) {
	if request.Dir != nil {
		return inspect(directorySource(*request.Dir), request.ExtraBuildRequires)
	}

	download, err := r.workspace.Downloads.Get(ctx, request.Archive)
	if err != nil {
		return declaration{}, err
	}
	tree := layer.NewTree(r.workspace.Home.Scratch())
	defer tree.Close()
	if err := install.Package(ctx, tree, request.Archive, download, install.Target{Prefix: "/"}); err != nil {
		return declaration{}, err
	}
	return inspect(archiveSource(request.Archive, tree), request.ExtraBuildRequires)
}

// ReadStatic returns the metadata of a directory without running anything, or else ErrNotStatic.
// If the directory holds no package that can be built, the error is a *BuildError.
func ReadStatic(dir stack.Copy, extraBuildRequires map[string][]string) (sdist.Metadata, error) {
	declared, err := inspect(directorySource(dir), extraBuildRequires)
	if err != nil {
		return sdist.Metadata{}, err
	}
	if !declared.isComplete {
		return sdist.Metadata{}, ErrNotStatic
	}
	return declared.metadata, nil
}
