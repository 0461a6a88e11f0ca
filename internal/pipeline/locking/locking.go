// Package locking plans the cells of a stack file and pins their inputs.
//
// The planner in package plan is pure, so this package runs it in a loop (loop.go). After each plan it finds out one
// more thing that could change the plan: about the framework's wheel (framework.go), the user's images (images.go),
// the sources to compile (downloads.go, extensions.go), and last whether all the packages resolve. If they do not,
// it rules out the choice that is to blame (ruleout.go), and the planner tries the next. The loop ends when there is
// nothing more to learn. Each input comes from the lock if possible, and otherwise from the indexes (inputs.go).
//
// The user's packages can change the cell itself. Before the loop, projects.go reads the user's directories, and
// preliminary.go finds the framework of a stack that names none. Whenever the wheels resolve, completion.go adds the
// extensions, libraries and axes that follow from them, and packagenotes.go says so. If they do not, conflicts.go looks
// for an edit with which they do. userlocks.go explains an update that the user's own lock prevents.
//
// Once all else is pinned, prebuilt.go decides for each extension between a prebuilt wheel and the compile.
//
// A cell that builds on a pinned image needs no loop (derived.go). save.go decides what is written to the lock file.
package locking

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/pipeline/sources"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// Options say how much of the existing lock may change, and how much is measured.
type Options struct {
	// Offline forbids asking the indexes.
	Offline bool
	// Locked refuses a lock that would have to change.
	Locked bool
	// UpdateAll moves every pin.
	UpdateAll bool
	// Update moves the pins of the named packages.
	Update []string
	// Versions holds the version to move to for some of those, by the normalized name. The rest go to the newest.
	Versions map[string]string
	// AsOf, unless it is zero, hides the Python packages that were published after it.
	AsOf time.Time
	// Measure fetches each framework wheel, even one that the catalogue knows, and hashes the files that a stack
	// copies. A cell can be built only if it was planned with Measure.
	Measure bool
	// RereadFiles makes Measure hash even the files whose size and times show no change.
	RereadFiles bool
	// FromBundle is set if the inputs come from a bundle, which holds no pins file.
	FromBundle bool
}

// mayAskIndexes reports whether anything may be resolved that the lock does not have.
func (o Options) mayAskIndexes() bool {
	return !o.Locked && !o.Offline
}

// updatesFile reports whether the pin of a file is to move.
func (o Options) updatesFile(file lock.File) bool {
	// A URL or a branch has no history to go back in, and must not move forward for a date in the past.
	isUndatable := file.URL != "" && !o.AsOf.IsZero()
	return o.UpdateAll && !isUndatable || slices.ContainsFunc(o.Update, file.IsPackage)
}

// updatesInput reports whether any pin of an input is to move. An image is updated by the name of its input.
func (o Options) updatesInput(name string, input lock.Input) bool {
	if o.UpdateAll || input.Image != nil && slices.Contains(o.Update, name) {
		return true
	}
	return len(o.Update) > 0 && slices.ContainsFunc(input.All(), o.updatesFile)
}

// A ProbeFunc runs a recipe.Probe in a toolchain image on a builder, and returns the probe's report.
type ProbeFunc func(ctx context.Context, cell string, probe recipe.Recipe, toolchain *oci.Image) ([]byte, error)

// A resolver asks the package indexes. *resolve.Resolver implements it, and documents the methods.
type resolver interface {
	Resolve(ctx context.Context, r lock.Request, previous []lock.File, update func(lock.File) bool) (lock.Input, error)
	NewestThatFits(ctx context.Context, r lock.Request, pkg string) (string, error)
	Links(ctx context.Context, r lock.Request, pkg string) ([]index.Link, error)
}

// A Planner plans and locks stack files.
type Planner struct {
	workspace *workspace.Workspace
	options   Options
	progress  workspace.Progress
	runProbe  ProbeFunc
	unpack    UnpackFunc

	// Tests replace these, which need the network or a real wheel.
	newResolver  func(resolve.Options) resolver
	download     func(context.Context, lock.File) (path string, err error)
	measureWheel measureFunc
	readSource   func(context.Context, sources.Request) (sdist.Metadata, error)
	exportUVLock func(ctx context.Context, dir string, extras, groups []string) ([]byte, error)
}

// A Builder runs the steps that planning needs. It is not used for anything that the lock describes.
type Builder struct {
	Probe ProbeFunc
	// Run runs the build system of a source whose metadata is not static.
	Run sources.RunFunc
	// Unpack makes the layers against which a prebuilt wheel is audited.
	Unpack UnpackFunc
}

// New returns a planner.
func New(ws *workspace.Workspace, options Options, progress workspace.Progress, builder Builder) *Planner {
	return &Planner{
		workspace: ws,
		options:   options,
		progress:  progress,
		runProbe:  builder.Probe,
		unpack:    builder.Unpack,
		newResolver: func(options resolve.Options) resolver {
			return resolve.New(ws.Downloads, options)
		},
		download:     ws.Downloads.Get,
		measureWheel: cachedMeasurements(ws.Home),
		readSource:   sources.NewReader(ws, progress, builder.Run).Read,
		exportUVLock: func(ctx context.Context, dir string, extras, groups []string) ([]byte, error) {
			return resolve.ExportUVLock(ctx, ws.Downloads, dir, extras, groups)
		},
	}
}

// A StaleError says that the lock would have to change, and Options.Locked forbids that.
type StaleError struct{ error }

// Unwrap returns the usage error that has the message.
func (e StaleError) Unwrap() error {
	return e.error
}

// newStaleError reports a problem with a stack file's lock, at a line of the stack file.
func newStaleError(file stack.File, location, problem string) error {
	fix := fmt.Sprintf("run `stackbuild lock %s`", file.Path)
	if file.Overridden {
		fix += " with the same --var"
	}
	return StaleError{errkind.Usage("%s: %s %s, and --locked forbids changing it; %s",
		location, file.LockPath(), problem, fix)}
}
