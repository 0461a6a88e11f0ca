package matrix

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/base/set"
	"stackbuild/internal/compare"
	"stackbuild/internal/report/textfmt"
)

const (
	timeLayout = "2006-01-02 15:04 UTC"
	// maxExcerptBytes limits each error or list of changes in a view. report.json has them in full.
	maxExcerptBytes = 4000
)

// stateSymbols distinguish the states without colour.
var stateSymbols = map[State]string{
	stateBuilt:   "✓",
	stateCached:  "=",
	stateFailed:  "✕",
	stateRefused: "⊘",
	stateSkipped: "…",
}

// A stateCount is the number of cells in one state.
type stateCount struct {
	State State
	Cells int
}

// stateCounts leaves out the states that no cell is in.
func (r Report) stateCounts() []stateCount {
	var counts []stateCount
	for _, state := range allStates {
		if n := len(r.namesInState(state)); n > 0 {
			counts = append(counts, stateCount{State: state, Cells: n})
		}
	}
	return counts
}

// headline counts the cells, as in "3 cells: 2 built, 1 failed".
func (r Report) headline() string {
	total := textfmt.Count(len(r.Cells), "cell")
	var counts []string
	for _, count := range r.stateCounts() {
		counts = append(counts, fmt.Sprintf("%d %s", count.Cells, count.State))
	}
	if len(counts) == 0 {
		return total
	}
	return total + ": " + strings.Join(counts, ", ")
}

// outcome sums up the whole report in a word.
func (r Report) outcome() string {
	switch {
	case len(r.namesInState(stateFailed)) > 0 || r.PublishError != "":
		return "failed"
	case r.Failure() != nil:
		return "incomplete"
	}
	return "passed"
}

// title names the stacks.
func (r Report) title() string {
	var stacks []string
	for _, cell := range r.Cells {
		stacks = append(stacks, cell.Stack)
	}
	return cmp.Or(shortList(set.Sorted(stacks)), "stackbuild")
}

// subtitle says when the run started, how long it took, and which shards it covers.
func (r Report) subtitle() string {
	text := "Started " + r.Started.Format(timeLayout)
	// The end is unknown if the clock was set back, or if release 0.1.0 merged builds that had not planned.
	if !r.Finished.Before(r.Started) {
		text += ", took " + formatDuration(r.Finished.Sub(r.Started).Seconds())
	}
	switch {
	case r.ShardCount == 1:
		return text
	case !r.Merged:
		return fmt.Sprintf("%s, shard %d/%d", text, r.Shards[0], r.ShardCount)
	}
	return fmt.Sprintf("%s, %d of %d shards", text, len(r.Shards), r.ShardCount)
}

// shownNotes returns the stored notes, and one about any tags that are still held back.
func (r Report) shownNotes() []string {
	held := len(r.heldTags())
	if held == 0 || r.PublishError != "" {
		return r.Notes
	}
	note := "all-or-none holds back " + textfmt.Count(held, "tag") + " until every cell of the matrix has passed"
	return append(slices.Clone(r.Notes), note)
}

// needsAttention reports whether a view should show the cell's details without being asked.
func (c Cell) needsAttention() bool {
	return c.failed() || c.Regression != nil
}

// Cause says why a cell has no image, or returns "" if it has one.
func (c Cell) Cause() string {
	switch c.State() {
	case stateFailed:
		return excerpt(c.Error)
	case stateSkipped:
		return excerpt(cmp.Or(c.Error, "not built: the run stopped first, or --strict held it back"))
	case stateRefused:
		var reasons []string
		for _, finding := range abi.Select(c.Findings, abi.Error) {
			reasons = append(reasons, "["+finding.Rule+"] "+finding.Message)
		}
		return excerpt(strings.Join(reasons, "\n"))
	}
	return ""
}

// details returns the cause, the error excerpt from the log, and the inputs that differ from when the cell passed.
func (c Cell) details() string {
	text := c.Cause()
	if len(c.Output) > 0 {
		text += "\n" + excerpt("| "+strings.Join(c.Output, "\n| "))
	}
	if c.Regression != nil {
		text += "\n\nIt passed on the earlier night. Since then:\n" + excerpt(c.Regression.String())
	}
	return text
}

// String lists the inputs that differ, in the format of `stackbuild diff`.
func (r Regression) String() string {
	var text strings.Builder
	text.WriteString(textfmt.Changes(compare.Diff{Packages: r.Packages, ABI: r.ABI}, textfmt.Palette{}))
	if len(r.Stack.Removed)+len(r.Stack.Added) > 0 {
		text.WriteString("Stack:\n")
	}
	for _, line := range r.Stack.Removed {
		text.WriteString("  - " + line + "\n")
	}
	for _, line := range r.Stack.Added {
		text.WriteString("  + " + line + "\n")
	}
	text.WriteString(strings.Join(r.Other, "\n"))
	return strings.TrimSpace(text.String())
}

// A CellList is the names of some cells, under a title.
type CellList struct {
	Title string
	Names []string
}

// Lists returns the lists of a comparison that are not empty.
func (c Comparison) Lists() []CellList {
	lists := []CellList{
		{Title: "Broken", Names: c.Broken},
		{Title: "Still failing", Names: c.StillFailing},
		{Title: "Fixed", Names: c.Fixed},
		{Title: "New image", Names: c.Changed},
		{Title: "Added", Names: c.Added},
		{Title: "Removed", Names: c.Removed},
	}
	return slices.DeleteFunc(lists, func(list CellList) bool { return len(list.Names) == 0 })
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// cleanOutput removes a compiler's colours, normalizes line endings and replaces other control characters.
func cleanOutput(text string) string {
	return quote.Printable(lineEndings.Replace(quote.WithoutColors(text)))
}

// truncate cleans text and cuts it to about maxBytes.
func truncate(text string, maxBytes int) string {
	text = cleanOutput(text)
	if len(text) <= maxBytes {
		return text
	}
	kept := strings.ToValidUTF8(text[:maxBytes], "")
	// Half of a command may do something else than the whole, so one that is cut is left out.
	if start := strings.LastIndexByte(kept, '`'); strings.Count(kept, "`")%2 == 1 {
		rest, _, _ := strings.Cut(text[start+1:], "\n")
		if strings.Contains(rest, "`") {
			kept = kept[:start]
		}
	}
	return kept + "…"
}

func excerpt(text string) string {
	return truncate(text, maxExcerptBytes)
}

// shortList joins the first few items, and counts the rest.
func shortList(items []string) string {
	const maxItems = 5
	if len(items) > maxItems {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxItems], ", "), len(items)-maxItems)
	}
	return strings.Join(items, ", ")
}

func formatDuration(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second)).Round(time.Second)
	switch {
	case seconds < 10:
		return fmt.Sprintf("%.1f s", seconds)
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
}
