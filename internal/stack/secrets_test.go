package stack

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const stackWithSecrets = `
variable "token" {}
variable "extra" { default = ["--quick"] }
variable "python" { default = "3.8" }
variable "team" { default = "nobody" }
stack "s" {
  framework = "torch"
  python    = var.python
  mpi       = "m"
  labels    = { team = var.team }
  copy "t.py" {
    to      = "/opt/"
    exclude = ["${var.token}.txt"]
  }
  run "r" { command = "KEY=${var.token} price=${"$"}${var.token} \"$${HOME}\" true" }
  test "t" {
    script = "t.py"
    args   = concat(["--token", var.token], var.extra)
  }
  extension "my.ops" {
    source = "git+ssh://git:${var.token}@example.com/${var.token}/ops@0123456789012345678901234567890123456789"
    env    = { A = var.token, B = "SECRET-in-the-file", C = "x-${var.token}" }
  }
  waive "string-abi" { reason = "see ${var.token}" }
}
mpi "m" {
  path      = "mpich-4.2.tgz"
  configure = ["LICENSE=${var.token}"]
}
index "i" {
  url      = "https://example.com/${var.token}/simple"
  packages = ["torch"]
}`

func parseIn(t *testing.T, source []byte, overrides Overrides) Cell {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "t.py"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := Parse(filepath.Join(dir, "s.hcl"), source, overrides)
	if err != nil {
		t.Fatalf("%v in\n%s", err, source)
	}
	return file.Cells[0]
}

func TestAPublishedStackHoldsNoSecret(t *testing.T) {
	overrides := Overrides{"token": {"SECRET-token"}, "extra": {"SECRET-1,SECRET-2"}, "python": {"3.11"}, "team": {"vision"}}
	cell := parseIn(t, []byte(stackWithSecrets), overrides)
	published := cell.HCL()
	if bytes.Contains(published, []byte("SECRET")) || strings.Contains(cell.Waivers[0].Reason+cell.VariantName(), "SECRET") {
		t.Errorf("a secret is in %s, %v or\n%s", cell.VariantName(), cell.Waivers, published)
	}
	for _, public := range []string{`"3.11"`, `"vision"`, "git+ssh://git@example.com/${var.token}/ops@0123"} {
		if !bytes.Contains(published, []byte(public)) {
			t.Errorf("%s is not in\n%s", public, published)
		}
	}

	// Given the values again, each written form means what the user's file does.
	for _, form := range []struct {
		source []byte
		more   Overrides
	}{
		{published, Overrides{"extension-my_ops-B": {"SECRET-in-the-file"}, "extension-my_ops-C": {"x-SECRET-token"}}},
		{cell.PackedHCL(), Overrides{}},
	} {
		form.more["token"], form.more["extra"], form.more["index-i"] = overrides["token"], overrides["extra"], []string{"file:///"}
		again := parseIn(t, form.source, form.more)
		if !bytes.Equal(again.HCL(), published) || again.Fingerprint() != cell.Fingerprint() {
			t.Errorf("read back\n%s\nas\n%s", form.source, again.HCL())
		}
	}
	if packed := string(cell.PackedHCL()); strings.Count(packed, "SECRET") != 1 || !strings.Contains(packed, "SECRET-in-the-file") {
		t.Errorf("a bundle would hold\n%s", packed)
	}

	got := cell.Masker().Replace("SECRET-token SECRET-2 SECRET-in-the-file vision 3.11")
	if want := "${var.token} ${var.extra} ${var.extension-my_ops-B} vision 3.11"; got != want {
		t.Errorf("masked to %q, want %q", got, want)
	}
}

func TestADefaultIsNoSecret(t *testing.T) {
	source := []byte("variable \"v\" { default = \"plain\" }\nstack \"s\" {\nframework = \"torch\"\nrun \"r\" { command = \"echo ${var.v}\" }\n}")
	plain, repeated := parseIn(t, source, nil).HCL(), parseIn(t, source, Overrides{"v": {"plain"}}).HCL()
	if !bytes.Equal(plain, repeated) || !bytes.Contains(plain, []byte(`"echo plain"`)) {
		t.Errorf("%s\n%s", plain, repeated)
	}
}

func TestVariantNames(t *testing.T) {
	source := []byte(`
variable "python" { default = "3.8" }
variable "mpis" { default = ["mpich"] }
variable "scipy" { default = "1.5" }
variable "token" { default = "" }
stack "s" {
  framework = "torch"
  python    = var.python
  mpi       = var.mpis
  packages  = ["scipy==${var.scipy}"]
  run "r" { command = "echo ${var.token}" }
}`)
	for want, overrides := range map[string]Overrides{
		"s-mpich":                          {"token": {"x"}, "python": {"3.8"}},
		"s-openmpi":                        {"mpis": {"openmpi"}},
		"s-mpich (python=3.10, scipy=1.9)": {"scipy": {"1.9"}, "python": {"3.10"}},
	} {
		if got := parseIn(t, source, overrides).VariantName(); got != want {
			t.Errorf("%v gave %q, want %q", overrides, got, want)
		}
	}
}

func TestNoBreakSpacesStayInText(t *testing.T) {
	source := strings.ReplaceAll(`stack~"s"~{
~~framework~=~"torch~==~2.7.1"
~~labels = { title = "10~km" }
~~run "r" {
    command = <<E
echo a~b
E
  }
  test "t" {
    script = "t.py"
    args   = ["a~b", " "]
  }
}`, "~", noBreakSpace)
	cell := parseIn(t, []byte(source), nil)
	got := append([]string{cell.Values[Framework], cell.Labels["title"], cell.Runs[0].Command}, cell.Tests[0].Args...)
	if want := []string{"torch==2.7.1", "10\u00a0km", "echo a\u00a0b", "a\u00a0b", " "}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPatchKeepsTheLineEndsOfItsSource(t *testing.T) {
	const forCRLF = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\r\n+b\r\n"
	forLF := strings.ReplaceAll(forCRLF, "\r", "")
	for saved, want := range map[string]string{forCRLF: forCRLF, "\ufeff" + forCRLF: forCRLF, strings.ReplaceAll(forLF, "\n", "\r\n"): forLF} {
		if got := string(decodePatch([]byte(saved))); got != want {
			t.Errorf("%q was read as %q", saved, got)
		}
	}
}

func TestCopiesKeepTheirOrder(t *testing.T) {
	source := "stack \"s\" {\nframework = \"torch\"\ncopy \"t.py\" { to = \"/opt/p/t.py\" }\ncopy \".\" { to = \"/opt/p\" }\n}"
	if cell := parseIn(t, []byte(source), nil); cell.Copies[0].Source != "t.py" || cell.Copies[1].Source != "." {
		t.Errorf("%+v", cell.Copies)
	}
}

func TestEscapedSecretsAreMasked(t *testing.T) {
	source := []byte("variable \"v\" {}\nstack \"s\" {\nframework = \"torch\"\nrun \"r\" { command = var.v }\n}")
	masker := parseIn(t, source, Overrides{"v": {`a\b"c'd<é`}}).Masker()
	for form, shown := range map[string]string{
		"Python's JSON": `a\\b\"c'd<\u00e9`,
		"Go's JSON":     `a\\b\"c'd\u003cé`,
		"repr":          `a\\b"c\'d<é`,
		"set -x":        `a\b"c'\''d<é`,
		"shlex":         `a\b"c'"'"'d<é`,
		"a URL":         `a%5Cb%22c%27d%3C%C3%A9`,
	} {
		if got := masker.Replace(shown); got != "${var.v}" {
			t.Errorf("in %s it is masked to %s", form, got)
		}
	}
}
