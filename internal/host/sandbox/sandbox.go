// Package sandbox runs a command in an unpacked image, as the calling user and on the host's network,
// the way HPC runtimes do. It is no security boundary.
//
// view.go decides which of the host's directories the command sees, and binds.go reads those that the user adds.
//
// Up to three processes take part. The parent (sandbox.go) starts a copy of stackbuild in new namespaces. That child
// (child.go) builds the root file system (root.go, mounts.go) and executes the command. If there is a terminal,
// an idle witness (signals.go) helps the parent decide which signals to pass on.
package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/process"
)

// A Spec says what to run.
type Spec struct {
	// RootFS is the directory of the unpacked image.
	RootFS string
	// MountPoint is any directory outside RootFS. Only the sandbox sees what is mounted on it.
	MountPoint string
	View
	Args []string
	// Env has the command's variables. If a name is repeated, the last entry counts.
	Env []string
	// Libraries maps sonames to the host's files that supply them.
	Libraries map[string]string
}

// A setupRequest is what the parent sends to the child. It is not sent as JSON,
// which would change any argument, variable or path that is not UTF-8.
type setupRequest struct {
	Spec
	// EtcDir is the path of the image's /etc, with its symlinks followed.
	EtcDir string
	// EtcFiles replaces files in EtcDir. It is keyed by their paths in the image.
	EtcFiles map[string][]byte
}

// A setupFailure is what the child sends back if the command does not start.
type setupFailure struct {
	Message string
	Status  int
	// IsUsage is set if the user has to change the command line.
	IsUsage bool
}

// Run runs the command and returns its exit status, as a shell would report it.
// With an error, the status is 126 or 127 if the command cannot be executed or found, and otherwise 0.
func Run(spec Spec) (int, error) {
	etcDir, err := resolveIn(spec.RootFS, "/etc")
	if err != nil {
		return 0, fmt.Errorf("find the image's /etc: %w", err)
	}
	request := setupRequest{Spec: spec, EtcDir: etcDir, EtcFiles: etcFiles(spec.RootFS, etcDir, spec.Home)}

	witness, err := startWitness()
	if err != nil {
		return 0, fmt.Errorf("watch the terminal's signals: %w", err)
	}
	defer witness.stop()

	// The child gets its parent-death signal when the thread that started it ends, so that thread must stay alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	signals := catchSignals()
	defer close(signals)
	defer signal.Stop(signals)

	child, conn, err := startChild()
	if err != nil {
		return 0, fmt.Errorf("this machine cannot run images: create namespaces: %w; %s",
			err, process.ExplainDeniedNamespaces())
	}
	defer conn.Close()
	go forwardSignals(signals, child.Process, witness)

	failure := sendRequest(conn, request)
	_ = child.Wait()
	if failure.IsUsage {
		return 0, errkind.Usage("%s", failure.Message)
	}
	if failure.Status == statusNotFound {
		failure.Message += explainHiddenPrograms(spec)
	}
	if failure.Message != "" {
		return failure.Status, errors.New(failure.Message)
	}
	return shellStatus(child.ProcessState), nil
}

// explainHiddenPrograms returns a clause that names a mount over a directory of the image's PATH, if there is one.
func explainHiddenPrograms(spec Spec) string {
	var dirs []string
	for _, variable := range spec.Env {
		if value, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			dirs = filepath.SplitList(value)
		}
	}
	for _, mount := range spec.Mounts {
		for _, dir := range dirs {
			if isWithin(dir, mount.Target) && !isEmptyOrMissing(spec.RootFS+dir) {
				return fmt.Sprintf("; the bind at %s hides the image's %s, so give it another destination",
					mount.Target, dir)
			}
		}
	}
	return ""
}

// startChild starts the child in a new mount namespace. Only root can create one without a user namespace,
// and even root may be unable to, as inside a container.
func startChild() (*exec.Cmd, *net.UnixConn, error) {
	if os.Geteuid() == 0 {
		child := childCommand()
		if conn, err := process.Reexec(child); err == nil {
			return child, conn, nil
		}
	}
	child := childCommand()
	addUserNamespace(child.SysProcAttr)
	conn, err := process.Reexec(child)
	return child, conn, err
}

func childCommand() *exec.Cmd {
	return &exec.Cmd{
		Args:        []string{ProcessName},
		Env:         []string{},
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL},
	}
}

// addUserNamespace lets the child mount file systems, while it keeps the user's own IDs.
func addUserNamespace(attributes *syscall.SysProcAttr) {
	attributes.Cloneflags |= syscall.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
}

// sendRequest returns the child's answer. That is empty if the connection closes without one,
// because the command has started or the child has died. The exit status then tells the rest.
func sendRequest(conn *net.UnixConn, request setupRequest) setupFailure {
	if err := gob.NewEncoder(conn).Encode(request); err != nil {
		return setupFailure{}
	}
	var failure setupFailure
	_ = gob.NewDecoder(conn).Decode(&failure)
	return failure
}

// shellStatus returns a process's exit status, or 128 plus the number of the signal that killed it.
func shellStatus(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
