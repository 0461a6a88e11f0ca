package locking

import (
	"context"
	"sync/atomic"
	"testing"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
)

func TestTheFrameworkIsDownloadedOnceWhileCondaSolves(t *testing.T) {
	p := newProject(t)
	var downloads atomic.Int64
	started, hasStarted := context.WithCancel(t.Context())
	p.onDownload = func(context.Context) {
		downloads.Add(1)
		hasStarted()
	}
	p.conflict = func(request lock.Request, _ map[string]string) *resolve.UnavailableError {
		if request.Kind == lock.Conda {
			<-started.Done()
		}
		return nil
	}
	p.writeStack(`framework = "tensorflow-cpu==2.15.1"`, `python = "3.11"`)
	p.lock(Options{})
	if downloads.Load() != 1 || len(p.measured) != 1 {
		t.Errorf("it made %d downloads, and measured %v", downloads.Load(), p.measured)
	}
}

func TestARefusedCellDoesNotWaitForItsFramework(t *testing.T) {
	for _, failing := range []string{"six", "python"} {
		p := newProject(t)
		wasStarted := false
		p.onDownload = func(ctx context.Context) {
			wasStarted = true
			<-ctx.Done()
		}
		p.conflict = func(_ lock.Request, chosen map[string]string) *resolve.UnavailableError {
			if chosen[failing] != "" {
				return &resolve.UnavailableError{Reason: "it conflicts", Package: failing}
			}
			return nil
		}
		p.writeStack(`framework = "tensorflow-cpu==2.15.1"`, `python = "3.11"`, `packages = ["six"]`)
		cell := p.plan(Options{Measure: true}).Cells[0]
		// A conflict among the wheels is found before the download begins.
		if cell.Build != nil || wasStarted != (failing == "python") {
			t.Errorf("%s: the cell is %s, and a download was started: %t", failing, cell.Verdict(), wasStarted)
		}
	}
}
