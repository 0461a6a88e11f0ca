package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"
)

// A submission is one use of a scheduler's command, which stays in the foreground until its job ends.
type submission struct {
	args  []string
	stdin io.Reader
	// dir is the working directory, or "" for that of this process.
	dir string
}

// submit returns the command's standard output, even if it fails. If ctx ends first, the job is cancelled.
func (m Machine) submit(ctx context.Context, j job, s submission) (string, error) {
	command := j.scheduler().command
	var stdout bytes.Buffer
	stderrReader, stderrWriter := io.Pipe()
	cmd := exec.CommandContext(ctx, m.findProgram(command), s.args...)
	cmd.Dir = s.dir
	cmd.Env = m.envOutsideJob()
	cmd.Stdin = s.stdin
	cmd.Stdout = &stdout
	cmd.Stderr = stderrWriter
	// The command gets SIGTERM, because after SIGKILL it would leave its job in the queue.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = m.Timeout

	showLine := func(line string) { j.Progress(j.partition + ": " + line) }
	stderrTail := make(chan string)
	go func() { stderrTail <- forwardLines(stderrReader, showLine) }()

	err := cmd.Run()
	stderrWriter.Close()
	tail := <-stderrTail
	if err != nil {
		err = errors.New(cmp.Or(tail, command+": "+err.Error()))
	}
	return stdout.String(), err
}

// forwardLines passes each line that is not blank to show, and returns the last few for an error message.
func forwardLines(from io.Reader, show func(string)) string {
	const tailLines = 3

	var tail []string
	scanner := bufio.NewScanner(from)
	for scanner.Scan() {
		line := strings.TrimSpace(scanner.Text())
		if line == "" {
			continue
		}
		show(line)
		tail = append(tail, line)
		if len(tail) > tailLines {
			tail = tail[1:]
		}
	}

	// The scanner stops at a line that is too long, and the writer must not block.
	_, _ = io.Copy(io.Discard, from)
	return strings.Join(tail, "; ")
}
