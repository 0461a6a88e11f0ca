package store

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/statedir"
)

const content = "the package"

var pinned = lock.File{
	FileName: "x-1-0.conda",
	Kind:     lock.Conda,
	Name:     "x",
	Subdir:   "noarch",
	Size:     int64(len(content)),
	SHA256:   fmt.Sprintf("%x", sha256.Sum256([]byte(content))),
}

type countingMeter struct{ expected, received atomic.Int64 }

func (c *countingMeter) Expect(bytes int64)   { c.expected.Add(bytes) }
func (c *countingMeter) Received(bytes int64) { c.received.Add(bytes) }

// startMirror starts a server that needs a password, and returns its URL with the credentials.
// Each request goes to the next handler, and the last handler takes all remaining requests.
func startMirror(t *testing.T, handlers []http.HandlerFunc) string {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next := min(int(requests.Add(1)), len(handlers)) - 1
		handlers[next](w, r)
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "://", "://user:secret@", 1)
}

// storeWithMirror returns an empty store whose conda channel and Python index are both served by the handlers.
func storeWithMirror(t *testing.T, handlers ...http.HandlerFunc) (*Store, *countingMeter) {
	t.Helper()
	mirror := startMirror(t, handlers)
	condarc := filepath.Join(t.TempDir(), "condarc")
	settings := "ssl_verify: true\nmirrored_channels:\n  conda-forge: [" + mirror + "/mirror]\n"
	if err := os.WriteFile(condarc, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("MAMBARC", condarc)
	t.Setenv("PIP_INDEX_URL", mirror+"/simple")
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("PIP_EXTRA_INDEX_URL", "")
	t.Setenv("PIP_FIND_LINKS", "")
	t.Setenv("STACKBUILD_HOME", t.TempDir())

	home, err := statedir.Open()
	if err != nil {
		t.Fatal(err)
	}
	meter := &countingMeter{}
	return New(t.Context(), home, false, meter), meter
}

func serve(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func truncated(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	fmt.Fprint(w, content[:4])
}

func mustGet(t *testing.T, s *Store, file lock.File) string {
	t.Helper()
	path, err := s.Get(t.Context(), file)
	if got, _ := os.ReadFile(path); err != nil || string(got) != content {
		t.Fatalf("got %q, %v", got, err)
	}
	return path
}

func TestTransientErrorsAreRetried(t *testing.T) {
	s, meter := storeWithMirror(t, status(http.StatusServiceUnavailable), truncated, serve(content))
	mustGet(t, s, pinned)
	if meter.expected.Load() != pinned.Size || meter.received.Load() != pinned.Size {
		t.Errorf("the meter shows %d of %d", meter.received.Load(), meter.expected.Load())
	}
}

func TestAStoredFileIsReusedUnlessCorrupt(t *testing.T) {
	s, _ := storeWithMirror(t, serve(content), serve(content), status(http.StatusNotFound))
	if err := os.WriteFile(mustGet(t, s, pinned), []byte("bit rot"), 0o600); err != nil {
		t.Fatal(err)
	}
	mustGet(t, s, pinned)
	mustGet(t, s, pinned)
}

func TestWheelsAreFoundOnPipsIndex(t *testing.T) {
	wheel := pinned
	wheel.Kind = lock.Wheel
	wheel.FileName = "x-1+cpu-py3-none-any.whl"
	s, _ := storeWithMirror(t,
		http.RedirectHandler("/moved/simple/x/", http.StatusFound).ServeHTTP,
		serve(`<a href="x-0.tar.gz">old</a><a href="../../files/x-1%2Bcpu-py3-none-any.whl#sha256=0">new</a>`),
		func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved/files/"+wheel.FileName {
				fmt.Fprint(w, content)
			}
		})
	mustGet(t, s, wheel)
}

func TestFailuresAreClearAndLeaveNothing(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"but " + pinned.SHA256 + " is pinned": serve("other bytes"),
		"lock --update":                       status(http.StatusNotFound),
		"check the credentials":               status(http.StatusForbidden),
		"failed 3 times":                      truncated,
	} {
		s, _ := storeWithMirror(t, answer)
		_, err := s.Get(t.Context(), pinned)
		message := fmt.Sprint(err)
		if !strings.Contains(message, want) || !strings.Contains(message, pinned.FileName) {
			t.Errorf("want %q and the file's name, got %v", want, err)
		}
		if strings.Contains(message, "secret") {
			t.Errorf("the error shows the password: %v", err)
		}
		if left, _ := filepath.Glob(s.Home.Path("*", "*")); len(left) > 0 {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestALargeFileDoesNotWaitForSmallOnes(t *testing.T) {
	s, _ := storeWithMirror(t, serve(content))
	if !s.downloadSlots.TryAcquire(parallelDownloads) {
		t.Fatal("a slot is taken")
	}
	large := pinned
	large.Size = largeFile
	mustGet(t, s, large)
}
