package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// resolveIn follows the symlinks of a path as if root were "/", and returns the result as seen from there.
// The path need not exist.
func resolveIn(root, path string) (string, error) {
	resolved, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return "", err
	}
	return filepath.Join("/", strings.TrimPrefix(resolved, filepath.Clean(root))), nil
}

// realPath follows the symlinks of one of the host's paths. If it cannot, it returns the path as it is.
func realPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return resolved
}

// isWithin reports whether a path is dir or is below it. Both must be clean and absolute.
func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func isWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isWithin(path, dir) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isEmptyOrMissing(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil {
		return true
	}
	if !info.IsDir() {
		return false
	}
	entries, _ := os.ReadDir(dir)
	return len(entries) == 0
}
