package sandbox

import (
	"os"
	"testing"

	"stackbuild/internal/base/errkind"
	"stackbuild/test/check"
)

func TestBindsAreReadAsApptainerReadsThem(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"data", "a,b:c"} {
		check.NoError(t, os.Mkdir(name, 0o755))
	}
	data := dir + "/data"

	for text, want := range map[string][]Mount{
		"data":                 {{Source: data, Target: data}},
		"data::ro":             {{Source: data, Target: data, ReadOnly: true}},
		"data:/in/:rw":         {{Source: data, Target: "/in"}},
		"data:/in,./data:/in,": {{Source: data, Target: "/in"}},
		`a\,b\:c:/in`:          {{Source: dir + "/a,b:c", Target: "/in"}},
		"data:/in/sub, .:/in":  {{Source: dir, Target: "/in"}, {Source: data, Target: "/in/sub"}},
	} {
		check.Equal(t, check.Must(ParseBinds([]string{text})), want)
	}

	for text, want := range map[string]string{
		"absent:/in":      "there is no file or directory " + dir + "/absent",
		"data:in":         "absolute path, such as /in",
		"data:ro":         "write data::ro",
		"data:/in:rx":     `ro or rw, not "rx"`,
		"data:/in:ro:z":   "write SRC[:DST[:ro]]",
		":/in":            "write SRC[:DST[:ro]]",
		"data:/in/..":     "/ cannot be replaced",
		"data:/in,.:/in/": "another bind has the destination /in",
	} {
		_, err := ParseBinds([]string{text})
		check.Equal(t, errkind.ExitStatus(err), errkind.ExitUsage)
		check.Contains(t, err.Error(), want)
	}
}
