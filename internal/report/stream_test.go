package report

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"stackbuild/internal/buildkit"
)

func TestNoColor(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	for value, want := range map[string]string{"": "\x1b[32mok\x1b[0m", "1": "ok"} {
		t.Setenv("NO_COLOR", value)
		if got := NewStream(terminal).status("ok"); got != want {
			t.Errorf("NO_COLOR=%s gave %q", value, got)
		}
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	var out bytes.Buffer
	PrintError(Stream{Writer: &out}, errors.New("bad \x1b[2Jname"))
	if want := "error: bad \ufffd[2Jname\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestAStepsExcerptLosesItsColors(t *testing.T) {
	var out bytes.Buffer
	lines := []string{"\x1b[01;31m\x1b[Kerror:\x1b[m\x1b[K no such file"}
	PrintError(Stream{Writer: &out}, &buildkit.StepError{Title: "compile", Status: 1, Lines: lines})
	if !strings.HasSuffix(out.String(), "\n  | error: no such file\n") {
		t.Errorf("got %q", out.String())
	}
}
