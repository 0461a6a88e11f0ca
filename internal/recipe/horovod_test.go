package recipe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/test/check"
)

func TestCMakesCallsOfPythonImportTheFrameworkOnce(t *testing.T) {
	dir := t.TempDir()
	check.NoError(t, os.WriteFile(filepath.Join(dir, "framework.py"), []byte("print('imported')\nversion = 2"), 0o644))
	const calls = `
		ask() { echo "[$(bash scripts/one-interpreter.sh -c "$1")]"; }
		PYTHONPATH=$1 ask 'import framework; name = 1'
		ask 'import os, sys; sys.stdout = open(os.devnull, "w"); print("hidden"); print("shown", file=sys.__stdout__)'
		ask 'print(name)'
		ask 'import framework; print(framework.version)'
		exit 3`
	command := exec.CommandContext(t.Context(), "python3", "-B", "scripts/one_interpreter.py",
		filepath.Join(dir, "pipes"), "bash", "-c", calls, "bash", dir)
	var stderr strings.Builder
	command.Stderr = &stderr
	output, _ := command.Output()

	check.Equal(t, string(output), "[imported]\n[shown]\n[]\n[2]\n")
	check.Contains(t, stderr.String(), "NameError")
	check.Equal(t, command.ProcessState.ExitCode(), 3)
}
