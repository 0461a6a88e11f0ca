//go:build e2e

package resolve

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
)

func TestNoSourceRunsOnTheHost(t *testing.T) {
	w := newWorld(t)
	proof := filepath.Join(t.TempDir(), "ran")
	code := fmt.Sprintf("open(%q, 'w')\n", proof)
	w.sourceWith("legacy-1.zip", map[string]string{"setup.py": code}, "intree")
	w.sourceWith("intree-1.tar.gz", map[string]string{
		"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n",
		"own.py":         code,
	})

	w.expect(packages("legacy"), "intree==1(source) legacy==1(source)")
	if _, err := os.Stat(proof); err == nil {
		t.Error("a package's code ran")
	}
}

func TestASourceIsBuiltInsteadOfGoingBackToAnAncientRelease(t *testing.T) {
	w := newWorld(t)
	w.wheel("hydra-0.1")
	w.wheel("hydra-1.3", "antlr==4.*")
	w.source("antlr-4.9", "six>=1.0.*", "absent; extra == 'test'")
	w.wheel("six-1.1")

	input := w.expect(packages("hydra"), "antlr==4.9(source) hydra==1.3 six==1.1")
	w.expect(packages("hydra"), "antlr==4.9(source) hydra==1.3 six==1.1", input.All()...)
	if w.runs != 1 {
		t.Errorf("with pins, uv ran %d times", w.runs)
	}

	w.expect(newRequest(lock.Wheel, "framework hydra"), "hydra==0.1")
	request := packages("hydra")
	request.Policy.OnlyBinary = []string{"antlr"}
	w.expect(request, "hydra==0.1")
}

func TestRequestedSourcesAreReadTogether(t *testing.T) {
	w := newWorld(t)
	w.wheel("six-1")
	names := []string{"a", "b", "c", "d", "e"}
	for _, name := range names {
		w.source(name+"-1", "six")
	}
	w.expect(packages(names...), "a==1(source) b==1(source) c==1(source) d==1(source) e==1(source) six==1")
	if w.runs > 3 || len(w.read) != len(names) {
		t.Errorf("uv ran %d times, and these were read: %v", w.runs, w.read)
	}
}

func TestUVBacktracksThroughSources(t *testing.T) {
	w := newWorld(t)
	w.wheel("six-1")
	w.source("a-1", "six")
	w.source("a-2", "six>=2")
	w.source("a-3")
	w.sources["a-3.tar.gz"] = sdist.Metadata{Name: "a", Version: "3", Python: ">=3.11"}
	w.expect(packages("a"), "a==1(source) six==1")

	w.source("b-1")
	delete(w.sources, "b-1.tar.gz")
	if _, err := w.resolve(packages("b")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the reader's error became %v", err)
	}
	failure := w.expectRefusal(packages("a>5"), "no release of a>5")
	if !failure.NoSuchVersion {
		t.Errorf("got %#v", failure)
	}
}

func TestCompilePolicies(t *testing.T) {
	w := newWorld(t)
	w.wheel("fast-0.1")
	w.wheel("fast-1" + fitting)
	w.wheel("fast-2" + unfit)
	w.source("fast-2")
	w.wheel("app-1", "fast")
	w.wheel("app-2", "fast>=2")

	input := w.expect(packages("fast"), "fast==1")
	if len(w.read) > 0 {
		t.Errorf("a source that was not chosen was read: %v", w.read)
	}
	again := w.expect(packages("fast"), "fast==1", input.All()...)
	if want := map[string]string{"fast": "2"}; !maps.Equal(input.HeldBack, want) || !maps.Equal(again.HeldBack, want) {
		t.Errorf("held back are %v, and then %v", input.HeldBack, again.HeldBack)
	}
	if pinned := w.expect(packages("fast==1"), "fast==1", input.All()...); len(pinned.HeldBack) > 0 {
		t.Errorf("what the user pins is held back: %v", pinned.HeldBack)
	}

	// Neither a pure wheel from long ago nor an older dependent takes the place of the source.
	w.expect(packages("fast!=1"), "fast==2(source)")
	w.expect(packages("app"), "app==2 fast==2(source)")

	w.options.Compiling = OlderWheelOnly
	w.expect(packages("fast"), "fast==1")
	if failure := w.expectRefusal(packages("app"), "fast 2"); !failure.NeedsCompiling || failure.Package != "app" {
		t.Errorf("got %#v", failure)
	}
	if newest, err := w.resolver().NewestThatFits(t.Context(), packages("app"), "app"); newest != "1" {
		t.Errorf("the newest that fits is %q, %v", newest, err)
	}

	w.options.Compiling = NewestWheelOnly
	if failure := w.expectRefusal(packages("fast")); !failure.NeedsCompiling {
		t.Errorf("got %#v", failure)
	}
}

func TestEarlierGroupsKeepTheirWheels(t *testing.T) {
	w := newWorld(t)
	w.wheel("torch-1", "color", "fs")
	w.wheel("color-1")
	w.source("color-2")
	w.wheel("fs-1", "http; extra == 'http'")
	w.wheel("http-1")

	input, err := w.resolve(after(packages("fs[http]"), "torch"))
	expectFiles(t, input, err, map[string]string{"framework": "color==1 fs==1 torch==1", "packages": "http==1"})
	if len(input.HeldBack) > 0 || len(w.read) > 0 {
		t.Errorf("held back are %v, and read %v", input.HeldBack, w.read)
	}
	if slices.ContainsFunc(w.downloads, func(name string) bool { return filepath.Ext(name) == ".whl" }) {
		t.Errorf("downloaded %v", w.downloads)
	}
}

func TestTheUserCanRefuseWheels(t *testing.T) {
	w := newWorld(t)
	for _, stem := range []string{"pip-1", "a-1", "b-1"} {
		w.wheel(stem)
		w.source(stem)
	}
	request := after(packages("a", "b", "pip"), "pip")
	request.Policy.NoBinary = []string{"a"}
	input := w.expect(request, "a==1(source) b==1")

	request.Policy.NoBinary = []string{allPackages}
	input = w.expect(request, "a==1(source) b==1(source)", input.All()...)
	if pip, _ := input.Find("pip"); pip.Kind != lock.Wheel {
		t.Errorf("pip is %v", pip)
	}
}

func TestHashesChooseAmongTheFilesOfARelease(t *testing.T) {
	w := newWorld(t)
	pure := w.wheel("a-1")
	compiled := w.wheel("a-1"+fitting, "absent; extra == 'x'")
	source := w.source("a-1")
	for _, allowed := range []*testFile{pure, compiled, source} {
		w.options.Hashes = map[string][]string{"a": {"0", allowed.sha256()}}
		input, err := w.resolve(packages("a"))
		if file, _ := input.Find("a"); file.FileName != allowed.name {
			t.Errorf("got %q, %v, want %s", file.FileName, err, allowed.name)
		}
	}

	// The hashes are those of the source and of a wheel for another Python, which may be had without compiling.
	w.options.Compiling = OlderWheelOnly
	if failure := w.expectRefusal(packages("a"), "has an allowed hash"); !failure.NeedsCompiling {
		t.Errorf("got %+v", failure)
	}

	w.options.Hashes = map[string][]string{"a": {"0123"}}
	w.expectRefusal(packages("a"), "no file of a", "0123", compiled.sha256())
}
