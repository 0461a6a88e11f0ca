package prune

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/packages/statedir"
)

const megabyte = 1 << 20

// A fixture is a state directory in which lock files have been tracked for a year.
type fixture struct {
	*testing.T
	home statedir.Dir
}

func newFixture(t *testing.T) fixture {
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	f := fixture{T: t}
	var err error
	f.home, err = statedir.Open()
	f.check(err)
	f.put("locks/since", 0, 365)
	return f
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

var shortHash = regexp.MustCompile(`@.`)

// path returns a path in the state directory. In the name, "@a" stands for the hash "aaa...a".
func (f fixture) path(name string) string {
	expand := func(short string) string { return strings.Repeat(short[1:], 64) }
	return f.home.Path(shortHash.ReplaceAllStringFunc(name, expand))
}

// put writes a file of a given size and age.
func (f fixture) put(name string, megabytes, daysOld int) {
	path := f.path(name)
	content := make([]byte, megabytes*megabyte)
	// Random content keeps the file system from compressing the file.
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	f.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
	f.check(os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -daysOld)))
}

// expect checks which files exist. Each argument is a list of names, separated by spaces.
func (f fixture) expect(kept, gone string) {
	f.Helper()
	for _, name := range strings.Fields(kept) {
		if _, err := os.Stat(f.path(name)); err != nil {
			f.Errorf("%s was removed", name)
		}
	}
	for _, name := range strings.Fields(gone) {
		if _, err := os.Stat(f.path(name)); err == nil {
			f.Errorf("%s was kept", name)
		}
	}
}

func (f fixture) prune(policy Policy) Outcome {
	outcome, err := Prune(f.Context(), f.home, policy, func() { f.Error("it waited") })
	f.check(err)
	return outcome
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	f := newFixture(t)
	f.put("downloads/@a", 2, 9)
	f.put("downloads/@b", 2, 8)
	f.put("downloads/@c", 2, 1)
	f.put("layers/blobs/sha256/@a", 2, 7)
	f.put("downloads/mine.txt", 0, 99)
	f.put("tools/runc", 0, 99)
	statedir.Touch(f.path("downloads/@a"))
	all := "downloads/@a downloads/@b downloads/@c layers/blobs/sha256/@a"
	predicted := f.prune(Policy{MaxSize: 5 * megabyte, DryRun: true})
	f.expect(all, "")
	outcome := f.prune(Policy{MaxSize: 5 * megabyte})
	if outcome.Freed/megabyte != 4 || outcome.Kept/megabyte != 4 || outcome.Freed != predicted.Freed {
		t.Errorf("got %+v after %+v", outcome, predicted)
	}
	f.expect("downloads/@a downloads/@c", "downloads/@b layers/blobs/sha256/@a")
	f.prune(Policy{MaxSize: 5 * megabyte, UnusedSince: time.Now().Add(-time.Hour)})
	f.expect("downloads/@a tools/runc", "downloads/@c")
	f.prune(Policy{All: true})
	f.expect("downloads/mine.txt", all+" tools/runc")
}

func TestALayerThatTheEngineSharesCountsOnce(t *testing.T) {
	f := newFixture(t)
	f.put("layers/blobs/sha256/@a", 2, 9)
	f.put("downloads/@a", 4, 1)
	f.put("engine/overlayfs/snapshot", 1, 0)
	f.check(os.Link(f.path("layers/blobs/sha256/@a"), f.path("engine/overlayfs/blob")))
	if outcome := f.prune(Policy{MaxSize: 5 * megabyte}); outcome.Kept/megabyte != 3 {
		t.Errorf("got %+v", outcome)
	}
	f.expect("layers/blobs/sha256/@a engine/overlayfs", "downloads/@a")
	if outcome := f.prune(Policy{MaxSize: 3 * megabyte}); outcome.Freed/megabyte != 1 {
		t.Errorf("got %+v", outcome)
	}
	f.expect("layers/blobs/sha256/@a", "engine/overlayfs")
}

func TestNothingInUseIsRemoved(t *testing.T) {
	f := newFixture(t)
	build := AcquireStateLock(t.Context(), f.home, 0)
	job := AcquireStateLock(t.Context(), f.home, 0)
	for _, name := range []string{
		"downloads/@a", "tmp/download1", "rootfs/@a/bin/sh", "rootfs/@a-stubs/lib", "rootfs/@b/bin/sh", "logs/new.log",
	} {
		f.put(name, 1, 0)
	}
	job.NarrowToImage(f.path("rootfs/@a"))
	_, err := AcquireStateLock(t.Context(), f.home, 0).ReleaseAndPrune(t.Context())
	f.check(err)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Prune(ctx, f.home, Policy{All: true}, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("prune did not wait: %v", err)
	}
	f.expect("downloads/@a tmp/download1 rootfs/@b", "")

	_, err = build.ReleaseAndPrune(t.Context())
	f.check(err)
	f.expect("rootfs/@a rootfs/@a-stubs logs/new.log", "downloads/@a rootfs/@b")
	_, err = job.ReleaseAndPrune(t.Context())
	f.check(err)
	f.prune(Policy{All: true})
	f.expect("", "rootfs/@a rootfs/@a-stubs rootfs/@a.held logs/new.log tmp/download1")
}

func TestTheFirstCommandRemovesLeftovers(t *testing.T) {
	f := newFixture(t)
	left := "tmp/solve1/file tools/runc.partial/bin rootfs/@a.partial/bin " +
		"uv.partial/wheels layers/.stackbuild-partial-A"
	for _, name := range strings.Fields(left + " tools/uv/bin") {
		f.put(name, 0, 2)
	}
	f.put("layers/.stackbuild-partial-of-another-host", 0, 0)
	AcquireStateLock(t.Context(), f.home, 0)
	f.expect("tools/uv/bin layers/.stackbuild-partial-of-another-host", left)
}

func TestMeasuringIsPutOffOnlyWhileNothingCanBeDue(t *testing.T) {
	const terabyte = 1 << 40
	f := newFixture(t)
	isMeasured := func(limit int64) bool {
		lock := AcquireStateLock(t.Context(), f.home, limit)
		f.put("logs/new.log", 1, 0)
		statedir.Touch(f.home.Logs())
		outcome, err := lock.ReleaseAndPrune(t.Context())
		f.check(err)
		return outcome.Path != ""
	}

	if !isMeasured(terabyte) || isMeasured(terabyte) {
		t.Error("a directory that is far from its limit must be measured once, and not again")
	}
	f.check(os.Chtimes(lastSizeFile(f.home), time.Time{}, time.Now().Add(-2*maxEstimateAge)))
	if !isMeasured(terabyte) {
		t.Error("an old size was trusted")
	}
	if !isMeasured(2 * megabyte) {
		t.Error("a size near a new limit was trusted")
	}
	recordSize(f.home, terabyte, terabyte)
	if isMeasured(terabyte) {
		t.Error("a directory at its limit was measured again, though it has hardly grown")
	}
}
