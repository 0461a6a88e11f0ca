package build

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
)

// A testRun is an entry of [recipe.TestResults].
type testRun struct {
	TestResult
	ExitStatus uint32 `json:"exit_status"`
	// Log is the end of what a failed test printed.
	Log []string `json:"log"`

	step recipe.Step
}

func (r testRun) failed() bool {
	return r.Status == TestFailed
}

// readTestRuns returns what became of the tests of some steps.
func readTestRuns(outputs *layer.Tree, steps []recipe.Step) ([]testRun, error) {
	var all []testRun
	for _, step := range steps {
		var runs []testRun
		if err := readStepReport(outputs, step, recipe.TestResults, &runs); err != nil {
			return nil, err
		}
		for _, run := range runs {
			run.step = step
			all = append(all, run)
		}
	}
	return all, nil
}

// passedTests returns the tests for an image's manifest.
func passedTests(outputs *layer.Tree, r recipe.Recipe) ([]abi.Test, error) {
	var all []abi.Test
	for _, step := range r.TestSteps() {
		var tests []abi.Test
		if err := readStepReport(outputs, step, recipe.TestReport, &tests); err != nil {
			return nil, err
		}
		for _, test := range tests {
			all = append(all, step.Describe(test))
		}
	}
	if len(all) == 0 {
		return nil, errkind.Rejected("the test step reported no test")
	}
	return all, nil
}

func readStepReport(outputs *layer.Tree, step recipe.Step, file string, report any) error {
	text, err := outputs.ReadFile(outputDir(step.Name) + file)
	if err == nil {
		err = json.Unmarshal(text, report)
	}
	if err != nil {
		return fmt.Errorf("read the report of the step %q: %w", step.Title, err)
	}
	return nil
}

// repeatCachedFailures runs a test step again if BuildKit's cache says that it failed. Such a step exits with 0,
// so it is cached like any other, but its failure may have been one of timing or of memory.
func (j *job) repeatCachedFailures(ctx context.Context, b *buildState, log io.Writer) error {
	outputs := b.outputs
	runs, err := readTestRuns(outputs, b.recipe.TestSteps())
	if err != nil {
		return err
	}
	var stale []recipe.Name
	for _, run := range runs {
		if run.failed() && !j.work.hasRun(run.step.Name) {
			stale = append(stale, run.step.Name)
		}
	}
	if len(stale) == 0 {
		return nil
	}

	for _, name := range outputs.Paths() {
		isIn := func(step recipe.Name) bool { return strings.HasPrefix(name, outputDir(step)+"/") }
		if slices.ContainsFunc(stale, isIn) {
			outputs.Remove(name)
		}
	}
	return j.solve(ctx, b.recipe.Repeating(stale), b.layers, j.cachesToRead(), log, outputs)
}

// checkTests returns the results of a cell's tests, with an error if any failed.
// It keeps their outputs in the directory dir.
func (j *job) checkTests(ctx context.Context, r recipe.Recipe, outputs *layer.Tree, dir string) ([]TestResult, error) {
	runs, err := readTestRuns(outputs, r.TestSteps())
	if err != nil {
		return nil, err
	}

	masker := j.spec.Cell.Declared.Masker()
	hide := func(text string) string { return redact.URLs(masker.Replace(text)) }
	var results []TestResult
	for i := range runs {
		run := &runs[i]
		run.hideSecrets(hide)
		// Whether the imports passed is for a rule to say.
		if run.step.Name == recipe.ImportsStep && !run.failed() {
			continue
		}
		run.Outputs, err = keepOutputs(ctx, outputs, run.step, filepath.Join(dir, run.Name))
		if err != nil {
			return nil, fmt.Errorf("keep the outputs of the test %s: %w", run.Name, err)
		}
		if run.failed() {
			run.Excerpt = run.excerpt()
		}
		results = append(results, run.TestResult)
	}
	return results, testFailure(runs)
}

func (r *testRun) hideSecrets(hide func(string) string) {
	r.Message = hide(r.Message)
	for i, line := range r.Log {
		r.Log[i] = hide(line)
	}
	for i, c := range r.Cases {
		r.Cases[i].Name, r.Cases[i].Message, r.Cases[i].Details = hide(c.Name), hide(c.Message), hide(c.Details)
	}
}

// keepOutputs writes the files that a test step kept to a directory.
func keepOutputs(ctx context.Context, outputs *layer.Tree, step recipe.Step, dir string) ([]TestOutput, error) {
	kept := outputs.Subtree(outputDir(step.Name) + recipe.TestOutputs)
	var files []TestOutput
	for _, name := range kept.Paths() {
		if entry, _ := kept.Get(name); entry.Type == tar.TypeReg {
			files = append(files, TestOutput{Name: name[1:], Path: filepath.Join(dir, name)})
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return files, kept.Extract(ctx, dir)
}

// maxListedCases limits the failed cases that an error lists for one test.
const maxListedCases = 10

// excerpt returns the lines that say why a test failed: its failed cases, or else the errors in its log.
func (r testRun) excerpt() []string {
	var lines []string
	for _, c := range r.Cases {
		if c.Status == TestFailed {
			lines = append(lines, fmt.Sprintf("FAILED %s: %s", c.Name, c.Message))
		}
	}
	if len(lines) == 0 {
		return buildkit.ErrorExcerpt(r.Log)
	}
	if hidden := len(lines) - maxListedCases; hidden > 0 {
		lines = append(lines[:maxListedCases], fmt.Sprintf("and %d more", hidden))
	}
	return append(lines, "error: "+r.Message)
}

// testFailure returns one error for all the failed tests, or nil. It wraps the [buildkit.StepError] of the first.
// Only the first failure in each step is shown, because the later ones mostly have the same cause.
func testFailure(runs []testRun) error {
	failed := slices.DeleteFunc(slices.Clone(runs), func(run testRun) bool { return !run.failed() })
	failed = slices.CompactFunc(failed, func(a, b testRun) bool { return a.step.Name == b.step.Name })
	if len(failed) == 0 {
		return nil
	}

	first := failed[0]
	err := buildkit.StepFailure(first.step, first.ExitStatus, first.Log)
	stepErr, _ := errors.AsType[*buildkit.StepError](err)
	stepErr.Lines = slices.Clone(first.Excerpt)
	if len(failed) == 1 {
		return err
	}

	var others []string
	for _, run := range failed[1:] {
		others = append(others, strconv.Quote(run.step.Title))
		stepErr.Lines = slices.Concat(stepErr.Lines, []string{"", run.step.Title + ":"}, run.Excerpt)
	}
	return fmt.Errorf("%w, and so did %s", err, strings.Join(others, ", "))
}
