package targets

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"stackbuild/internal/audit"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/errkind"
)

// ErrUnknownKind says that a file or a directory is nothing that can be audited.
var ErrUnknownKind = errors.New("not an image, a root filesystem, a conda prefix, a virtualenv or a wheel")

// openDirectory opens an unpacked root filesystem, or a Python environment on this machine.
// If program names one of the directory's interpreters, the directory is taken for an environment.
func openDirectory(name, program string, job map[string]string) (*openTarget, error) {
	dir, err := realPath(name)
	if err != nil {
		return nil, errkind.Usage("%w", err)
	}
	host := rootfs.OnDisk("/")
	content := rootfs.OnDisk(dir)
	variables := jobenv.Apply(job, nil)

	interpreter := filepath.Join(dir, "bin", program)
	if !host.IsFile(interpreter) {
		interpreter = ""
	}
	_, hasPython := inventory.PythonAt(host, dir, interpreter)
	isEnvironment := interpreter != "" || content.IsDir("/conda-meta") || content.IsFile("/pyvenv.cfg")

	if !isEnvironment && looksLikeRoot(content, hasPython) {
		return &openTarget{Target: audit.Target{Root: content, Variables: variables}}, nil
	}
	if isEnvironment || hasPython {
		target := audit.Target{Root: host, Prefix: dir, Python: interpreter, Variables: variables}
		return &openTarget{Target: target}, nil
	}

	if _, err := os.ReadDir(dir); errors.Is(err, fs.ErrPermission) {
		return nil, errkind.Usage("%w", err)
	}
	return nil, errkind.Usage("%s is %w; for an environment, give the directory that holds bin/python",
		name, ErrUnknownKind)
}

// looksLikeRoot reports whether a directory has /etc, and either /usr or a loader and no bin/python.
func looksLikeRoot(content *rootfs.Root, hasPython bool) bool {
	if !content.IsDir("/etc") {
		return false
	}
	return content.IsDir("/usr") || !hasPython && len(content.Glob("/", "lib*/ld-*")) > 0
}

// realPath returns an absolute path without symlinks.
func realPath(name string) (string, error) {
	// Symlinks come first, because Abs would clean away a ".." that follows one.
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	absolute, err := filepath.Abs(resolved)
	if err != nil {
		return "", err
	}
	// The working directory may have symlinks of its own.
	return filepath.EvalSymlinks(absolute)
}
