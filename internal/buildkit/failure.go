package buildkit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/recipe"
)

// maxExcerptLines is how many lines of a failed step's output are shown, not counting a hint.
const maxExcerptLines = 20

// A StepError is a step that ran and failed.
type StepError struct {
	Step   recipe.Name
	Title  string
	Status uint32
	// Lines are the lines of its output that most likely say why.
	Lines []string
}

func (e *StepError) Error() string {
	return fmt.Sprintf("the step %q failed with exit status %d", e.Title, e.Status)
}

// StepFailure returns the error for a failed step. It rejects the stack, unless the output blames the machine.
func StepFailure(step recipe.Step, status uint32, output []string) error {
	failure := &StepError{Step: step.Name, Title: step.Title, Status: status, Lines: ErrorExcerpt(output)}
	if cause := machineProblem(output); cause != "" {
		return fmt.Errorf("%w: %s", failure, cause)
	}
	return errkind.Rejected("%w", failure)
}

var (
	// errorLine matches the lines that report an error, and those with which a test step shows what it starts.
	errorLine = regexp.MustCompile(`(?i)(^|\s)(error|fatal)\b|Error:|segmentation fault|\bsignal\b|` +
		`undefined (symbol|reference)|cannot find -l|selftest failed|killed|^\+ |File ".*selftest`)
	// launcherLine matches a test step's own lines. They say what it started and how that ended, but not why.
	launcherLine = regexp.MustCompile(`^\+ |^error: .* exited with [1-9]\d*$`)
)

// ErrorExcerpt picks the first lines that report an error, because later ones mostly follow from those.
// It adds the first hint. If no line gives a reason, it returns the last lines instead.
func ErrorExcerpt(output []string) []string {
	// A colour code before the word "error" would hide it.
	output = slices.Clone(output)
	for i, line := range output {
		output[i] = quote.WithoutColors(line)
	}

	var excerpt []string
	hasReason := false
	for _, line := range output {
		isError := errorLine.MatchString(line) && !strings.Contains(line, "Warning: ")
		if isError && !slices.Contains(excerpt, line) {
			excerpt = append(excerpt, line)
			hasReason = hasReason || !launcherLine.MatchString(line)
		}
	}
	if !hasReason {
		return output[max(0, len(output)-maxExcerptLines):]
	}

	excerpt = excerpt[:min(len(excerpt), maxExcerptLines)]
	if hint := firstHint(output); hint != "" && !slices.Contains(excerpt, hint) {
		excerpt = append(excerpt, hint)
	}
	return excerpt
}

// firstHint returns the first line in which a recipe's script suggests a fix, or "".
func firstHint(output []string) string {
	for _, line := range output {
		if strings.HasPrefix(line, "hint: ") {
			return line
		}
	}
	return ""
}

// machineProblems are the failures that another machine would not have. The first that matches is reported.
var machineProblems = []struct {
	symptom *regexp.Regexp
	cause   string
}{
	{
		symptom: regexp.MustCompile(`^exec \S+: exec format error`),
		cause: "the builder cannot run programs for the image's platform; " +
			"name one that can with --builder, or install the package qemu-user-static on its machine",
	},
	{
		symptom: regexp.MustCompile(`^runc run failed`),
		cause:   "its container did not start; run `stackbuild doctor`",
	},
	{
		symptom: regexp.MustCompile(`No space left on device|Disk quota exceeded`),
		cause:   "the disk is full; free some, run `stackbuild prune --all`, or set STACKBUILD_HOME to a larger one",
	},
	{
		symptom: regexp.MustCompile(`\bKilled\b|memory exhausted|Cannot allocate memory`),
		cause:   "it seems to have run out of memory; build where more is allowed",
	},
}

// machineProblem says why a step failed if the machine is to blame and not the stack. Otherwise it returns "".
func machineProblem(output []string) string {
	for _, problem := range machineProblems {
		if slices.ContainsFunc(output, problem.symptom.MatchString) {
			return problem.cause
		}
	}
	return ""
}
