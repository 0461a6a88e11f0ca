package sdist

import (
	"slices"
	"testing"
)

func expectList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCanonicalKeepsTheOrderAndDropsCredentials(t *testing.T) {
	got := Canonical([]string{
		"Zope.Interface (>=5, <7)",
		" a ;python_version<'3.9'",
		"zope-interface>=5,<7",
		"B_b[x] @ https://user:secret@example.org/b;1.zip ; os_name == 'posix'",
	})
	expectList(t, got,
		"zope-interface>=5,<7", "a; python_version<'3.9'", "b-b[x] @ https://example.org/b;1.zip ; os_name == 'posix'")
}

func TestExtrasBecomeMarkers(t *testing.T) {
	project, err := ReadPyproject(func(string) []byte {
		return []byte("\ufeff[project]\r\nname = 'A_a'\r\ndependencies = ['b']\r\n[project.optional-dependencies]\r\n" +
			`GPU_x = ['c; os_name == "nt" or os_name == "posix"', 'd @ git+https://example.org/d@v1']`)
	})
	if err != nil {
		t.Fatal(err)
	}
	metadata := Metadata{}.WithCore(project.CoreMetadata())
	expectList(t, metadata.Extras, "gpu-x")
	expectList(t, metadata.Requires,
		"b",
		`c; (os_name == "nt" or os_name == "posix") and extra == "gpu-x"`,
		`d @ git+https://example.org/d@v1 ; extra == "gpu-x"`)
}

func TestParseEggRequires(t *testing.T) {
	text := "a>=1\n\n[:os_name == 'nt']\nb\n\n[empty]\n\n[x:os_name == 'nt']\nc\n"
	requires, extras := ParseEggRequires([]byte(text))
	expectList(t, extras, "empty", "x")
	expectList(t, Canonical(requires), "a>=1", "b; os_name == 'nt'", `c; (os_name == 'nt') and extra == "x"`)
}

func TestOnlyABindingPKGInfoIsStatic(t *testing.T) {
	for text, want := range map[string]bool{
		"Metadata-Version: 2.1\nRequires-Dist: a\n":         false,
		"Metadata-Version: 2.2\nDynamic: Requires-Dist\n":   false,
		"Metadata-Version: 2.2\r\nDynamic: summary\r\n":     true,
		"Metadata-Version: 2.4\n\nDynamic: requires-dist\n": true,
		"Metadata-Version: 2.4\n  Dynamic: requires-dist\n": true,
	} {
		if got := ParseCoreMetadata([]byte(text)).IsStatic(); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
