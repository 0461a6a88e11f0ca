package stack

import (
	"strings"
	"testing"
)

// multiline lets a test write a stack file on one line, with semicolons for line breaks.
func multiline(source string) string { return strings.ReplaceAll(source, ";", "\n") }

// roundTrip writes a cell and reads it back. It checks that the result is written the same way.
func roundTrip(t *testing.T, cell Cell) Cell {
	t.Helper()
	written := string(cell.HCL())
	again := cellsOf(t, written)[0]
	if got := string(again.HCL()); got != written {
		t.Errorf("wrote\n%s\nand after reading that, wrote\n%s", written, got)
	}
	return again
}

func TestAdditionsToAPinSurviveBeingWritten(t *testing.T) {
	cell := cellsOf(t, `
stack "s" {
  from        = "pins.json#a b"
  compression = "GZIP"
  copy "stack.go" { to = "/opt/" }
  run "b" { command = "echo '$${x}' \"y\"" }
  run "a" { command = "true" }
}`)[0]
	if cell.Copies[0].To != "/opt/stack.go" || cell.Runs[0].Command != `echo '${x}' "y"` || cell.From.Name != "a b" {
		t.Errorf("got %+v", cell.Settings)
	}
	if again := roundTrip(t, cell); again.Compression != "gzip" || again.Devel || again.Debug {
		t.Errorf("want only the compression set, got %+v", again.Settings)
	}
}

func TestAnMPIBlockSurvivesBeingWritten(t *testing.T) {
	cell := cellsOf(t, `
stack "s" {
  framework = "torch"
  mpi       = "m"
  devel     = true
  debug     = true
}
mpi "m" {
  url     = "https://example.com/ompi%20v4.tgz"
  release = "OpenMPI/4.1.4"
  sha256  = "`+strings.Repeat("a", 64)+`"
}`)[0]
	if again := roundTrip(t, cell); again.Compression != "" || !again.Devel || !again.Debug {
		t.Errorf("want only Devel and Debug set, got %+v", again.Settings)
	}
}

func TestErrorsInAdditionsNameTheFix(t *testing.T) {
	const torch = `framework = "torch";`
	for _, test := range []struct{ source, want string }{
		{source: `from = "pins.json";}`, want: "pins.json#NAME"},
		{source: `from = "pins.json#a";python = 3.9;}`, want: "cannot set python"},
		{source: torch + `per_site = true;}`, want: "Name them"},
		{source: torch + `copy "absent" { to = "/opt/a" };}`, want: "There is no absent"},
		{source: torch + `copy "." { to = "/bin/tools" };}`, want: "write /usr/bin/tools"},
		{source: torch + `copy "." { to = "/opt/../tmp" };}`, want: "is covered"},
		{source: torch + `run "a" { command = " " };}`, want: "Write a shell command"},
		{source: torch + `};mpi "mpich" { path = "mpich-4.2.tgz" }`, want: "packaged MPI"},
		{source: torch + `};mpi "m" { path = "source.tar.gz" }`, want: "add release"},
		{
			source: torch + `};mpi "m" {;path = "mpich-4.2.tgz";configure = ["--with-ucx --prefix=/a"];}`,
			want:   "list each by itself",
		},
		{source: torch + `};site "a" { sbatch = ["-A x\nrm -r b"] }`, want: "one option of sbatch"},
		{source: torch + `};site "a" { binds = ["scratch"] }`, want: "not a bind"},
	} {
		_, err := Parse("test.hcl", []byte(multiline(`stack "s" {;`+test.source)), nil)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: want %q, got %v", test.source, test.want, err)
		}
	}
}
