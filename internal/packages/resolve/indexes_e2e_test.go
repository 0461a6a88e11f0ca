//go:build e2e

package resolve

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/store"
)

// withBlock adds an index that behaves like one on an object store, and returns a request that searches it.
func (w *world) withBlock(request lock.Request, role abi.IndexRole) (*testIndex, lock.Request) {
	block := newTestIndex(w.t)
	block.undated = true
	block.missing = http.StatusForbidden
	w.options.IndexURLs["block"] = block.url
	if role == abi.FindLinks {
		w.options.IndexURLs["block"] += "/links.html"
	}
	request.Searched = []lock.SearchedIndex{{Name: "block", Role: role}}
	return block, request
}

// expectFrom checks which block each package of an input comes from, and that it can be downloaded from there.
func (w *world) expectFrom(input lock.Input, want map[string]string) {
	w.t.Helper()
	for _, file := range input.All() {
		if file.From != want[file.Name] {
			w.t.Errorf("%s is from %q, want %q", file.Name, file.From, want[file.Name])
		}
		file.Address = AddressOf(file, w.options)
		if _, err := w.store.DownloadTemporary(w.t.Context(), file); err != nil {
			w.t.Error(err)
		}
	}
}

func TestEachFileRecordsTheIndexThatItCameFrom(t *testing.T) {
	for _, role := range []abi.IndexRole{abi.ExtraIndex, abi.FindLinks} {
		t.Run(string(role), func(t *testing.T) {
			w := newWorld(t)
			block, request := w.withBlock(packages("torch==2", "six"), role)
			w.wheel("torch-2")
			w.wheel("six-1")
			block.wheel("torch-2+cpu")

			input := w.expect(request, "six==1 torch==2+cpu")
			if len(block.downloads) > 0 {
				t.Errorf("downloaded for their size: %v", block.downloads)
			}
			w.expectFrom(input, map[string]string{"torch": "index.block"})

			request.Indexes = map[string]string{"torch": "block"}
			w.expectFrom(w.expect(request, "six==1 torch==2+cpu"), map[string]string{"torch": "index.block"})

			request.Groups[0].Specs = []string{"absent"}
			w.expectRefusal(request, "no release of absent")
		})
	}
}

func TestTwoIndexesWithOtherBytesUnderOneName(t *testing.T) {
	w := newWorld(t)
	block, request := w.withBlock(packages("triton"), abi.ExtraIndex)
	public := w.wheel("triton-3")
	block.wheel("triton-3", "absent; extra == 'x'")
	w.wheel("triton-4")

	w.expectFrom(w.expect(request, "triton==4"), nil)
	request.Policy.FirstIndex = true
	w.expectFrom(w.expect(request, "triton==3"), map[string]string{"triton": "index.block"})
	w.options.Hashes = map[string][]string{"triton": {public.sha256()}}
	w.expectFrom(w.expect(request, "triton==3"), nil)
}

func TestOnlyWhatStackbuildAddsFallsBackFromADefaultIndex(t *testing.T) {
	w := newWorld(t)
	block, request := w.withBlock(after(packages("six"), "torch", "wheel", "numpy"), abi.DefaultIndex)
	for _, stem := range []string{"torch-1", "six-1", "numpy-1"} {
		block.wheel(stem)
	}
	for _, stem := range []string{"torch-9", "six-9", "numpy-9", "packaging-9", "private-9"} {
		w.wheel(stem)
	}
	w.wheel("wheel-9", "packaging")

	input, err := w.resolve(request)
	expectFiles(t, input, err, map[string]string{
		"framework": "numpy==1 packaging==9 torch==1 wheel==9",
		"packages":  "six==1",
	})
	w.expectFrom(input, map[string]string{"torch": "index.block", "six": "index.block", "numpy": "index.block"})

	request.Groups[1].Specs = []string{"private"}
	w.expectRefusal(request, "no release of private")
}

func TestAnUnreachableIndexIsNamed(t *testing.T) {
	w := newWorld(t)
	w.wheel("six-1")
	_, request := w.withBlock(packages("six"), abi.ExtraIndex)
	w.options.IndexURLs["block"] = "http://me:secret@127.0.0.1:1/whl"
	_, err := w.resolve(request)
	expectOtherError(t, err, "127.0.0.1:1")
	if strings.Contains(err.Error(), "secret") {
		t.Error(err)
	}
}

func TestResolvingAsOfADate(t *testing.T) {
	w := newWorld(t)
	block, request := w.withBlock(packages("six", "torch"), abi.ExtraIndex)
	w.wheel("six-1")
	w.wheel("six-2").uploaded = "2024-01-01"
	block.wheel("torch-2+cpu")
	w.options.AsOf = time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC)

	if input := w.expect(request, "six==1 torch==2+cpu"); !slices.Equal(input.Undated, []string{"torch"}) {
		t.Errorf("undated are %v", input.Undated)
	}
	if links, err := w.resolver().Links(t.Context(), request, "six"); len(links) != 1 {
		t.Errorf("got %v, %v", links, err)
	}

	w.options.AsOf = time.Time{}
	block, request = w.withBlock(packages("six", "lib"), abi.ExtraIndex)
	block.undated = false
	block.wheel("lib-1").uploaded = "2023-05-31"
	block.wheel("lib-2").uploaded = "2023-06-02"
	block.wheel("lib-3").uploaded = "2023-06-03"
	request.Policy.ExcludeNewer = "2023-05-31"
	w.expect(request, "lib==1 six==1")
}

func TestTheOrderOfTheSpecificationsDecidesATie(t *testing.T) {
	w := newWorld(t)
	w.wheel("a-1")
	w.wheel("a-2", "b<2")
	w.wheel("b-1")
	w.wheel("b-2", "a<2")
	w.expect(packages("a", "b"), "a==2 b==1")
	w.expect(packages("b", "a"), "a==1 b==2")
}

func TestPagesAreFetchedOnceInACommand(t *testing.T) {
	w := newWorld(t)
	w.wheel("a-1")
	w.expect(packages("a"), "a==1")
	w.expect(packages("a>0"), "a==1")
	if w.pages["a"] != 1 {
		t.Errorf("uv asked %d times", w.pages["a"])
	}

	w.wheel("a-2")
	w.store = store.New(t.Context(), sharedHome, false, store.NoMeter{})
	w.expect(packages("a"), "a==2")
}
