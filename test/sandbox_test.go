package test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sys/unix"
)

// guestImage writes an image with /guest and some more files. A content that starts with "-> " makes a link.
func (m machine) guestImage(t *testing.T, files map[string]string) string {
	t.Helper()
	guest := filepath.Join(workspace, "guest")
	if output, err := exec.Command("go", "build", "-o", guest, "./testdata/guest").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	files["guest"] = string(must(os.ReadFile(guest)))
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for name, text := range files {
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			check(t, archive.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}))
		must(archive.Write([]byte(text)))
	}
	check(t, archive.Close())
	built := must(mutate.AppendLayers(empty.Image, static.NewLayer(content.Bytes(), types.OCIUncompressedLayer)))
	dir := t.TempDir()
	check(t, must(layout.Write(dir, empty.Index)).AppendImage(built))
	return "oci:" + dir
}

func TestRunFollowsAnImagesLinksInsideTheImage(t *testing.T) {
	m := newMachine(t)
	hostDir := t.TempDir()
	for _, files := range []map[string]string{
		{"etc": "-> " + hostDir},
		{"etc": "-> ../../../../../../../.." + hostDir},
		{"etc": "-> /var/settings", "var/settings": "-> " + hostDir},
	} {
		m.start(t, "run", m.guestImage(t, files), "--", "/guest", "show", "/etc/passwd").expect(0, "/run/home")
		expectEqual(t, len(must(os.ReadDir(hostDir))), 0)
	}
	moved := m.guestImage(t, map[string]string{"etc": "-> /usr/etc", "usr/etc/passwd": "daemon:x:1", "usr/etc/issue": "the image's own"})
	m.start(t, "run", moved, "--", "/guest", "show", "/etc/passwd", "/etc/issue").expect(0, "/run/home", "daemon:x:1", "the image's own")
}

func TestRunHidesNothingWithTheWorkingDirectory(t *testing.T) {
	m := newMachine(t)
	m.write(t, "mine", "from the host")
	// The image has files where the working directory would go.
	top := strings.Split(m.dir, "/")[1]
	m.start(t, "run", m.guestImage(t, map[string]string{top + "/file": ""}), "--", "/guest", "show", "mine").
		expect(0, "in /work.", "from the host")
	withWork := m.guestImage(t, map[string]string{top + "/file": "", "work/model": "from the image"})
	m.start(t, "run", withWork, "--", "/guest", "show", "mine", "/work/model").expect(0, "in /run/work.", "from the host", "from the image")
}

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard = must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { keyboard.Close() })
	check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN))
	terminal = must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestRunInATerminalDeliversEachInterruptOnce(t *testing.T) {
	m := newMachine(t)
	guest := m.guestImage(t, map[string]string{})
	for _, source := range []string{"kill", "Ctrl-C"} {
		keyboard, terminal := openTerminal(t)
		run := &invocation{Cmd: exec.CommandContext(t.Context(), program(), "run", guest, "--", "/guest", "count-interrupts")}
		run.Dir = m.dir
		run.Env = append(os.Environ(), m.env...)
		run.Stdin = terminal
		run.Stderr = &run.stderr
		run.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		check(t, run.Start())
		for deadline := time.Now().Add(time.Minute); !strings.Contains(run.stderr.String(), "ready"); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the command did not start:\n%s", &run.stderr)
			}
		}
		if source == "kill" {
			check(t, run.Process.Signal(os.Interrupt))
		} else {
			must(keyboard.WriteString("\x03"))
		}
		_ = run.Wait()
		if count := run.ProcessState.ExitCode(); count != 1 {
			t.Errorf("%s interrupted the command %d times:\n%s", source, count, &run.stderr)
		}
	}
}
