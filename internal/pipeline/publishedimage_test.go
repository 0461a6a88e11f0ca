package pipeline

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/image"
	"stackbuild/internal/stack"
)

type silentProgress struct{ unmetered }

func (silentProgress) Step(string, string, int) {}
func (silentProgress) Idle(string)              {}

// planShipped plans a copy of mxnet2-cpu, with more lines, from its lock.
func planShipped(t *testing.T, dir, lines string) []Cell {
	t.Helper()
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	for _, name := range []string{"mxnet2-cpu.hcl", "mxnet2-cpu.lock.json"} {
		content, err := os.ReadFile(filepath.Join("../../stacks", name))
		failIf(t, err)
		if filepath.Ext(name) == ".hcl" {
			content = []byte(strings.Replace(string(content), "}", lines+"\n}", 1))
		}
		failIf(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	overrides, err := stack.ParseOverrides(nil)
	failIf(t, err)
	files, err := stack.ReadAll([]string{filepath.Join(dir, "mxnet2-cpu.hcl")}, overrides)
	failIf(t, err)
	p, err := New(t.Context(), Options{Offline: true, Locked: true, Measure: true}, silentProgress{})
	failIf(t, err)
	defer p.Close()
	planned, err := p.Plan(t.Context(), files[0])
	failIf(t, err)
	return planned.Cells
}

func TestTheMatrixHashCoversTheUsersFiles(t *testing.T) {
	hashOf := func(changed string) digest.Digest {
		dir := t.TempDir()
		failIf(t, os.Mkdir(filepath.Join(dir, "src"), 0o755))
		for _, name := range []string{"src/copied", "check.py", "unused"} {
			content := "pass\n"
			if name == changed {
				content = "print()\n"
			}
			failIf(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
		hash, err := MatrixHash(planShipped(t, dir, "copy \"src\" { to = \"/opt/p\" }\ntest \"t\" { script = \"check.py\" }"))
		failIf(t, err)
		return hash
	}
	original := hashOf("")
	for changed, want := range map[string]bool{"unused": true, "src/copied": false, "check.py": false} {
		if same := hashOf(changed) == original; same != want {
			t.Errorf("after a change to %s, the hash is the same: %v", changed, same)
		}
	}
}

// imageParts are what an image of a cell is made from, for a test to change.
type imageParts struct {
	files       map[string][]byte
	config      ocispec.ImageConfig
	annotations map[string]string
}

func TestOnlyTheExpectedImageIsTakenFromARegistry(t *testing.T) {
	cell := planShipped(t, t.TempDir(), "")[0]
	expected, err := originOf(cell, cell.Recipe())
	failIf(t, err)
	sample, err := os.ReadFile("../../testdata/formats/1/manifest.json")
	failIf(t, err)
	var manifest abi.Manifest
	failIf(t, json.Unmarshal(sample, &manifest))
	label, err := json.Marshal(json.RawMessage(sample))
	failIf(t, err)

	for name, change := range map[string]func(*imageParts){
		"":              func(*imageParts) {},
		"stack":         func(p *imageParts) { p.files[abi.StackPath] = []byte(`stack "other" {}`) },
		"lock":          func(p *imageParts) { delete(p.files, abi.LockPath) },
		"manifest file": func(p *imageParts) { p.files[abi.ManifestPath] = []byte("{}") },
		"label":         func(p *imageParts) { p.config.Labels[ocispec.AnnotationTitle] = "other" },
		"variable":      func(p *imageParts) { p.config.Env = append(p.config.Env, "EXTRA=1") },
		"entry point":   func(p *imageParts) { p.config.Entrypoint = []string{"/bin/true"} },
		"annotation":    func(p *imageParts) { p.annotations["extra"] = "1" },
	} {
		parts := imageParts{
			files:       map[string][]byte{abi.StackPath: expected.stack, abi.LockPath: expected.lock, abi.ManifestPath: sample},
			annotations: map[string]string{abi.ManifestLabel: string(label), image.InputHashLabel: expected.inputHash.String()},
		}
		parts.config = imageConfig(cell, cell.Recipe().Env, "", manifest, parts.annotations)
		change(&parts)
		publisher, err := publisherTo(t, true, newTestRegistry(t).target)
		failIf(t, err)
		result := Result{Cell: cell, InputHash: expected.inputHash}
		failIf(t, publisher.publish(t.Context(), imageWith(t, parts.files, parts.config, parts.annotations), &result))

		publisher.Attest = AttestNone
		found, err := publisher.findPublished(t.Context(), &result)
		failIf(t, err)
		if (found != nil) != (name == "") {
			t.Errorf("with the change %q, the image was taken: %v", name, found != nil)
		}
		publisher.Attest = AttestRegistries
		if found, err := publisher.findPublished(t.Context(), &result); found != nil || err != nil {
			t.Errorf("an image with no SBOM was taken: %v", err)
		}
	}
}
