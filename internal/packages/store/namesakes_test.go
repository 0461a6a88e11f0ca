package store

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// startIndex serves one wheel of the package x, and returns the index's URL.
func startIndex(t *testing.T, fileName, fragment, text string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, fileName) {
			fmt.Fprint(w, text)
			return
		}
		fmt.Fprintf(w, `<a href="%s%s">x</a>`, fileName, fragment)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheIndexWithThePinnedBytesIsUsed(t *testing.T) {
	wheel := pinned
	wheel.Kind = lock.Wheel
	wheel.FileName = "x-1-py3-none-any.whl"

	for _, fragments := range [][2]string{{"#sha256=" + wheel.SHA256, "#sha256=0"}, {"", "#sha256=0"}, {"", ""}} {
		right := startIndex(t, wheel.FileName, fragments[0], content)
		wrong := startIndex(t, wheel.FileName, fragments[1], "other bytes")
		for _, order := range [][2]string{{right, wrong}, {wrong, right}} {
			s, meter := storeWithMirror(t, status(http.StatusNotFound))
			t.Setenv("PIP_INDEX_URL", order[0])
			t.Setenv("PIP_EXTRA_INDEX_URL", order[1])

			mustGet(t, s, wheel)
			if meter.received.Load() != wheel.Size {
				t.Errorf("the meter shows %d", meter.received.Load())
			}
			if standing, err := s.Indexes.Check(t.Context(), wheel); standing.State != index.Available {
				t.Errorf("%q: the file is %v, %v", fragments, standing, err)
			}
		}
	}
}
