package locking

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/packages/store"
	"stackbuild/internal/pipeline/sources"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/stack"
)

// fakeIndexes is a resolver with no network. It never backtracks.
type fakeIndexes struct {
	// versions lists the releases of some packages, newest first. Any other package has whichever is asked for.
	versions map[string][]string
	// requires lists what some wheels depend on, by "NAME==VERSION" or for any release by "NAME".
	requires map[string][]string
	// sources describes the packages that have no wheel.
	sources map[string]sdist.Metadata
	// urls marks some packages as coming from a URL.
	urls map[string]string
	// condaVersions lists the releases of some Python packages on conda.
	condaVersions map[string][]string
	// readDir stands for the build system of a directory.
	readDir func(python string) (sdist.Metadata, error)
	// exportedLock is what any uv.lock is exported as.
	exportedLock string
	// dropsPins, if it is true of any pin, makes the resolver give them all up.
	dropsPins func(lock.File) bool
	// conflict may refuse a request, given the versions that it would resolve to.
	conflict func(request lock.Request, chosen map[string]string) *resolve.UnavailableError
	// downloadErr is the result of every download.
	downloadErr error
	// onDownload, if set, is called during each download.
	onDownload func(context.Context)
	// emptyRelease is the version of the framework whose wheel cannot be measured.
	emptyRelease string

	// resolved lists the requests that Resolve was given, and measured lists the wheels that were downloaded.
	resolved []lock.Request
	measured []string
	// hashes are those that the latest resolver was given.
	hashes map[string][]string
	// compiling is the policy of the latest resolver.
	compiling resolve.CompilePolicy
}

func (f *fakeIndexes) Resolve(
	_ context.Context, request lock.Request, previous []lock.File, update func(lock.File) bool,
) (lock.Input, error) {
	f.resolved = append(f.resolved, request)
	if f.dropsPins != nil && slices.ContainsFunc(previous, f.dropsPins) {
		previous = nil
	}
	return f.solve(request, slices.DeleteFunc(slices.Clone(previous), update))
}

// solve takes the pinned version of each package if the request allows it, or else the newest that it allows.
func (f *fakeIndexes) solve(request lock.Request, pins []lock.File) (lock.Input, error) {
	input := lock.Input{Request: request, Files: map[string][]lock.File{}}
	chosen := map[string]string{}
	for _, group := range request.Groups {
		for pending := slices.Clone(group.Specs); len(pending) > 0; pending = pending[1:] {
			spec := pending[0]
			pkg := lock.PackageOf(spec)
			if chosen[pkg] != "" {
				continue
			}
			isLocal := func(local lock.LocalPackage) bool { return local.Name == pkg }
			if i := slices.IndexFunc(request.Local, isLocal); i >= 0 {
				pending = append(pending, request.Local[i].Requires...)
				continue
			}

			allowed := f.allowedVersions(request, pkg)
			if len(allowed) == 0 {
				return lock.Input{}, &resolve.UnavailableError{Reason: "no " + spec, Package: pkg, NoSuchVersion: true}
			}
			chosen[pkg] = allowed[0]
			for _, pin := range pins {
				if pin.Name == pkg && slices.Contains(allowed, pin.Version) {
					chosen[pkg] = pin.Version
				}
			}
			input.Files[group.Name] = append(input.Files[group.Name], f.file(request, pkg, chosen[pkg]))
			if request.Kind == lock.Wheel && !group.Alone {
				pending = slices.Concat(pending, f.requires[pkg], f.requires[pkg+"=="+chosen[pkg]])
			}
		}
	}

	if f.conflict != nil {
		if err := f.conflict(request, chosen); err != nil {
			return lock.Input{}, err
		}
	}
	return input, nil
}

func (f *fakeIndexes) allowedVersions(request lock.Request, pkg string) []string {
	if releases := f.condaVersions[pkg]; releases != nil && request.Kind == lock.Conda {
		return releases
	}

	specs := slices.Concat(request.Specs(), request.Constraints)
	isOverride := func(spec string) bool { return strings.HasPrefix(spec, pkg+"==") }
	if i := slices.IndexFunc(request.Overrides, isOverride); i >= 0 {
		specs = request.Overrides[i : i+1]
	}

	var ranges []version.Constraint
	for _, spec := range specs {
		allowed, ok := lock.RangeOf(request.Kind, spec)
		if ok && lock.PackageOf(spec) == pkg {
			ranges = append(ranges, allowed)
		}
	}

	versions, listed := f.versions[pkg]
	if !listed && len(ranges) > 0 && ranges[0] != "" {
		return []string{version.Example(ranges[0])}
	}
	if !listed {
		return []string{"1.0"}
	}
	versions = slices.Clone(versions)
	for _, allowed := range ranges {
		versions = slices.DeleteFunc(versions, func(release string) bool { return !allowed.Allows(release) })
	}
	return versions
}

func (f *fakeIndexes) file(request lock.Request, pkg, release string) lock.File {
	if metadata, isSource := f.sources[pkg]; isSource && request.Kind == lock.Wheel {
		file := fakeFile(lock.Sdist, pkg, release)
		metadata.Name = pkg
		metadata.Version = release
		file.Metadata = &metadata
		return file
	}
	file := fakeFile(request.Kind, pkg, release)
	file.URL = f.urls[pkg]
	if f.condaVersions[pkg] != nil && request.Kind == lock.Conda {
		file.FileName = pkg + "-" + release + "-py_0.conda"
	}
	return file
}

func fakeFile(kind lock.Kind, pkg, release string) lock.File {
	file := lock.File{Kind: kind, Name: pkg, Version: release, FileName: pkg + "-" + release + "." + string(kind)}
	file.SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(file.FileName)))
	if kind == lock.Conda {
		file.Subdir = "noarch"
	}
	return file
}

func (f *fakeIndexes) NewestThatFits(_ context.Context, request lock.Request, pkg string) (string, error) {
	for _, release := range f.allowedVersions(request, pkg) {
		if _, err := f.solve(request, []lock.File{{Name: pkg, Version: release}}); err == nil {
			return release, nil
		}
	}
	return "", nil
}

// Links offers every release for Python 3.10 and 3.11.
func (f *fakeIndexes) Links(_ context.Context, _ lock.Request, pkg string) ([]index.Link, error) {
	var links []index.Link
	for _, release := range f.versions[pkg] {
		for _, python := range []string{"cp310", "cp311"} {
			stem := strings.ReplaceAll(pkg, "-", "_") + "-" + release
			links = append(links, index.Link{FileName: stem + "-" + python + "-" + python + "-manylinux1_x86_64.whl"})
		}
	}
	return links, nil
}

func (f *fakeIndexes) download(ctx context.Context, _ lock.File) (string, error) {
	if f.onDownload != nil {
		f.onDownload(ctx)
	}
	return os.DevNull, f.downloadErr
}

func (f *fakeIndexes) measureWheel(_ context.Context, _ string, file lock.File, _ string) (abi.Wheel, error) {
	f.measured = append(f.measured, file.Version)
	if file.Version == f.emptyRelease {
		return abi.Wheel{}, errkind.Rejected("a wheel with no library")
	}
	entry, _ := catalogue.For("").LookUp(file.Name, file.Version)
	return entry.Wheel, nil
}

type noProgress struct{ store.NoMeter }

func (noProgress) Step(string, string, int) {}
func (noProgress) Idle(string)              {}

// A project is a directory with one stack file and its lock, planned against fake indexes.
type project struct {
	*fakeIndexes
	t    *testing.T
	path string
}

func newProject(t *testing.T) project {
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	return project{
		t:    t,
		path: filepath.Join(t.TempDir(), "s.hcl"),
		fakeIndexes: &fakeIndexes{versions: map[string][]string{
			"tensorflow-cpu": {"2.15.1", "2.14.1", "2.13.1", "2.12.1"},
			"openmpi":        {"5.0.3", "4.1.6"},
			"mpich":          {"4.1.2"},
			"six":            {"1.16.0"},
			"tqdm":           {"4.0"},
		}},
	}
}

// writeStack writes a stack named "s" with the given lines.
func (p project) writeStack(lines ...string) {
	p.writeFile("s.hcl", "stack \"s\" {\n"+strings.Join(lines, "\n")+"\n}\n")
}

func (p project) writeFile(name, content string) {
	p.t.Helper()
	path := filepath.Join(filepath.Dir(p.path), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		p.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

// lockText returns the content of the lock file, or "" if there is none.
func (p project) lockText() string {
	content, _ := os.ReadFile(stack.File{Path: p.path}.LockPath())
	return string(content)
}

// tryPlan plans the stack file as a new command would, and records only that command's requests.
func (p project) tryPlan(options Options) (Plan, error) {
	p.t.Helper()
	files, err := stack.ReadAll([]string{p.path}, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	home, err := statedir.Open()
	if err != nil {
		p.t.Fatal(err)
	}

	ws := workspace.New(p.t.Context(), home, workspace.Options{Offline: true}, noProgress{})
	planner := New(ws, options, noProgress{}, Builder{})
	planner.newResolver = func(options resolve.Options) resolver {
		p.hashes = options.Hashes
		p.compiling = options.Compiling
		return p.fakeIndexes
	}
	planner.download = p.download
	planner.measureWheel = p.measureWheel
	planner.readSource = func(_ context.Context, request sources.Request) (sdist.Metadata, error) {
		return p.readDir(request.Python)
	}
	planner.exportUVLock = func(context.Context, string, []string, []string) ([]byte, error) {
		return []byte(p.exportedLock), nil
	}
	p.resolved = nil
	p.measured = nil
	return planner.Plan(p.t.Context(), files[0])
}

func (p project) plan(options Options) Plan {
	p.t.Helper()
	planned, err := p.tryPlan(options)
	if err != nil {
		p.t.Fatal(err)
	}
	return planned
}

// lock plans the stack file and saves its lock, as a build does.
func (p project) lock(options Options) (cells []Cell, written bool) {
	p.t.Helper()
	options.Measure = true
	planned := p.plan(options)
	written, err := planned.SaveLock()
	if err != nil {
		p.t.Fatal(err)
	}
	return planned.Cells, written
}

// lockForGood locks the stack file, and expects every later command to accept that lock and reach the same verdicts.
func (p project) lockForGood(options Options) []Cell {
	p.t.Helper()
	cells, _ := p.lock(options)
	text := p.lockText()
	if text == "" {
		p.t.Fatalf("no lock was written: %+v", cells[0].Findings)
	}

	for _, later := range []Options{{Locked: true}, {Offline: true}, {Locked: true, Offline: true}, {}} {
		again, written := p.lock(later)
		if written {
			p.t.Fatalf("with %+v the lock changes from\n%s\nto\n%s", later, text, p.lockText())
		}
		for i, cell := range again {
			isSameBuild := cell.Build == nil || maps.Equal(cell.Choices, cells[i].Choices)
			if cell.Verdict() != cells[i].Verdict() || !isSameBuild {
				p.t.Errorf("with %+v, %s has %v and %+v, and had %v and %+v", later, cell.Declared.Name,
					cell.Choices, cell.Findings, cells[i].Choices, cells[i].Findings)
			}
		}
	}
	return cells
}
