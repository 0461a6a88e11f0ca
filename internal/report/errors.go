package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/base/quote"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/report/textfmt"
	"stackbuild/internal/stack"
)

// PrintError prints why a command failed. Errors that were joined are printed one by one.
func PrintError(out Stream, err error) {
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(out, "interrupted")
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			PrintError(out, each)
		}
		return
	}
	if mistakes, ok := errors.AsType[*stack.FileError](err); ok {
		for _, diagnostic := range mistakes.Diagnostics {
			printDiagnostic(out, diagnostic, mistakes.Source)
		}
		return
	}

	message := redact.URLs(err.Error()) + diskAdvice(err.Error())
	fmt.Fprintf(out, "%s: %s\n", out.status("error"), quote.Printable(message))
	if step, ok := errors.AsType[*buildkit.StepError](err); ok {
		for _, line := range step.Lines {
			fmt.Fprintf(out, "  | %.300s\n", quote.Printable(quote.WithoutColors(line)))
		}
	}
	if debuggable, ok := errors.AsType[pipeline.DebuggableError](err); ok {
		fmt.Fprintf(out, "  for a shell in that step, run: %s\n", quote.Printable(debuggable.Command))
	}
}

// diskAdvice returns what to append to an error about a full or read-only disk, or "" for any other error.
// It matches the text, because BuildKit and the solvers do not pass on error numbers.
func diskAdvice(message string) string {
	message = strings.ToLower(message)
	// Such a message already has advice, as that of a failed build step does.
	if strings.Contains(message, "stackbuild_home") {
		return ""
	}
	if strings.Contains(message, syscall.ENOSPC.Error()) || strings.Contains(message, syscall.EDQUOT.Error()) {
		return "; the disk is full: free some, and if it holds the state directory, " +
			"run `stackbuild prune --all` or set STACKBUILD_HOME to a larger one"
	}
	// In stackbuild's messages, a semicolon introduces the fix.
	hasFix := strings.Contains(message, "; ")
	if strings.Contains(message, syscall.EROFS.Error()) && !hasFix {
		return "; if that is the state directory, set STACKBUILD_HOME to one that you can write"
	}
	return ""
}

// printDiagnostic prints an error in a stack file, with the line that it is on.
func printDiagnostic(out Stream, diagnostic *hcl.Diagnostic, source []byte) {
	subject := diagnostic.Subject
	if subject != nil {
		fmt.Fprintf(out, "%s:%d:%d: ", quote.Printable(subject.Filename), subject.Start.Line, subject.Start.Column)
	}
	fmt.Fprintf(out, "%s: %s\n", out.status("error"), quote.Printable(diagnostic.Summary))
	if subject != nil {
		printSourceLine(out, *subject, source)
	}
	out.paragraph(2, diagnostic.Detail)
	fmt.Fprintln(out)
}

// printSourceLine prints the line on which a range starts, and underlines the range with carets.
// HCL's own writer can mark a range only with colour. At most a page's width is shown on each side of the start.
func printSourceLine(out Stream, subject hcl.Range, source []byte) {
	// A tab would put the carets out of line.
	text := strings.ReplaceAll(string(source), "\t", " ")
	start := min(subject.Start.Byte, len(text))
	lineStart := strings.LastIndexByte(text[:start], '\n') + 1

	before := []rune(text[lineStart:start])
	before = before[max(0, len(before)-textfmt.PageWidth):]
	after, _, _ := strings.Cut(text[start:], "\n")
	fmt.Fprintf(out, "%5d | %s%.*s\n",
		subject.Start.Line, quote.Printable(string(before)), textfmt.PageWidth, quote.Printable(after))

	markedBytes := max(0, min(subject.End.Byte-start, len(after)))
	carets := max(1, min(utf8.RuneCountInString(after[:markedBytes]), textfmt.PageWidth))
	fmt.Fprintf(out, "      | %s%s\n", strings.Repeat(" ", len(before)), strings.Repeat("^", carets))
}
