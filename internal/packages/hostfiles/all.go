package hostfiles

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/moby/patternmatcher"

	"stackbuild/internal/image/layer"
)

// AddAll adds a file of the host to a tree as to, or a directory's content under to. It leaves out only what the
// exclude patterns match: unlike [Copy], it reads no ignore files, looks for no credentials and keeps every symlink.
func AddAll(ctx context.Context, tree *layer.Tree, source, to string, exclude []string) error {
	return addAll(ctx, tree, source, to, exclude, addFileUnchecked)
}

func addAll(ctx context.Context, tree *layer.Tree, source, to string, exclude []string, addFile addFileFunc) error {
	root, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	matcher, err := patternmatcher.New(exclude)
	if err != nil {
		return err
	}

	entries := 0
	return filepath.WalkDir(root, func(host string, entry fs.DirEntry, walkErr error) error {
		entries++
		if entries > layer.MaxEntries {
			return layer.ErrTooLarge
		}

		relative, _ := filepath.Rel(root, host)
		if host != root && matches(matcher, relative) {
			// An excluded directory is entered only if a "!" pattern could bring back some of its files.
			worthEntering := matcher.Exclusions() && walkErr == nil
			if entry != nil && entry.IsDir() && !worthEntering {
				return fs.SkipDir
			}
			return nil
		}
		if walkErr != nil {
			return walkErr
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		_, err = addEntry(ctx, tree, newFile(host, relative, info), path.Join(to, relative), addFile)
		return err
	})
}
