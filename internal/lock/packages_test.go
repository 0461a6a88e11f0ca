package lock

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/sdist"
)

func wheelsRequest(specs ...string) Request {
	return Request{Kind: Wheel, Python: "3.11", Groups: []Group{{Name: "packages", Specs: specs}}}
}

func TestParseURLSpec(t *testing.T) {
	for spec, want := range map[string]URLSpec{
		"My_Pkg[a,b] @ https://example.org/a;b.zip ; os_name == 'posix'": {
			Name: "my-pkg", Extras: "[a,b]", URL: "https://example.org/a;b.zip", Marker: "os_name == 'posix'",
		},
		"a@git+https://example.org/a@v1":   {Name: "a", URL: "git+https://example.org/a@v1"},
		"git+ssh://git@example.org/a[gpu]": {URL: "git+ssh://git@example.org/a", Extras: "[gpu]"},
		"./my wheels/a.whl#sha256=0":       {URL: "./my wheels/a.whl#sha256=0"},
		"a@1.2":                            {},
		"a[x]>=1; os_name == 'posix'":      {},
	} {
		if got, isURL := ParseURLSpec(spec); got != want || isURL != (want.URL != "") {
			t.Errorf("%s gives %+v, %v", spec, got, isURL)
		}
	}
}

func TestAnInputIsStaleWhenAURLOrAConditionChanges(t *testing.T) {
	const spec = "a @ git+https://example.org/a@v1"
	input := Input{Request: wheelsRequest(spec), Files: map[string][]File{"packages": {{Name: "a", Version: "1"}}}}
	for name, change := range map[string]func(*Request){
		"revision":   func(r *Request) { r.Groups[0].Specs[0] = spec + ".1" },
		"no URL":     func(r *Request) { r.Groups[0].Specs[0] = "a" },
		"constraint": func(r *Request) { r.Constraints = []string{"b<2"} },
		"index":      func(r *Request) { r.Searched = []SearchedIndex{{Name: "x", Role: abi.ExtraIndex}} },
		"policy":     func(r *Request) { r.Policy.Prereleases = true },
		"local":      func(r *Request) { r.Local = []LocalPackage{{Path: "."}} },
	} {
		request := wheelsRequest(spec)
		change(&request)
		if input.Satisfies(request) {
			t.Errorf("a change of %s goes unnoticed", name)
		}
	}

	same := wheelsRequest(spec)
	same.Constraints = []string{}
	same.Policy.NoBinary = []string{}
	if !input.Satisfies(same) {
		t.Error("empty lists count as a change")
	}
}

func TestCellsKeepTheirOwnMetadataAndURLs(t *testing.T) {
	cell := func(requires, url, digit string) Cell {
		onIndex := File{
			FileName: "a-1.tar.gz", Kind: Sdist, Name: "a", Version: "1", SHA256: strings.Repeat("0", 64),
			Metadata: &sdist.Metadata{Name: "a", Requires: []string{requires}},
		}
		atURL := File{
			FileName: "main.zip", Kind: Sdist, Name: "b", SHA256: strings.Repeat(digit, 64),
			From: FromPackage + "b", URL: url, Subdirectory: "src",
		}
		return Cell{WheelsInput: {
			Request:  wheelsRequest("a"),
			Files:    map[string][]File{"packages": {onIndex, atURL}},
			HeldBack: map[string]string{"a": "2"},
		}}
	}
	onlyLocal := wheelsRequest("mine")
	onlyLocal.Local = []LocalPackage{{Path: ".", Metadata: sdist.Metadata{Name: "mine"}}}
	want := Lock{
		"one":   cell("old", "https://example.org/one/main.zip", "1"),
		"two":   cell("new", "https://example.org/two/main.zip", "2"),
		"local": {WheelsInput: {Request: onlyLocal, Files: map[string][]File{}}},
	}

	text, err := want.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Parse("lock", text)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}
