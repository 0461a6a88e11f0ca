package stack

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPatternsFromVariablesAreNotPublished(t *testing.T) {
	path := writeFiles(t, workspaceFiles)
	overrides := Overrides{"hide": {"libs/core/SECRET-key"}, "add": {"SECRET-model"}}
	read := func(source []byte) Cell {
		t.Helper()
		file, err := Parse(path("s.hcl"), source, overrides)
		if err != nil {
			t.Fatalf("%v in\n%s", err, source)
		}
		return file.Cells[0]
	}
	patternsOf := func(cell Cell) string {
		var all []string
		for _, files := range cell.HostFiles() {
			all = append(all, fmt.Sprint(files.Exclude[len(buildArtifacts):], files.Include))
		}
		return strings.Join(all, " ")
	}

	cell := read([]byte(`
		variable "hide" {}
		variable "add" {}
		stack "s" {
			directory "./" { include = ["w/${var.add}"] }
			project "." { exclude = [".env", var.hide] }
		}`))
	const want = "[SECRET-key] [] [] [] [.env libs/core/SECRET-key] [w/SECRET-model]"
	if got := patternsOf(cell); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if shown := string(cell.PackedHCL()) + cell.Masker().Replace("SECRET-model"); strings.Contains(shown, "SECRET") {
		t.Errorf("a secret is in\n%s", shown)
	}
	if got := cell.PackedVariables(); !slices.Equal(got, []string{"add", "hide"}) {
		t.Errorf("a bundle asks for %q", got)
	}

	for _, name := range declaredVariables(cell.HCL()) {
		if overrides[name] == nil {
			overrides[name] = []string{"file:///"}
		}
	}
	if again := read(cell.HCL()); patternsOf(again) != want || !bytes.Equal(again.HCL(), cell.HCL()) {
		t.Errorf("read back %s, written as\n%s", patternsOf(again), again.HCL())
	}
}
