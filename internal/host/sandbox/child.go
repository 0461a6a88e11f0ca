package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/process"
)

// ProcessName is the argv[0] of the child process, which sets the sandbox up.
const ProcessName = "stackbuild-sandbox"

// The exit statuses with which a shell reports that it could not start a command.
const (
	statusCannotExecute = 126
	statusNotFound      = 127
)

// The parent-death signal and capabilities belong to a thread. Only the first thread has the signal,
// so that one must drop the capabilities and run the command, and only init can keep main on it.
func init() {
	if os.Args[0] == ProcessName {
		runtime.LockOSThread()
	}
}

// Main is the main function of the child process. It enters the image and executes the command,
// and returns only if that fails.
func Main() error {
	conn, err := process.ParentConn()
	if err != nil {
		return err
	}
	var request setupRequest
	if err := gob.NewDecoder(conn).Decode(&request); err != nil {
		return err
	}
	failure := enterAndExec(request)
	return gob.NewEncoder(conn).Encode(failure)
}

// enterAndExec replaces this process with the command, so it returns only on failure.
func enterAndExec(request setupRequest) setupFailure {
	err := enterImage(request)
	if errors.Is(err, syscall.EPERM) {
		message := fmt.Sprintf("this machine cannot run images: %v; %s", err, process.ExplainDeniedNamespaces())
		return setupFailure{Message: message}
	}
	if err != nil && errkind.ExitStatus(err) == errkind.ExitUsage {
		return setupFailure{Message: err.Error(), IsUsage: true}
	}
	if err != nil {
		return setupFailure{Message: fmt.Sprintf("set up the image: %v", err)}
	}

	setEnvironment(request.Spec)
	// The capability to mount was needed only for the setup.
	_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	err = execute(request.Args)

	command := request.Args[0]
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return setupFailure{Message: fmt.Sprintf("the image has no command %q", command), Status: statusNotFound}
	}
	return setupFailure{Message: fmt.Sprintf("cannot run %q: %v", command, err), Status: statusCannotExecute}
}

func setEnvironment(spec Spec) {
	for _, variable := range spec.Env {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	if len(spec.Libraries) > 0 {
		// A trailing colon would put the current directory on the library path.
		os.Setenv("LD_LIBRARY_PATH", strings.TrimSuffix(driverDir+":"+os.Getenv("LD_LIBRARY_PATH"), ":"))
	}
}

func execute(args []string) error {
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}
