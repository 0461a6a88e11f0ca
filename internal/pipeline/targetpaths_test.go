package pipeline

import (
	"os"
	"slices"
	"testing"

	"stackbuild/internal/image"
	"stackbuild/internal/image/squashfs"
)

func TestLocalPathsCoverWhatTargetsWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"train.py": "pass", "earlier": squashfs.Magic} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string][]string{
		"oci:images:tag":           {"images"},
		"docker-archive:a.tar:ml":  {"a.tar"},
		"docker://127.0.0.1:1/ml":  nil,
		"containerd:ml":            nil,
		"sif:a.sif":                {"a.sif"},
		"sif:out/":                 {"out/*.sif"},
		"sif:[x]{cell}-{date}.sif": {`\[x]*-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9].sif`},
		"squashfs:{cell}":          {"earlier"},
		"wheels:dist":              {"dist"},
		"wheels:{cell}":            {"*/*.whl", "*/*.abi.json"},
	} {
		target, err := image.ParseTarget(text)
		if err != nil {
			t.Fatal(err)
		}
		got := Publishing{Targets: []image.Reference{target}}.LocalPaths()
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
