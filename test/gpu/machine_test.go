//go:build gpu

// Package gpu tests stackbuild against a real NVIDIA GPU, and against the CUDA build of PyTorch that the python3
// on the PATH has. The tests need no network and no image, and they fail if there is no GPU.
//
// They call stackbuild's packages and embed their scripts, so one file is enough on a machine with no Go:
//
//	CGO_ENABLED=0 go test -c -tags gpu -ldflags=-s -o dist/gpu.test ./test/gpu
//	dist/gpu.test -test.v -test.timeout 9m
package gpu

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"stackbuild/test/check"
)

// python is the interpreter whose environment is tested.
const python = "python3"

// output runs a command that must succeed, and returns its standard output.
func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v; these tests need an NVIDIA GPU, and PyTorch for it\n%s%s", name, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// askNvidiaSMI returns one field for each GPU, of which there must be at least one.
func askNvidiaSMI(t *testing.T, field string) []string {
	t.Helper()
	answer := output(t, "nvidia-smi", "--query-gpu="+field, "--format=csv,noheader")
	if answer == "" {
		t.Fatal("nvidia-smi lists no GPU")
	}
	return strings.Split(answer, "\n")
}

// capabilities returns the compute capability of each GPU, as in 90 for 9.0.
func capabilities(t *testing.T) []int {
	t.Helper()
	var all []int
	for _, text := range askNvidiaSMI(t, "compute_cap") {
		var major, minor int
		_, err := fmt.Sscanf(text, "%d.%d", &major, &minor)
		check.NoError(t, err)
		all = append(all, major*10+minor)
	}
	return all
}

// visibleGPUs returns a value of CUDA_VISIBLE_DEVICES for each GPU. A job may have fewer than nvidia-smi lists.
func visibleGPUs(t *testing.T) []string {
	t.Helper()
	if selected := os.Getenv("CUDA_VISIBLE_DEVICES"); selected != "" {
		return strings.Split(selected, ",")
	}
	return askNvidiaSMI(t, "uuid")
}
