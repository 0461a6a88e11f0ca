package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// UVCache returns the directory of uv's cache. The first call removes the index pages that earlier commands left in
// it. The runs of one command can then share pages whatever an index says about caching, and still see every release
// that was published before the command began.
func (s *Store) UVCache() string {
	dir := s.Home.Path("uv")
	s.expireUVPages.Do(func() {
		// Directories stay, since another command's uv may be writing in them. A page that cannot be removed
		// expires within minutes anyway.
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || path == ".":
			case entry.IsDir() && !strings.HasPrefix(path, "simple-"):
				return fs.SkipDir
			case strings.HasSuffix(path, ".rkyv"):
				_ = os.Remove(filepath.Join(dir, path))
			}
			return nil //nolint:nilerr // A directory that cannot be read has no page to remove.
		})
	})
	return dir
}
