package publish

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/image"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/pipeline/pipelinetest"
)

func openAllOrNone(t *testing.T, targets ...string) *Publisher {
	t.Helper()
	options := Options{Targets: pipelinetest.Targets(t, targets...), AllOrNone: true}
	publisher, err := Open(t.Context(), options, Transport{})
	pipelinetest.Check(t, err)
	return publisher
}

// publishRun publishes an image for each cell, all or none. The image's one file holds the names of the run and the cell.
func publishRun(ctx context.Context, t *testing.T, run string, cells []string, targets ...string) []Outcome {
	t.Helper()
	publisher := openAllOrNone(t, targets...)
	defer publisher.Close()

	var publications []Publication
	for _, cell := range pipelinetest.AcceptedCells(cells...) {
		files := map[string][]byte{"/file": []byte(run + " " + cell.Declared.Name)}
		publication, err := publisher.Publish(ctx, cell, pipelinetest.Image(t, pipelinetest.ImageParts{Files: files}))
		pipelinetest.Check(t, err)
		publications = append(publications, publication)
	}
	return publisher.ReleaseHeld(ctx, publications)
}

// expectRun checks which run's image a cell's tag names. want is "" if the tag should not exist.
func expectRun(t *testing.T, target, cell, want string) {
	t.Helper()
	reference, err := image.ParsePrefixed(pipelinetest.Targets(t, target)[0].WithTag(cell).String())
	pipelinetest.Check(t, err)

	got := ""
	if opened, err := (image.Access{}).Open(t.Context(), reference, t.TempDir()); err == nil {
		defer opened.Close()
		content, err := opened.ReadFile(t.Context(), "/file")
		pipelinetest.Check(t, err)
		got = strings.TrimSuffix(string(content), " "+cell)
	}
	if got != want {
		t.Errorf("%s is from the run %q, want %q", reference, got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func expectFileCount(t *testing.T, want int) {
	t.Helper()
	entries, err := os.ReadDir(".")
	pipelinetest.Check(t, err)
	if len(entries) != want {
		t.Errorf("the directory holds %v, want %d files", entries, want)
	}
}

func TestAFailedPublishMovesEveryTagBack(t *testing.T) {
	t.Chdir(t.TempDir())
	registry := pipelinetest.NewRegistry(t)
	targets := []string{"oci:layout", "oci-archive:oci.tar", "docker-archive:docker.tar", registry.Target}
	publishRun(t.Context(), t, "first", []string{"a", "b"}, targets...)

	// The new tags, a0 and c, are moved last in the registry. When c fails, a0 is deleted again.
	registry.Deny(nil, "PUT c")
	cells := []string{"a0", "a", "b", "c"}
	outcomes := publishRun(t.Context(), t, "second", cells, append(targets, "oci-archive:new.tar")...)
	for _, target := range targets {
		for cell, run := range map[string]string{"a0": "", "a": "first", "b": "first", "c": ""} {
			expectRun(t, target, cell, run)
		}
	}
	for i, outcome := range outcomes {
		if len(outcome.Published) != 0 || len(outcome.Pending) != 5 {
			t.Errorf("%s has %v published and %v pending", cells[i], outcome.Published, outcome.Pending)
		}
		if failed := outcome.Err != nil; failed != (cells[i] == "c") {
			t.Errorf("%s has the error %v", cells[i], outcome.Err)
		}
	}
	expectError(t, outcomes[3].Err, "were moved back")
	expectFileCount(t, 3)

	registry.Deny(nil)
	publishRun(t.Context(), t, "third", []string{"a", "c"}, targets...)
	for _, target := range targets {
		for cell, run := range map[string]string{"a": "third", "b": "first", "c": "third"} {
			expectRun(t, target, cell, run)
		}
	}
}

func TestAnInterruptedPublishMovesEveryTagBack(t *testing.T) {
	registry := pipelinetest.NewRegistry(t)
	publishRun(t.Context(), t, "first", []string{"a", "b"}, registry.Target)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	registry.Deny(interrupt, "PUT b")
	outcomes := publishRun(ctx, t, "second", []string{"a", "b"}, registry.Target)
	if !errors.Is(outcomes[1].Err, context.Canceled) {
		t.Errorf("got the error %v, want an interrupt", outcomes[1].Err)
	}
	expectRun(t, registry.Target, "a", "first")
}

func TestNewTagsWaitForThoseThatCanBeMovedBack(t *testing.T) {
	registry := pipelinetest.NewRegistry(t)
	publishRun(t.Context(), t, "first", []string{"b"}, registry.Target)

	registry.Deny(nil, "PUT b", "DELETE a")
	outcomes := publishRun(t.Context(), t, "second", []string{"a", "b"}, registry.Target)
	expectError(t, outcomes[1].Err, "no tag was moved")
	expectRun(t, registry.Target, "a", "")
}

func TestATagThatCannotBeMovedBackIsNamed(t *testing.T) {
	registry := pipelinetest.NewRegistry(t)
	registry.Deny(nil, "PUT b", "DELETE a")
	outcomes := publishRun(t.Context(), t, "first", []string{"a", "b"}, registry.Target)
	a := outcomes[0]
	b := outcomes[1]

	expectRun(t, registry.Target, "a", "first")
	expectError(t, b.Err, registry.Target+":a names "+a.Digest.String()+", and did not exist before")
	if len(a.Published) != 1 || len(a.Pending) != 0 || len(b.Published) != 0 {
		t.Errorf("published %v and %v", a.Published, b.Published)
	}

	// Another run can finish the job, unless an image is gone.
	registry.Deny(nil)
	held := HeldTag{To: b.Pending[0], Digest: b.Digest}
	absent := HeldTag{To: held.To.WithTag("c"), Digest: digest.FromString("absent")}
	if err := MoveHeldTags(t.Context(), image.Access{}, []HeldTag{held, absent}); err == nil {
		t.Error("an image that is not there was published")
	}
	expectRun(t, registry.Target, "b", "")

	pipelinetest.Check(t, MoveHeldTags(t.Context(), image.Access{}, []HeldTag{held}))
	expectRun(t, registry.Target, "b", "first")
}

func TestAFailedPublishRestoresFlatFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	pipelinetest.Check(t, os.WriteFile("old.sqsh", []byte("old"), 0o640))
	registry := pipelinetest.NewRegistry(t)
	publisher := openAllOrNone(t, registry.Target)
	defer publisher.Close()

	cell := pipelinetest.AcceptedCells("a")[0]
	publication, err := publisher.Publish(t.Context(), cell, pipelinetest.Image(t, pipelinetest.ImageParts{}))
	pipelinetest.Check(t, err)
	// The files are staged directly, so that their content is easy to recognise.
	for _, name := range []string{"old.sqsh", "new.sqsh"} {
		file, err := stageFile(name, func(w io.Writer) error {
			_, err := io.WriteString(w, "new")
			return err
		})
		pipelinetest.Check(t, err)
		to := oci.Reference{Form: oci.Squashfs, Location: name}
		publisher.files.staged[to] = []stagedFile{file}
		publication.Pending = append(publication.Pending, to)
	}

	readOld := func() string {
		content, _ := os.ReadFile("old.sqsh")
		return string(content)
	}
	var atFailure atomic.Value
	registry.Deny(func() { atFailure.Store(readOld()) }, "PUT a")
	publisher.ReleaseHeld(t.Context(), []Publication{publication})

	if atFailure.Load() != "new" || readOld() != "old" {
		t.Errorf("the file held %q at the failure and %q after it", atFailure.Load(), readOld())
	}
	expectFileCount(t, 1)
}
