package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"stackbuild/internal/base/errkind"
)

// addMount makes one mount of a view in the new root.
func addMount(root string, mount Mount) error {
	source, err := os.Stat(mount.Source)
	if err != nil {
		return err
	}
	resolved, err := resolveIn(root, mount.Target)
	if err != nil {
		return mount.refuse("%v", errors.Unwrap(err))
	}
	if resolved == "/" {
		return mount.refuse("that is a link to /, so it would hide the whole image")
	}
	target := root + resolved

	existing, err := os.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if !isOnRootFileSystem(root, target) {
			return mount.refuse("that path does not exist, and is in a directory of the host; " +
				"create it there, or choose another destination")
		}
	case err != nil:
		return mount.refuse("%v", errors.Unwrap(err))
	case existing.IsDir() && !source.IsDir():
		return mount.refuse("that is a directory; add a file name to the destination")
	case !existing.IsDir() && source.IsDir():
		return mount.refuse("that is a file; choose another destination")
	case os.SameFile(source, existing) && !mount.ReadOnly && !isReadOnly(target):
		// An earlier mount shows it already. A file could not be renamed from one mount to the other.
		return nil
	}

	if err := bind(mount.Source, target); err != nil {
		return err
	}
	if !mount.ReadOnly {
		return nil
	}
	if err := remountTreeReadOnly(target); err != nil {
		return fmt.Errorf("make %s read-only: %w", mount.Source, err)
	}
	return nil
}

// refuse returns the usage error for a mount that cannot be made at its target.
func (m Mount) refuse(format string, args ...any) error {
	return errkind.Usage("cannot mount %s at %s: %s", m.Source, m.Target, fmt.Sprintf(format, args...))
}

// isOnRootFileSystem reports whether a missing path would be created on the root's tmpfs, and so not on the host.
func isOnRootFileSystem(root, path string) bool {
	for !exists(path) {
		path = filepath.Dir(path)
	}
	var rootStatus, status unix.Stat_t
	if unix.Stat(root, &rootStatus) != nil || unix.Stat(path, &status) != nil {
		return false
	}
	return status.Dev == rootStatus.Dev
}

func isReadOnly(path string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(path, &filesystem) == nil && filesystem.Flags&unix.ST_RDONLY != 0
}

// bind mounts a file or directory, with the mounts below it, at target, which it creates if necessary.
func bind(source, target string) error {
	if err := createMountPoint(target, isDir(source)); err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	return nil
}

func createMountPoint(path string, asDir bool) error {
	if exists(path) {
		return nil
	}
	if asDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// bindReadOnly is for a source that has no mounts below it.
func bindReadOnly(source, target string) error {
	if err := bind(source, target); err != nil {
		return err
	}
	if err := remountReadOnly(target); err != nil {
		return fmt.Errorf("make %s read-only: %w", source, err)
	}
	return nil
}

// remountTreeReadOnly makes a mount read-only, and all those below it. The system call that does so in one step
// needs Linux 5.12, which is newer than many clusters have.
func remountTreeReadOnly(top string) error {
	if err := remountReadOnly(top); err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(top))
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if err := remountReadOnly(mount.Mountpoint); err != nil && !isUnreachable(err) {
			return err
		}
	}
	return nil
}

// isUnreachable reports whether a remount failed because another mount hides that one, or because the user
// may not enter it. The command cannot write to such a mount either.
func isUnreachable(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EINVAL) ||
		errors.Is(err, unix.EACCES)
}

func remountReadOnly(target string) error {
	// A user namespace may not clear the flags of the original mount, so the remount has to repeat them.
	var filesystem unix.Statfs_t
	if err := unix.Statfs(target, &filesystem); err != nil {
		return err
	}
	lockedFlags := uintptr(filesystem.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|lockedFlags, "")
}
