package recipe

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestARankCopiesItsOwnOutput(t *testing.T) {
	const driver = `
import os, sys, types, rank_output
settings = types.SimpleNamespace(output_filename="my logs", num_proc=12)
rank = "import sys; print('out', sys.argv[1]); print('err', file=sys.stderr); sys.exit(3)"
command, remaining = rank_output.redirect([sys.executable, "-c", rank, "a $b"], settings)
assert remaining.output_filename is None
os.execvp(command[0], command)`

	directory := t.TempDir()
	writeFile(t, filepath.Join(directory, "rank_output.py"), addedModules([]string{"openmpi5-output"})["rank_output.py"])
	command := exec.CommandContext(t.Context(), "python3", "-c", driver)
	command.Dir = directory
	command.Env = append(os.Environ(), "OMPI_COMM_WORLD_RANK=8")
	stdout, err := command.Output()

	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		t.Fatalf("the rank's status was lost: %v", err)
	}
	if exit.ExitCode() != 3 || string(stdout) != "out a $b\n" || string(exit.Stderr) != "err\n" {
		t.Errorf("the launcher got %q and %q, with %v", stdout, exit.Stderr, err)
	}
	for name, want := range map[string]string{"stdout": "out a $b\n", "stderr": "err\n"} {
		got, err := os.ReadFile(filepath.Join(directory, "my logs/1/rank.08", name))
		if err != nil || string(got) != want {
			t.Errorf("%s holds %q, want %q: %v", name, got, want, err)
		}
	}
}
