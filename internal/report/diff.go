package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/compare"
)

// Diff is the JSON report of diff.
type Diff struct {
	Schema int    `json:"schema"`
	A      string `json:"a"`
	B      string `json:"b"`
	compare.Diff
}

// Diff prints what changed, and a verdict.
func (s Stream) Diff(report Diff) {
	s.Changes(report.Diff)
	for _, note := range report.Notes {
		fmt.Fprint(s, paragraph(0, "note: "+note), "\n")
	}
	counts := map[compare.Effect]int{}
	for _, change := range report.ABI {
		counts[change.Effect]++
	}
	summary := Count(len(report.Packages), "package change") + ", " + Count(len(report.ABI), "ABI change")
	if counts[compare.Breaking]+counts[compare.Unknown] > 0 {
		summary += fmt.Sprintf(" (%d breaking, %d not judged)", counts[compare.Breaking], counts[compare.Unknown])
	}
	if cells := report.Cells; cells != nil && len(cells.Removed) > 0 {
		summary += ", " + Count(len(cells.Removed), "cell") + " removed"
	}
	if report.Verdict == compare.Same {
		summary = "no package or ABI differs"
	}
	if report.Verdict == compare.Same && report.Cells != nil {
		summary += " in what the locks hold"
	}
	fmt.Fprintf(s, "%s: %s\n", s.effect(report.Verdict), summary)
}

// Changes prints the packages and then the ABI, once for all the cells that share them. Each part ends in an empty line.
func (s Stream) Changes(diff compare.Diff) {
	var compared []string
	if diff.Cells != nil {
		compared = diff.Cells.Compared
		s.cellList("Cells added", diff.Cells.Added)
		s.cellList("Cells removed, which breaks whatever uses their images", diff.Cells.Removed)
	}
	for _, group := range byCells(diff.Packages, func(change compare.PackageChange) []string { return change.Cells }) {
		s.heading("Packages", group[0].Cells, compared)
		width := 0
		for _, change := range group {
			width = max(width, min(len(change.Name), 24))
		}
		for _, change := range group {
			s.hanging(fmt.Sprintf("  %-10s %-*s ", change.Change, width, oneLine(change.Name)), describeMove(change))
		}
		fmt.Fprintln(s)
	}
	for _, group := range byCells(diff.ABI, func(change compare.ABIChange) []string { return change.Cells }) {
		s.heading("ABI", group[0].Cells, compared)
		for _, change := range group {
			values := paragraph(13, oneLine(fmt.Sprintf("%s: %s -> %s", change.Field, change.From, change.To)))
			fmt.Fprintf(s, "  %s%s%s", s.effect(change.Effect), values[2+len(change.Effect):], paragraph(15, oneLine(change.Reason)))
		}
		fmt.Fprintln(s)
	}
}

// effect colours a word as the status that it amounts to.
func (s Stream) effect(effect compare.Effect) string {
	status := map[compare.Effect]string{compare.Same: "ok", compare.Compatible: "ok", compare.Unknown: "warn", compare.Breaking: "error"}[effect]
	return strings.Replace(s.status(status), status, string(effect), 1)
}

// oneLine also keeps a name from passing for more lines of the report.
func oneLine(text string) string { return strings.ReplaceAll(plain(text), "\n", `\n`) }

// Count words a number of things.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// hanging prints text after a label, or below it if there is no room.
func (s Stream) hanging(label, text string) {
	if text = oneLine(text); len(label)+len(text) <= pageWidth {
		fmt.Fprintln(s, strings.TrimRight(label+text, " "))
	} else {
		fmt.Fprint(s, strings.TrimRight(label, " "), "\n", paragraph(15, text))
	}
}

func (s Stream) cellList(title string, names []string) {
	if len(names) > 0 {
		fmt.Fprint(s, title, ":\n", paragraph(2, strings.Join(names, "\n")), "\n")
	}
}

func describeMove(change compare.PackageChange) string {
	from, to := change.From, change.To
	var text string
	switch {
	case change.Change == compare.Added:
		text = cmp.Or(to.Version, to.File)
	case change.Change == compare.Removed:
		text = cmp.Or(from.Version, from.File)
	case from.Version != to.Version:
		text = cmp.Or(from.Version, "unknown") + " -> " + cmp.Or(to.Version, "unknown")
	case from.File != to.File:
		text = strings.TrimSpace(to.Version + " " + otherFile(from.File, to.File))
	default:
		text = strings.TrimSpace(to.Version + " " + compare.ShortHash(from.SHA256) + " -> " + compare.ShortHash(to.SHA256))
	}
	if slices.Equal(change.Places, []string{compare.ImagePlace}) {
		return text
	}
	return text + " (" + strings.Join(change.Places, ", ") + ")"
}

// otherFile leaves out the parts that two file names start and end with in common.
func otherFile(from, to string) string {
	if path.Ext(from) == ".conda" && path.Ext(to) == ".conda" {
		from, to = strings.TrimSuffix(from, ".conda"), strings.TrimSuffix(to, ".conda")
	}
	a, b := strings.Split(from, "-"), strings.Split(to, "-")
	for min(len(a), len(b)) > 1 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for min(len(a), len(b)) > 1 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return strings.Join(a, "-") + " -> " + strings.Join(b, "-")
}

// byCells groups the changes that the same cells share, the widest first.
func byCells[T any](changes []T, cells func(T) []string) [][]T {
	groups := map[string][]T{}
	for _, change := range changes {
		key := strings.Join(cells(change), " ")
		groups[key] = append(groups[key], change)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b []T) int {
		return cmp.Or(len(cells(b[0]))-len(cells(a[0])), slices.Compare(cells(a[0]), cells(b[0])))
	})
}

func (s Stream) heading(title string, cells, all []string) {
	switch words := wordsOf(cells, all); {
	case len(all) <= 1:
		fmt.Fprintf(s, "%s:\n", title)
	case len(cells) == len(all):
		fmt.Fprintf(s, "%s, in all %d cells:\n", title, len(all))
	case len(cells) > 1 && words != nil:
		fmt.Fprint(s, paragraph(0, fmt.Sprintf("%s, in the %d cells with %s:", title, len(cells), strings.Join(words, " and "))))
	default:
		fmt.Fprint(s, paragraph(0, fmt.Sprintf("%s, in %s:", title, strings.Join(cells, ", "))))
	}
}

// wordsOf returns a few parts of their names that pick out just these cells, or nil if none do.
func wordsOf(cells, all []string) []string {
	if len(cells) == 0 {
		return nil
	}
	matching := func(names, words []string) (matches int) {
		for _, name := range names {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains("-"+name+"-", "-"+word+"-") }) {
				matches++
			}
		}
		return matches
	}
	words := slices.DeleteFunc(strings.Split(cells[0], "-"), func(word string) bool { return matching(cells, []string{word}) < len(cells) })
	if matching(all, words) != len(cells) {
		return nil
	}
	// From the end, so that "mpich" outlasts the version after it.
	for at := len(words) - 1; at >= 0; at-- {
		if fewer := slices.Delete(slices.Clone(words), at, at+1); matching(all, fewer) == len(cells) {
			words = fewer
		}
	}
	return words
}
