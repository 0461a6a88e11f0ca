package index

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func loadPipWith(t *testing.T, mainIndex string) *Pip {
	t.Helper()
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("PIP_INDEX_URL", mainIndex)
	t.Setenv("PIP_EXTRA_INDEX_URL", "")
	t.Setenv("PIP_FIND_LINKS", "")
	pip, err := loadPip(t.Context(), newHome(t))
	if err != nil {
		t.Fatal(err)
	}
	return pip
}

func TestPipsBuiltInIndexStandsForTheMirror(t *testing.T) {
	mirror := Location{URL: "https://mirror.example.org/simple"}
	team := Location{Block: "team", URL: "https://team.example.org/simple"}
	pip := loadPipWith(t, mirror.URL)
	builtIn, err := pip.builtInIndex()
	if err != nil || builtIn == mirror.URL {
		t.Fatalf("got %q, %v", builtIn, err)
	}

	for _, c := range []struct {
		blocks []Block
		want   []Location
	}{
		{[]Block{{"public", builtIn + "/", abi.DefaultIndex}, {"team", team.URL, abi.ExtraIndex}}, []Location{team, mirror}},
		{[]Block{{"team", team.URL, abi.DefaultIndex}, {"public", builtIn, abi.ExtraIndex}}, []Location{mirror, team}},
		{[]Block{{"team", team.URL, abi.DefaultIndex}}, []Location{team}},
	} {
		if got, err := pip.Locations(c.blocks...); !slices.Equal(got, c.want) {
			t.Errorf("got %v, %v, want %v", got, err, c.want)
		}
	}
}

func TestForbiddenMeansAbsentUnlessNothingIsServed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/plain"):
			w.WriteHeader(http.StatusNotFound)
		case r.URL.Path == "/bucket/":
			fmt.Fprint(w, "<html>")
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	pip := loadPipWith(t, server.URL)

	for paths, wantError := range map[string]bool{"/bucket": false, "/locked /plain": false, "/locked": true} {
		var locations []Location
		for path := range strings.FieldsSeq(paths) {
			locations = append(locations, Location{URL: server.URL + path})
		}
		if _, err := pip.LinksAt(t.Context(), locations, "absent"); (err != nil) != wantError {
			t.Errorf("%s gives %v", paths, err)
		}
	}
}
