package fileid

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARecentChangeMakesAnIdentityUnreliable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	written, err := Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	now := time.Unix(0, written.Changed)
	if written.ShowsWritesAfter(now) || !written.ShowsChangesAfter(now.Add(Granularity)) {
		t.Errorf("%+v should become reliable after %s", written, Granularity)
	}

	if err := os.Chtimes(path, time.Time{}, now.Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	backdated, err := Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if !backdated.ShowsWritesAfter(now) || backdated.ShowsChangesAfter(now) {
		t.Errorf("%+v should show a write, but not one that restores the time", backdated)
	}
}
