package install

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// A makeself archive is a shell script followed by one or more tar archives, which may be compressed.
const (
	scriptMagic = "#!"
	// maxMakeselfLines is many times the length of any makeself script.
	maxMakeselfLines = 20_000
)

var (
	// makeselfLineCount matches the length of the script. Older releases of makeself have no variable for it.
	makeselfLineCount = regexp.MustCompile("^\\s*(?:skip=\"|offset=`head -n )(\\d+)")
	makeselfSizes     = regexp.MustCompile(`^filesizes="([\d ]+)"`)

	errNotMakeself = errors.New("it is a script, but not a makeself archive")
)

// readMakeself calls read with each of the archives that follow a makeself script. It does not run the script.
func readMakeself(stream *bufio.Reader, read func(io.Reader) error) error {
	sizes, err := skipMakeselfScript(stream)
	if err != nil {
		return err
	}
	for _, size := range sizes {
		archive := &io.LimitedReader{R: stream, N: size}
		if err := read(archive); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, archive); err != nil {
			return err
		}
		if archive.N > 0 {
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

// skipMakeselfScript reads to the end of the script, and returns the sizes of the archives that it announces.
func skipMakeselfScript(stream *bufio.Reader) ([]int64, error) {
	var sizes []int64
	scriptLines := 0
	for number := 1; number <= maxMakeselfLines; number++ {
		line, err := stream.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			break
		}
		if err != nil {
			return nil, err
		}

		// A number that is too large comes back as the largest, and then fails as a file that is too short does.
		if match := makeselfLineCount.FindSubmatch(line); match != nil && scriptLines == 0 {
			scriptLines, _ = strconv.Atoi(string(match[1]))
		}
		if match := makeselfSizes.FindSubmatch(line); match != nil && sizes == nil {
			for field := range strings.FieldsSeq(string(match[1])) {
				size, _ := strconv.ParseInt(field, 10, 64)
				sizes = append(sizes, size)
			}
		}
		if number == scriptLines && sizes != nil {
			return sizes, nil
		}
	}
	return nil, errNotMakeself
}
