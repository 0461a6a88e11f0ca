package matrix

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/report/textfmt"
	"stackbuild/internal/stack"
)

// maxPageCases limits the failed cases that the page shows for one test.
const maxPageCases = 20

// describeLaunch says how a test was started, as in "2 ranks under mpirun".
func describeLaunch(test build.TestResult) string {
	if test.Launcher == stack.None {
		return "1 process"
	}
	return textfmt.Count(test.Ranks, "rank") + " under " + test.Launcher
}

// countCases says what became of a test's cases, as in "1 failed, 12 passed".
func countCases(test build.TestResult) string {
	var counts []string
	for _, status := range []build.TestStatus{build.TestFailed, build.TestPassed, build.TestSkipped} {
		if count := len(casesWith(status, test)); count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", status))
		}
	}
	return strings.Join(counts, ", ")
}

func casesWith(status build.TestStatus, test build.TestResult) []build.TestCase {
	return slices.DeleteFunc(slices.Clone(test.Cases), func(c build.TestCase) bool { return c.Status != status })
}

// shownFailures returns the failed cases that the page shows.
func shownFailures(test build.TestResult) []build.TestCase {
	return firstN(casesWith(build.TestFailed, test), maxPageCases)
}

// junitCasesOf returns a case for each of a cell's tests, followed by one for each case of its suite.
func junitCasesOf(cell Cell) []junitCase {
	// A stack with one cell gives it its own name, and has a suite of that name already.
	class := cell.Name + ".tests"
	var cases []junitCase
	timesSeen := map[string]int{}
	for _, test := range cell.Tests {
		// A test block may have the name of a built-in test, and CI systems show only one case of each name.
		name := test.Name + " (" + describeLaunch(test) + ")"
		timesSeen[name]++
		if timesSeen[name] > 1 {
			name += fmt.Sprintf(" #%d", timesSeen[name])
		}

		whole := junitCase{Name: name, Class: class, Seconds: test.Seconds}
		whole.setStatus(test.Status, test.Message, strings.Join(test.Excerpt, "\n"))
		cases = append(cases, whole)

		for _, c := range test.Cases {
			part := junitCase{Name: c.Name, Class: class + "." + test.Name, Seconds: c.Seconds}
			part.setStatus(c.Status, c.Message, c.Details)
			cases = append(cases, part)
		}
	}
	return cases
}

func (c *junitCase) setStatus(status build.TestStatus, message, details string) {
	problem := &junitProblem{Message: cleanOutput(message), Text: cleanOutput(details)}
	if status == build.TestFailed {
		c.Failure = problem
	}
	if status == build.TestSkipped {
		c.Skipped = problem
	}
}
