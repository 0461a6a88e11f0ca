package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// driverDir is where the sandbox has the libraries of the GPU driver.
const driverDir = "/run/driver"

// hostDirs are taken from the host instead of the image.
var hostDirs = []string{"/dev", "/proc", "/sys"}

// isReplaced reports whether a path is in one of the directories that never come from the image.
func isReplaced(path string) bool {
	return isWithinAny(path, hostDirs) || isWithin(path, "/run") || isWithin(path, "/tmp")
}

// enterImage builds a root on a tmpfs, with the image's directories bound into it read-only, and changes to it.
// Unlike an overlay, that works on every kernel and file system.
func enterImage(request setupRequest) error {
	// The kernel lists mounts by their real paths.
	root, err := filepath.EvalSymlinks(request.MountPoint)
	if err != nil {
		return err
	}
	if err := mountRoot(root); err != nil {
		return fmt.Errorf("mount in a new namespace: %w", err)
	}
	image := mirror{setupRequest: request, root: root, openDirs: dirsToOpen(request)}
	if err := image.addDir("/"); err != nil {
		return err
	}
	if err := addFiles(root, request); err != nil {
		return err
	}
	if err := addHost(root, request.Spec); err != nil {
		return err
	}
	if !request.Contained {
		// What is written to the tmpfs would be lost at the end, so it is better that the write fails.
		if err := remountReadOnly(root); err != nil {
			return fmt.Errorf("make the root read-only: %w", err)
		}
	}

	if err := pivotRoot(root); err != nil {
		return err
	}
	return os.Chdir(request.WorkDir)
}

// mountRoot mounts an empty tmpfs that the host does not see.
func mountRoot(root string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	// A directory of the host may contain the new root, which must not be bound into itself.
	return unix.Mount("", root, "", unix.MS_UNBINDABLE, "")
}

// pivotRoot makes a mount the root, and detaches the host's.
func pivotRoot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	return nil
}

// A mirror recreates the image in the new root.
type mirror struct {
	setupRequest
	root string
	// openDirs are the directories that get entries which the image lacks.
	openDirs []string
}

// dirsToOpen returns the image's /etc, and the parent of each mount point that has to be created.
func dirsToOpen(request setupRequest) []string {
	dirs := []string{request.EtcDir}
	for _, mount := range request.Mounts {
		// An error comes up again, and is reported, when the mount is made.
		target, err := resolveIn(request.RootFS, mount.Target)
		if err == nil && !exists(request.RootFS+target) {
			dirs = append(dirs, filepath.Dir(target))
		}
	}
	return dirs
}

// addDir recreates the entries of one directory of the image.
func (m mirror) addDir(dir string) error {
	entries, err := os.ReadDir(filepath.Join(m.RootFS, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if _, isEtcFile := m.EtcFiles[name]; isEtcFile || isReplaced(name) {
			continue
		}
		if err := m.addEntry(name, entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

// addEntry binds one entry of the image read-only, unless it is a symlink or a directory that has to be writable.
// Those are /var, empty directories, and the directories down to the open ones. They are created on the tmpfs.
func (m mirror) addEntry(name string, mode fs.FileMode) error {
	source := m.RootFS + name
	target := m.root + name

	if mode == fs.ModeSymlink {
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	}

	leadsToOpenDir := slices.ContainsFunc(m.openDirs, func(dir string) bool { return isWithin(dir, name) })
	if mode.IsDir() && (leadsToOpenDir || name == "/var" || isEmptyOrMissing(source)) {
		if err := os.Mkdir(target, 0o755); err != nil {
			return err
		}
		return m.addDir(name)
	}
	return bindReadOnly(source, target)
}

// addFiles creates /tmp, the fallback home directory and the replaced files of /etc.
// It writes through os.Root, because until the root has changed the image's absolute symlinks lead to the host.
func addFiles(rootDir string, request setupRequest) error {
	root, err := os.OpenRoot(rootDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range []string{request.EtcDir, "/tmp", fallbackHome} {
		if err := root.MkdirAll("."+dir, 0o755); err != nil {
			return err
		}
	}
	for name, content := range request.EtcFiles {
		if err := root.WriteFile("."+name, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// addHost mounts the driver, the kernel's file systems, and the mounts of the view.
func addHost(root string, spec Spec) error {
	for soname, file := range spec.Libraries {
		if err := bindReadOnly(file, filepath.Join(root, driverDir, soname)); err != nil {
			return err
		}
	}
	for _, dir := range hostDirs {
		if err := bind(dir, root+dir); err != nil {
			return err
		}
	}
	if spec.HasTemporaryHome {
		// It is a mount of its own so that it stays writable when the root becomes read-only.
		if err := unix.Mount("tmpfs", root+fallbackHome, "tmpfs", 0, "mode=755"); err != nil {
			return fmt.Errorf("mount a home directory: %w", err)
		}
	}
	for _, mount := range spec.Mounts {
		if err := addMount(root, mount); err != nil && !mount.Optional {
			return err
		}
	}
	return nil
}
