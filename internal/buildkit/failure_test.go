package buildkit

import (
	"slices"
	"strings"
	"testing"
)

func TestTheExcerptHasEachErrorOnce(t *testing.T) {
	const cause = "a.cc:1:2: error: no member named x"
	output := []string{"[ 10%] Building a.o", "g++ -Wno-error=deprecated -c a.cc", cause, cause}
	output = append(output, slices.Repeat([]string{"note: candidate"}, 50)...)
	if got := ErrorExcerpt(output); !slices.Equal(got, []string{cause}) {
		t.Errorf("got %q", got)
	}
}

func TestTheExcerptFindsAColouredError(t *testing.T) {
	output := []string{"a.cc:1:2: \x1b[01;31mfatal\x1b[m: no such file", "the end"}
	if got := ErrorExcerpt(output); !slices.Equal(got, []string{"a.cc:1:2: fatal: no such file"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheExcerptHasNoWarnings(t *testing.T) {
	const cause = "nvcc fatal   : no such GPU"
	output := []string{"a.py:1: UserWarning: an error from CUDA", cause, "the end"}
	if got := ErrorExcerpt(output); !slices.Equal(got, []string{cause}) {
		t.Errorf("got %q", got)
	}
}

func TestWithNoReasonTheExcerptIsTheEnd(t *testing.T) {
	output := append(slices.Repeat([]string{"+ mpirun"}, 50), "the end", "error: mpirun exited with 1")
	if got := ErrorExcerpt(output); len(got) != maxExcerptLines || got[maxExcerptLines-2] != "the end" {
		t.Errorf("got %q", got)
	}
}

func TestMachineProblems(t *testing.T) {
	tests := map[string]string{
		"g++: internal compiler error: Killed (program cc1plus)":          "out of memory",
		"fatal error: error writing to /tmp/a.s: No space left on device": "disk is full",
	}
	for line, want := range tests {
		if got := machineProblem([]string{line}); !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", line, got, want)
		}
	}
	if got := machineProblem([]string{"Fatal Error: Segmentation fault"}); got != "" {
		t.Errorf("a crash was blamed on the machine: %s", got)
	}
}
