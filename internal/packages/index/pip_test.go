package index

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPipsVariablesOverrideItsFiles(t *testing.T) {
	got := parsePipConfig(`:env:.index-url='http://env'
global.index-url='http://file'
global.extra-index-url='\nhttp://a\nhttp://b'
freeze.cert='x'
`)
	want := map[string]string{"index-url": "http://env", "extra-index-url": "http://a http://b"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADirectoryOfWheelsServesAsAnIndex(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"My_Pkg-1.0-py3-none-any.whl", "my-pkg-2.0.tar.gz", "my-pkg-extra-3.0.tar.gz"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PIP_NO_INDEX", "1")
	t.Setenv("PIP_FIND_LINKS", dir+" /no/such/directory")
	pip, err := loadPip(t.Context(), newHome(t))
	if err != nil {
		t.Fatal(err)
	}
	links, err := pip.Links(t.Context(), "my-pkg")
	if err != nil || len(links) != 2 || links[0].Version("my-pkg") != "1.0" || links[1].Version("my-pkg") != "2.0" {
		t.Errorf("got %v, %v", links, err)
	}
}

func TestABadURLIsRefusedWithoutShowingItsPassword(t *testing.T) {
	for _, variable := range []string{"PIP_PROXY", "PIP_INDEX_URL"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "http://user:secret#%@127.0.0.1:1")
			_, err := loadPip(t.Context(), newHome(t))
			message := fmt.Sprint(err)
			if strings.Contains(message, "secret") || !strings.Contains(message, "percent-encode") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestNoCodeOfTheCurrentDirectoryRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"pip.py", "runpy.py", "logging.py"} {
		if err := os.WriteFile(name, []byte("raise SystemExit('it ran')"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := loadPip(t.Context(), newHome(t)); err != nil {
		t.Error(err)
	}
}
