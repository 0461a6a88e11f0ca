package index

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGitGetsCredentialsOutsideItsArguments(t *testing.T) {
	commit := strings.Repeat("a", 40)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case password != "se/cret" && user != "cret-token":
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			fmt.Fprintf(w, "%s\trefs/heads/main\n", commit)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer server.Close()
	// The trace has the arguments of git and of every program that it starts.
	trace := filepath.Join(t.TempDir(), "trace")
	t.Setenv("GIT_TRACE", trace)

	resolve := func(credentials string) (string, error) {
		repository := strings.Replace(server.URL, "//", "//"+credentials+"@", 1) + "/a.git"
		return (&Indexes{}).ResolveCommit(t.Context(), repository, "main")
	}
	for _, credentials := range []string{"me:se%2Fcret", "cret-token"} {
		if got, err := resolve(credentials); got != commit {
			t.Errorf("%s gives %q, %v", credentials, got, err)
		}
	}
	_, err := resolve("me:cretwrong")
	if message := fmt.Sprint(err); !strings.Contains(message, server.URL) || strings.Contains(message, "cret") {
		t.Errorf("got %v", err)
	}
	if text, _ := os.ReadFile(trace); len(text) == 0 || strings.Contains(string(text), "cret") {
		t.Errorf("the trace is:\n%s", text)
	}
}
