package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Where the home and working directories are if they cannot keep their own paths.
const (
	fallbackHome    = "/run/home"
	fallbackWorkDir = "/work"
	// lastResortWorkDir is for an image that has a /work of its own.
	lastResortWorkDir = "/run/work"
)

var temporaryDirs = []string{"/tmp", "/var/tmp"}

// A Host says what the user has, and wants to see in the sandbox.
type Host struct {
	// WorkDir is the absolute path of the current directory.
	WorkDir string
	// Home is the user's home directory. It need not exist.
	Home string
	// Binds are the result of ParseBinds.
	Binds []Mount
	// Contain leaves out the home directory and the temporary directories.
	Contain bool
}

// A View is what a command sees of the host's files.
type View struct {
	// Mounts are made in this order.
	Mounts []Mount
	// WorkDir and Home are paths in the sandbox.
	WorkDir string
	Home    string
	// HasTemporaryHome is set if Home has to be an empty directory, although the view is not contained.
	HasTemporaryHome bool
	// Contained makes /tmp, /var, the home directory and the image's empty directories writable, and discards
	// what is written to them. Otherwise only the mounts are writable.
	Contained bool
}

// NewView decides where the host's directories appear in an unpacked image. Only a bind may hide the image's files.
// It also returns notes on whatever is not where the user would expect it.
func NewView(rootFS string, host Host) (View, []string) {
	b := viewBuilder{rootFS: rootFS, host: host, view: View{Home: fallbackHome, Contained: host.Contain}}
	if host.Contain {
		b.addContainedWorkDir()
	} else {
		b.addTemporaryDirs()
		b.addHome()
		b.addWorkDir()
	}
	b.view.Mounts = append(b.view.Mounts, host.Binds...)
	return b.view, b.notes
}

// Shares reports whether an absolute path leads to the same file in the sandbox as on the host.
func (v View) Shares(path string) bool {
	path = filepath.Clean(path)
	return exists(path) && v.keepsPath(path) && v.keepsPath(realPath(path))
}

// keepsPath reports whether the last mount over a path has the same source and target.
func (v View) keepsPath(path string) bool {
	for _, mount := range slices.Backward(v.Mounts) {
		if isWithin(path, mount.Target) {
			return mount.Source == mount.Target
		}
	}
	return isWithinAny(path, hostDirs)
}

type viewBuilder struct {
	rootFS string
	host   Host
	view   View
	notes  []string
}

func (b *viewBuilder) add(mount Mount) {
	b.view.Mounts = append(b.view.Mounts, mount)
}

func (b *viewBuilder) addTemporaryDirs() {
	for _, dir := range temporaryDirs {
		if isDir(dir) {
			b.add(Mount{Source: dir, Target: dir})
		}
	}
}

func (b *viewBuilder) addHome() {
	home := filepath.Clean(b.host.Home)
	if !filepath.IsAbs(home) || !isDir(home) || realPath(home) == "/" {
		b.view.HasTemporaryHome = true
		b.notes = append(b.notes, fmt.Sprintf("%q cannot be mounted as the home directory, so what is written to %s "+
			"is lost afterwards; set HOME to a directory of your own", b.host.Home, fallbackHome))
		return
	}

	paths := b.addAtOwnPaths(home, isShellProfile)
	if len(paths) > 0 {
		b.view.Home = paths[len(paths)-1]
		return
	}
	b.add(Mount{Source: home, Target: fallbackHome})
	b.notes = append(b.notes, fmt.Sprintf("your home directory is at %s, because the image or a bind uses %s",
		fallbackHome, home))
}

// isShellProfile matches files such as .bashrc, which distributions put in every home directory.
// An image that has only those in a home directory keeps nothing of its own there.
func isShellProfile(entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), ".") && !entry.IsDir()
}

func (b *viewBuilder) addWorkDir() {
	paths := b.addAtOwnPaths(b.host.WorkDir, func(fs.DirEntry) bool { return false })
	if len(paths) == 0 {
		b.addWorkDirElsewhere()
		return
	}
	b.view.WorkDir = paths[0]
}

// addContainedWorkDir keeps the path of the working directory only if the image has nothing under its first name.
func (b *viewBuilder) addContainedWorkDir() {
	dir := b.host.WorkDir
	firstName, _, _ := strings.Cut(dir[1:], "/")
	top := "/" + firstName
	isReserved := top == "/run" || slices.Contains(hostDirs, top)
	if isReserved || !isEmptyOrMissing(filepath.Join(b.rootFS, top)) || b.isHiddenByBind(dir) {
		b.addWorkDirElsewhere()
		return
	}
	b.view.WorkDir = dir
	b.add(Mount{Source: dir, Target: dir})
}

func (b *viewBuilder) addWorkDirElsewhere() {
	b.view.WorkDir = fallbackWorkDir
	usesFallback := func(mount Mount) bool { return isWithin(mount.Target, fallbackWorkDir) }
	isMounted := slices.ContainsFunc(slices.Concat(b.view.Mounts, b.host.Binds), usesFallback)
	if isMounted || !isEmptyOrMissing(filepath.Join(b.rootFS, fallbackWorkDir)) {
		b.view.WorkDir = lastResortWorkDir
	}
	b.add(Mount{Source: b.host.WorkDir, Target: b.view.WorkDir})
}

// addAtOwnPaths mounts a directory at its real path and at the path that the user knows it by, so that both work
// in the command's arguments. It returns those of the two that were free, in that order.
func (b *viewBuilder) addAtOwnPaths(dir string, mayHide func(fs.DirEntry) bool) []string {
	var paths []string
	for _, path := range slices.Compact([]string{realPath(dir), dir}) {
		if b.isFree(path, mayHide) && !b.isHiddenByBind(path) {
			b.add(Mount{Source: path, Target: path, Optional: len(paths) > 0})
			paths = append(paths, path)
		}
	}
	return paths
}

// isFree reports whether a directory that is mounted at a path would hide only what it may.
func (b *viewBuilder) isFree(path string, mayHide func(fs.DirEntry) bool) bool {
	if path == "/" || path == "/run" {
		return false
	}
	if isReplaced(path) || b.view.keepsPath(path) {
		return true
	}
	resolved, err := resolveIn(b.rootFS, path)
	if err != nil {
		return false
	}
	entries, err := os.ReadDir(b.rootFS + resolved)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !mayHide(entry) })
}

// isHiddenByBind reports whether a bind puts another directory over one of a path's parents.
// A bind on the path itself does not count, since the user then means to replace that directory.
func (b *viewBuilder) isHiddenByBind(path string) bool {
	return slices.ContainsFunc(b.host.Binds, func(bind Mount) bool {
		return bind.Source != bind.Target && path != bind.Target && isWithin(path, bind.Target)
	})
}
