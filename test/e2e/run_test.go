//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stackbuild/internal/base/errkind"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

func TestAContainedRunPassesOnlyTheNamedVariablesAndReturnsTheStatus(t *testing.T) {
	t.Parallel()
	m := machineThatRan(t)
	const script = `echo "$MINE ${OTHER-unset} $HOME" >written; touch /usr/x; exit 7`
	m.WithEnv("OTHER=kept out", "MINE=passed").
		Start(t, "run", "--contain", "-e", "MINE", harness.CPUImage, "--", "sh", "-c", script).
		Expect(7, "Read-only")
	check.Equal(t, strings.Fields(m.Read("written")), []string{"passed", "unset", "/run/home"})

	m.Run(t, harness.CPUImage, "nope").Expect(127, `no command "nope"`)
	m.Start(t, "run", harness.CPUImage, "python", "-c", "1").Expect(errkind.ExitUsage, "put -- before the command")
}

func TestRunUnderNohupIgnoresHangupAndForwardsTerminate(t *testing.T) {
	t.Parallel()
	m := machineThatRan(t).WithWrapper("nohup")
	run := m.Run(t, harness.CPUImage, "sh", "-c", "kill -HUP $$ $PPID; sleep 1; echo ready >&2; exec sleep 600")
	run.WaitForProgress("ready")
	check.NoError(t, run.Signal(syscall.SIGTERM))
	run.Expect(128 + int(syscall.SIGTERM))
}

// guestProgram compiles testdata/guest, and returns the content of the executable.
var guestProgram = sync.OnceValue(func() string {
	path := harness.WorkspacePath("guest")
	if output, err := exec.Command("go", "build", "-o", path, "./testdata/guest").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build the guest: %v\n%s", err, output))
	}
	return harness.ReadFile(path)
})

// writeGuestImage writes an image with /guest and more files, and returns its reference.
// A content that starts with "-> " makes a symlink.
func writeGuestImage(t *testing.T, moreFiles map[string]string) string {
	t.Helper()
	files := map[string]string{"guest": guestProgram()}
	maps.Copy(files, moreFiles)

	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for name, content := range files {
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		check.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		check.Must(archive.Write([]byte(content)))
	}
	check.NoError(t, archive.Close())
	return harness.WriteRawImage(t, buffer.Bytes())
}

func TestRunFollowsAnImagesLinksInsideTheImage(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	hostDir := t.TempDir()
	for _, files := range []map[string]string{
		{"etc": "-> " + hostDir},
		{"etc": "-> ../../../../../../../.." + hostDir},
		{"etc": "-> /var/settings", "var/settings": "-> " + hostDir},
	} {
		m.Run(t, writeGuestImage(t, files), "/guest", "show", "/etc/passwd").Expect(0, "/run/home")
		check.Empty(t, check.Must(os.ReadDir(hostDir)))
	}

	withMovedEtc := writeGuestImage(t, map[string]string{
		"etc":            "-> /usr/etc",
		"usr/etc/passwd": "daemon:x:1",
		"usr/etc/issue":  "the image's own",
	})
	m.Run(t, withMovedEtc, "/guest", "show", "/etc/passwd", "/etc/issue").
		Expect(0, "/run/home", "daemon:x:1", "the image's own")
}

func TestRunHidesNothingWithTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	m.Write(t, "mine", "from the host")

	// The image has a file where the working directory would be mounted.
	inTheWay := strings.Split(m.Dir, "/")[1] + "/file"
	guest := writeGuestImage(t, map[string]string{inTheWay: ""})
	m.Run(t, guest, "/guest", "show", "mine").Expect(0, "in /work.", "from the host")

	// The second choice is taken too.
	guest = writeGuestImage(t, map[string]string{inTheWay: "", "work/model": "from the image"})
	m.Run(t, guest, "/guest", "show", "mine", "/work/model").
		Expect(0, "in /run/work.", "from the host", "from the image")
}

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard = check.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { keyboard.Close() })

	check.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number := check.Must(unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN))
	terminal = check.Must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestRunInATerminalDeliversEachInterruptOnce(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	guest := writeGuestImage(t, nil)
	for _, source := range []string{"kill", "Ctrl-C"} {
		keyboard, terminal := openTerminal(t)
		var stderr harness.Buffer
		run := m.Command(t, "run", guest, "--", "/guest", "count-interrupts")
		run.Stdin = terminal
		run.Stderr = &stderr
		run.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		check.NoError(t, run.Start())

		deadline := time.Now().Add(time.Minute)
		for !strings.Contains(stderr.String(), "ready") {
			if time.Now().After(deadline) {
				t.Fatalf("the command did not start:\n%s", &stderr)
			}
			time.Sleep(20 * time.Millisecond)
		}

		if source == "kill" {
			check.NoError(t, run.Process.Signal(os.Interrupt))
		} else {
			check.Must(keyboard.WriteString("\x03"))
		}
		_ = run.Wait()
		if count := run.ProcessState.ExitCode(); count != 1 {
			t.Errorf("%s interrupted the command %d times:\n%s", source, count, &stderr)
		}
	}
}
