package resolve

import (
	"testing"

	"stackbuild/internal/lock"
)

func TestAddressOf(t *testing.T) {
	options := Options{
		IndexURLs: map[string]string{"team": "https://token@example.org/simple"},
		Addresses: map[string]string{
			"git+https://example.org/a.git@feature/x#subdirectory=s": "git+https://t@example.org/a.git@feature/x",
			"https://example.org/b.zip":                              "https://example.org/b.zip?signature=1",
			"./c.whl#sha256=0":                                       "file:///project/c.whl#sha256=0",
		},
	}
	for url, want := range map[string]string{
		"git+https://example.org/a@0123":  "git+https://t@example.org/a.git@0123",
		"git+ssh://git@example.org/z@012": "git+ssh://git@example.org/z@012",
		"https://example.org/b.zip":       "https://example.org/b.zip?signature=1",
		"./c.whl":                         "file:///project/c.whl",
		"./removed.whl":                   "",
	} {
		if got := AddressOf(lock.File{From: "package.x", URL: url}, options); got != want {
			t.Errorf("%s gives %q, want %q", url, got, want)
		}
	}
	if got := AddressOf(lock.File{From: "index.team"}, options); got != options.IndexURLs["team"] {
		t.Errorf("an index block gives %q", got)
	}
}

func TestLegacyRangesAreRepaired(t *testing.T) {
	for legacy, want := range map[string]string{
		"boto3>=1.0.*":                       "boto3>=1.0",
		"boto3 (>=1.2<2,)":                   "boto3 (>=1.2,<2)",
		"a==1.*,!=1.1.*; python_version<'3'": "a==1.*,!=1.1.* ; python_version<'3'",
	} {
		if got := withoutLegacySyntax(legacy); got != want {
			t.Errorf("%s gives %s, want %s", legacy, got, want)
		}
	}
}
