package build

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"stackbuild/internal/base/buildinfo"
	"stackbuild/internal/recipe"
)

// A Phase is one of the consecutive parts of a cell's time.
type Phase struct {
	Name     string
	Duration time.Duration
}

// A phaseTimer times phases that follow one another.
type phaseTimer struct {
	phases []Phase
	// started is when the last of phases began.
	started time.Time
}

// begin ends the current phase and starts the next.
func (t *phaseTimer) begin(name string) {
	t.phases = append(t.finish(), Phase{Name: name})
	t.started = time.Now()
}

// finish ends the current phase, and returns all the phases.
func (t *phaseTimer) finish() []Phase {
	if len(t.phases) > 0 {
		t.phases[len(t.phases)-1].Duration = time.Since(t.started)
	}
	return t.phases
}

// Work is the making of one layer, or the running of one step. These overlap in time.
type Work struct {
	Name string
	// Missed says why the cache did not have it, and is "" if the cache did.
	Missed   string
	Duration time.Duration
}

// A workTimer holds the duration of each layer and step that was not cached. It is safe for concurrent use.
type workTimer struct {
	durations sync.Map
}

func (t *workTimer) record(name recipe.Name, duration time.Duration) {
	t.durations.Store(name, duration)
}

func (t *workTimer) hasRun(name recipe.Name) bool {
	_, ran := t.durations.Load(name)
	return ran
}

func (t *workTimer) durationOf(name recipe.Name) (duration time.Duration, ran bool) {
	stored, ran := t.durations.Load(name)
	if !ran {
		return 0, false
	}
	return stored.(time.Duration), true
}

// A buildSummary says what went into a cell's image. The last one is cached, to explain the next build's cache misses.
type buildSummary struct {
	Program     string
	Ingredients map[recipe.Name]recipe.Ingredients
}

func summaryOf(r recipe.Recipe) buildSummary {
	return buildSummary{Program: buildinfo.BuildID(), Ingredients: r.Ingredients()}
}

// lastBuildKey includes the working directory, because two projects may have cells of the same name.
func lastBuildKey(spec Spec) string {
	dir, _ := os.Getwd()
	return fmt.Sprintf("last-%x", sha256.Sum256([]byte(dir+"\x00"+spec.Name())))
}

// RecordLastBuild makes an artifact the build that the cell's next one is compared with, to explain its cache misses.
func (f *Factory) RecordLastBuild(spec Spec, artifact Artifact) error {
	if artifact.summary.Ingredients == nil {
		// The image was made elsewhere.
		artifact.summary = summaryOf(spec.Recipe)
	}
	return f.workspace.Home.CachePut(lastBuildKey(spec), artifact.summary)
}

// explainWork lists a recipe's layers and steps, slowest first, with the reason for each cache miss.
// After a failure it lists only those that ran, since the rest may have been cached or never reached.
func (f *Factory) explainWork(spec Spec, r recipe.Recipe, timer *workTimer, succeeded bool) []Work {
	current := summaryOf(r)
	previous := &buildSummary{}
	if !f.workspace.Home.CacheGet(lastBuildKey(spec), previous) {
		previous = nil
	}

	var work []Work
	add := func(name recipe.Name, title string) {
		duration, ran := timer.durationOf(name)
		if ran {
			work = append(work, Work{Name: title, Missed: f.whyMissed(name, previous, current), Duration: duration})
		} else if succeeded {
			work = append(work, Work{Name: title})
		}
	}
	for _, l := range r.Layers {
		add(l.Name, "make the layer "+string(l.Name))
	}
	for _, step := range r.Steps {
		add(step.Name, step.Title)
	}

	slices.SortStableFunc(work, func(a, b Work) int { return cmp.Compare(b.Duration, a.Duration) })
	return work
}

// whyMissed says why a layer or a step was not cached. previous is nil if the cell has not been built here before.
func (f *Factory) whyMissed(name recipe.Name, previous *buildSummary, current buildSummary) string {
	if f.options.NoCache {
		return "--no-cache"
	}
	if previous == nil {
		return "the cell's first build here"
	}
	before, existed := previous.Ingredients[name]
	if !existed {
		return "new in the cell"
	}
	if change := current.Ingredients[name].ChangesSince(before); change != "" {
		return change
	}
	if current.Program != previous.Program {
		return "another build of stackbuild"
	}
	return "unchanged, but not in this cache"
}
