// Package resolve turns a lock's requests into pinned files. micromamba solves for conda packages (conda.go) and uv
// for wheels (wheels.go, uv.go); source archives need no solver (sdist.go).
//
// This is the only package that reads the solvers' messages. It reports a request that cannot be satisfied as an
// [UnavailableError]. Everything that needs the network or another program is behind one interface (backend.go).
package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
	"stackbuild/internal/packages/store"
)

// Options hold what a cell's requests refer to but do not contain, because it must not be stored in a lock.
type Options struct {
	// IndexURLs holds the URL of each index block, by the block's name.
	IndexURLs map[string]string
	// FrameworkWheel is the file of a wheel block. It is used only for a request that names it.
	FrameworkWheel lock.File
	// Extras holds, for each of a request's installed packages, the requirements of its extras.
	Extras map[string][]string
	// Pythons narrows a request's Python to the patch releases that the image may have.
	Pythons version.Constraint
	// Addresses maps the URLs in a request's specifications to the URLs to fetch.
	Addresses map[string]string
	// Hashes holds, for some packages, the SHA-256 hashes that the user allows their files to have.
	Hashes map[string][]string
	// AsOf, unless it is zero, hides the files that were published after it.
	AsOf time.Time
	// ReadSource returns the metadata of a source archive or a git commit, whose hash is known.
	// If it is nil, only wheels are considered.
	ReadSource func(ctx context.Context, source lock.File, python string) (sdist.Metadata, error)
	// Compiling says what to do about a release that has Linux wheels, of which none fits the request.
	Compiling CompilePolicy
}

// A CompilePolicy says what to do about a release that has Linux wheels, of which none fits the request.
// A release that has none at all is always built from source.
type CompilePolicy int

const (
	// CompileIfNeeded takes an older release that has a wheel, and compiles the source if there is none.
	CompileIfNeeded CompilePolicy = iota
	// OlderWheelOnly takes an older release that has a wheel, and otherwise fails with NeedsCompiling set.
	OlderWheelOnly
	// NewestWheelOnly fails with NeedsCompiling set.
	NewestWheelOnly
)

// ExportUVLock has uv convert the part of a project's uv.lock that some extras and groups need to a pylock.toml.
// It changes no file, and runs none of the project's code.
func ExportUVLock(ctx context.Context, downloads *store.Store, dir string, extras, groups []string) ([]byte, error) {
	return nil, errors.ErrUnsupported
}

// A Resolver resolves the requests of one cell against the machine's indexes.
type Resolver struct {
	backend backend
	options Options
}

// New returns a resolver that fetches its solvers and any files that it needs through downloads.
func New(downloads *store.Store, options Options) *Resolver {
	return &Resolver{backend: newHostBackend(downloads), options: options}
}

// Resolve pins the files of a request. If there are none that satisfy it, the error is an *UnavailableError.
//
// previous holds the files that were pinned before. Those for which update returns true move to their newest
// release, and the rest move only if they must.
func (r *Resolver) Resolve(
	ctx context.Context, request lock.Request, previous []lock.File, update func(lock.File) bool,
) (lock.Input, error) {
	kept := slices.DeleteFunc(slices.Clone(previous), update)
	var updated []lock.File
	if len(kept) > 0 && len(kept) < len(previous) {
		// If it were merely unpinned, a package would be held back by the pins of its dependencies.
		// So its newest release is found with no pins at all, and is then required.
		unpinned, err := r.resolveWithPins(ctx, request, nil, nil)
		if err != nil {
			return lock.Input{}, err
		}
		updated = slices.DeleteFunc(unpinned.All(), func(file lock.File) bool { return !update(file) })
	}
	return r.resolveWithPins(ctx, request, updated, kept)
}

// resolveWithPins keeps all the required pins, and gives up preferred ones until the request can be satisfied.
func (r *Resolver) resolveWithPins(
	ctx context.Context, request lock.Request, required, preferred []lock.File,
) (lock.Input, error) {
	for {
		groups, err := r.solve(ctx, request, slices.Concat(required, preferred))
		if err == nil {
			return lock.Input{Request: request, Files: groups}, r.completeFiles(ctx, groups)
		}

		conflict, isConflict := errors.AsType[conflictError](err)
		if !isConflict {
			return lock.Input{}, err
		}
		if len(preferred) == 0 {
			return lock.Input{}, r.diagnose(ctx, request, conflict)
		}
		preferred = dropConflictingPins(preferred, conflict)
	}
}

// solve returns the files of each of a request's groups, or a conflictError.
func (r *Resolver) solve(ctx context.Context, request lock.Request, pins []lock.File) (map[string][]lock.File, error) {
	switch request.Kind {
	case lock.Conda:
		return r.solveConda(ctx, request, pins)
	case lock.Wheel:
		return r.solveWheels(ctx, request, pins)
	case lock.Sdist:
		return r.findSdists(ctx, request, pins)
	}
	return nil, fmt.Errorf("a request of the kind %q is not for packages", request.Kind)
}

// dropConflictingPins removes the pins that a conflict names, or all of them if it names none.
func dropConflictingPins(pins []lock.File, conflict conflictError) []lock.File {
	kept := slices.DeleteFunc(slices.Clone(pins), func(file lock.File) bool { return conflict.names(file.Name) })
	if len(kept) == len(pins) {
		return nil
	}
	return kept
}

// completeFiles sorts each group, adds any hash or size that the index did not give, and validates the files.
func (r *Resolver) completeFiles(ctx context.Context, groups map[string][]lock.File) error {
	for _, files := range groups {
		slices.SortFunc(files, func(a, b lock.File) int { return strings.Compare(a.FileName, b.FileName) })
		for i, file := range files {
			completed, err := r.backend.complete(ctx, file)
			if err != nil {
				return err
			}
			if err := completed.Validate(); err != nil {
				return err
			}
			files[i] = completed
		}
	}
	return nil
}

// Links lists a package's files, from the index block that the request names for it or else from pip's indexes.
// If one of pip's indexes fails, it returns the links of the others together with the error.
func (r *Resolver) Links(ctx context.Context, request lock.Request, pkg string) ([]index.Link, error) {
	return r.backend.links(ctx, r.options.IndexURLs[request.Indexes[pkg]], pkg)
}

// withIndexBlock records in a file which index block it comes from, if the request names one for its package.
func (r *Resolver) withIndexBlock(file lock.File, request lock.Request) lock.File {
	if block := request.Indexes[file.Name]; block != "" {
		file.From = lock.FromIndex + block
		file.Address = r.options.IndexURLs[block]
	}
	return file
}
