package oci

import (
	"bufio"
	"cmp"
	"errors"
	"io"
)

// readAheadBytes is large enough that the two sides of a stream seldom have to wake each other.
const readAheadBytes = 1 << 20

// readAhead streams what produce writes to use, with each on a core of its own. It returns once both have.
// An error of produce is also what use gets from its reader, after all that was written before.
func readAhead(produce func(io.Writer) error, use func(io.Reader) error) (produceErr, useErr error) {
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		buffer := bufio.NewWriterSize(writer, readAheadBytes)
		writeErr := produce(buffer)
		flushErr := buffer.Flush()
		err := cmp.Or(writeErr, flushErr)
		writer.CloseWithError(err)
		produced <- err
	}()

	useErr = use(bufio.NewReaderSize(reader, readAheadBytes))
	reader.Close()
	produceErr = <-produced
	// A closed pipe means only that use stopped reading early.
	if errors.Is(produceErr, io.ErrClosedPipe) {
		return nil, useErr
	}
	return produceErr, useErr
}
