package sources_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/pipeline/sources"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
)

const (
	oldPKGInfo   = "Metadata-Version: 1.1\nName: demo\nVersion: 1.0\n"
	demoMetadata = oldPKGInfo + "Requires-Dist: a\n"
)

// A fakeEngine answers each step with the next of its reports.
type fakeEngine struct {
	*sources.Reader
	workspace *workspace.Workspace
	reports   []recipe.MetadataReport
	// stepErr is returned once the reports have run out.
	stepErr error
	// installed and mocks hold the build requirements and the mock of each step.
	installed [][]string
	mocks     []string
}

func newFakeEngine(t *testing.T, reports ...recipe.MetadataReport) *fakeEngine {
	t.Helper()
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	home, err := statedir.Open()
	check(t, err)
	ws := workspace.New(t.Context(), home, workspace.Options{Offline: true}, workspace.NoProgress{})

	engine := &fakeEngine{workspace: ws, reports: reports, stepErr: errors.New("one step too many")}
	engine.Reader = sources.NewReader(ws, workspace.NoProgress{}, engine.runRecipe)
	return engine
}

func (e *fakeEngine) runRecipe(_ context.Context, _ string, r recipe.Recipe, outputs *layer.Tree) error {
	if len(e.reports) == 0 {
		return e.stepErr
	}
	var settings struct {
		Mock string `json:"mock"`
	}
	if err := json.Unmarshal(r.Steps[0].Scripts["metadata.json"], &settings); err != nil {
		return err
	}
	e.mocks = append(e.mocks, settings.Mock)

	report, err := json.Marshal(e.reports[0])
	e.reports = e.reports[1:]
	outputs.PutBytes(recipe.MetadataReportPath, 0o644, report)
	return err
}

func (e *fakeEngine) resolve(_ context.Context, request lock.Request) (lock.Input, error) {
	if request.Names("absent") {
		return lock.Input{}, &resolve.UnavailableError{Reason: "there is no absent"}
	}
	if request.Kind == lock.Wheel {
		e.installed = append(e.installed, request.Specs())
	}
	return lock.Input{Request: request}, nil
}

func (e *fakeEngine) request(t *testing.T, source files) sources.Request {
	t.Helper()
	archive := source.archive(t, e.workspace)
	return sources.Request{Archive: archive, Python: "3.11", Resolve: e.resolve}
}

func (e *fakeEngine) read(t *testing.T, source files) (sdist.Metadata, error) {
	t.Helper()
	return e.Read(t.Context(), e.request(t, source))
}

func TestSourcesThatNeedNoStep(t *testing.T) {
	engine := newFakeEngine(t)

	request := engine.request(t, files{
		"sub/PKG-INFO": strings.Replace(demoMetadata, "1.1", "2.2", 1), "sub/setup.py": "import pkg_resources", "a.c": "",
	})
	request.Archive.Subdirectory = "sub"
	got, err := engine.Read(t.Context(), request)
	expectMetadata(t, got, err, sdist.Metadata{
		Name: "demo", Version: "1.0", Requires: []string{"a"},
		BuildRequires: []string{"setuptools>=40.8.0", "wheel", "setuptools<81"},
	})

	got, err = engine.read(t, files{
		"PKG-INFO":                   oldPKGInfo,
		"demo.egg-info/requires.txt": "torch\n",
		"setup.py":                   "import torch\nsetup(setup_requires=[\n  'ninja',  # 'no'\n], ext_modules=e)",
	})
	expectMetadata(t, got, err, sdist.Metadata{
		Name: "demo", Version: "1.0", Requires: []string{"torch"}, Native: true, Framework: "pytorch",
		BuildRequires: []string{"setuptools>=40.8.0", "wheel", "ninja"},
	})

	dir := files{"setup.py": "setup(name='horovod')", "horovod/__init__.py": "__version__ = '0.28.1'"}.directory(t)
	if got, err := sources.ReadStatic(dir, nil); err != nil || got.Version != "0.28.1" {
		t.Errorf("got %+v and the error %v for Horovod", got, err)
	}
}

func TestWhatTheBackendNeedsIsRecordedAndTheResultCached(t *testing.T) {
	engine := newFakeEngine(t,
		recipe.MetadataReport{Failure: "ModuleNotFoundError: No module named 'Cython'"},
		recipe.MetadataReport{Asked: []string{"PBR >= 1"}},
		recipe.MetadataReport{Failure: "error in demo setup command: use_2to3 is invalid."},
		recipe.MetadataReport{Metadata: demoMetadata},
	)
	request := engine.request(t, files{"setup.py": "", "PKG-INFO": oldPKGInfo})
	want := sdist.Metadata{
		Name: "demo", Version: "1.0", Requires: []string{"a"},
		BuildRequires: slices.Concat(legacyRequires, []string{"cython", "pbr>=1", "setuptools<58"}),
	}

	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			if got, err := engine.Read(t.Context(), request); err != nil || got.Name != want.Name {
				t.Errorf("got %+v and the error %v", got, err)
			}
		})
	}
	readers.Wait()
	got, err := engine.Read(t.Context(), request)
	expectMetadata(t, got, err, want)
	if last := engine.installed[len(engine.installed)-1]; !slices.Equal(last, want.BuildRequires) {
		t.Errorf("the last step had %v", last)
	}

	limited := request
	limited.Limits = []string{"setuptools<58"}
	if _, err := engine.Read(t.Context(), limited); !errors.Is(err, engine.stepErr) {
		t.Errorf("got %v for other build constraints", err)
	}
	request.Python = "3.12"
	if _, err := engine.Read(t.Context(), request); !errors.Is(err, engine.stepErr) {
		t.Errorf("got %v for another Python", err)
	}
}

func TestTheFrameworkIsImitatedAndNeverInstalled(t *testing.T) {
	engine := newFakeEngine(t,
		recipe.MetadataReport{Failure: "ModuleNotFoundError: No module named 'torch'"},
		recipe.MetadataReport{Metadata: demoMetadata},
		recipe.MetadataReport{Failure: "TypeError: expected str, not Mock"},
	)
	got, err := engine.read(t, files{"setup.py": "", "pyproject.toml": "[build-system]\nrequires = ['torch']"})
	check(t, err)
	if got.Framework != "pytorch" || !slices.Equal(engine.mocks, []string{"", "torch"}) {
		t.Errorf("got %+v with the mocks %q", got, engine.mocks)
	}
	for i, specs := range engine.installed {
		if slices.Contains(specs, "torch") {
			t.Errorf("step %d had %v", i, specs)
		}
	}

	_, err = engine.read(t, files{"setup.py": "import torch"})
	expectBuildError(t, err, "extension block with a version or a source")
}

func TestFailures(t *testing.T) {
	tests := []struct {
		outputs []string
		want    string
	}{
		{
			outputs: []string{"Traceback:\n  File \"a\"\nFileNotFoundError: no '/build/source/a.txt'\n\n[end]"},
			want:    "FileNotFoundError: no 'a.txt'",
		},
		{outputs: []string{"running egg_info\nUse other.\n  Really.\nSee\nhttps://example.org/a"}, want: "Use other."},
		{outputs: []string{"OSError: cannot fetch\x1b https://example.org/a"}, want: "a URL"},
		{
			outputs: []string{"error: use_2to3 is invalid.", "AttributeError: no ImpImporter"},
			want:    "error: use_2to3 is invalid.",
		},
		{outputs: []string{"ImportError: No module named 'numpy'", "KeyError: 1"}, want: "KeyError: 1"},
	}
	for _, test := range tests {
		engine := newFakeEngine(t)
		for _, output := range test.outputs {
			engine.reports = append(engine.reports, recipe.MetadataReport{Failure: output})
		}
		request := engine.request(t, files{"setup.py": ""})
		_, err := engine.Read(t.Context(), request)
		expectBuildError(t, err, test.want)

		// A failure is not cached, and one of the engine's is not the source's.
		if _, err := engine.Read(t.Context(), request); !errors.Is(err, engine.stepErr) {
			t.Errorf("got %v on the second reading", err)
		}
	}

	engine := newFakeEngine(t)
	_, err := engine.read(t, files{"pyproject.toml": "[build-system]\nrequires = ['absent']"})
	expectBuildError(t, err, "there is no absent")
	tooOld := engine.request(t, files{"setup.py": ""})
	tooOld.Python = "3.5"
	_, err = engine.Read(t.Context(), tooOld)
	expectBuildError(t, err, "3.6 or later")
	engine.stepErr = &buildkit.StepError{Status: recipe.MetadataTimeoutStatus}
	_, err = engine.read(t, files{"setup.py": ""})
	expectBuildError(t, err, "seconds")
}

func expectBuildError(t *testing.T, err error, ending string) {
	t.Helper()
	failed, ok := errors.AsType[*sources.BuildError](err)
	if !ok || !strings.HasPrefix(failed.Reason, "demo 1.0 ") || !strings.HasSuffix(failed.Reason, ending) {
		t.Errorf("got %v, want a BuildError that ends with %q", err, ending)
	}
}

func TestASourceThatLooksForACompilerHasItsRecordedRequirements(t *testing.T) {
	engine := newFakeEngine(t, recipe.MetadataReport{Failure: "Error: pg_config executable not found."})
	got, err := engine.read(t, files{"setup.py": "", "a.c": "", "PKG-INFO": demoMetadata})
	expectMetadata(t, got, err, sdist.Metadata{
		Name: "demo", Version: "1.0", Requires: []string{"a"}, BuildRequires: legacyRequires, Native: true,
	})
}
