package oci

import (
	"errors"
	"io"
	"testing"
)

func TestAnErrorComesAfterWhatWasWrittenBeforeIt(t *testing.T) {
	broken := errors.New("broken")
	var got []byte
	produceErr, useErr := readAhead(func(w io.Writer) error {
		_, _ = io.WriteString(w, "start")
		return broken
	}, func(r io.Reader) (err error) {
		got, err = io.ReadAll(r)
		return err
	})
	if string(got) != "start" || !errors.Is(produceErr, broken) || !errors.Is(useErr, broken) {
		t.Errorf("got %q, with the errors %v and %v", got, produceErr, useErr)
	}
}

func TestAReaderThatStopsEarlyStopsTheProducer(t *testing.T) {
	writeForever := func(w io.Writer) error {
		for {
			if _, err := w.Write(make([]byte, 1000)); err != nil {
				return err
			}
		}
	}
	produceErr, useErr := readAhead(writeForever, func(io.Reader) error { return nil })
	if produceErr != nil || useErr != nil {
		t.Errorf("got the errors %v and %v", produceErr, useErr)
	}
}
