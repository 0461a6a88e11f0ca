package pipeline

import (
	"errors"
	"io"
	"strings"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/stack"
)

// A maskedError has a cell's secrets taken out of its message.
type maskedError struct {
	message string
	cause   error
}

func (e maskedError) Error() string { return e.message }

func (e maskedError) Unwrap() error { return e.cause }

// maskError hides a cell's secrets in an error, and in the output of a failed step.
func maskError(declared stack.Cell, err error) error {
	if err == nil {
		return nil
	}
	masker := declared.Masker()
	if failed, ok := errors.AsType[*buildkit.StepError](err); ok {
		for i, line := range failed.Lines {
			failed.Lines[i] = masker.Replace(line)
		}
	}
	if message := masker.Replace(err.Error()); message != err.Error() {
		return maskedError{message, err}
	}
	return err
}

// A maskedLog hides a cell's secrets in a log that is written a line at a time.
type maskedLog struct {
	masker *strings.Replacer
	log    io.Writer
}

func (m maskedLog) Write(line []byte) (int, error) {
	_, err := io.WriteString(m.log, m.masker.Replace(string(line)))
	return len(line), err
}
