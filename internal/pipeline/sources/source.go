package sources

import (
	"cmp"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/base/textfile"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/stack"
)

// A source gives access to the files of an archive or a directory. Paths are relative to the package's directory.
type source struct {
	// title names the source in messages.
	title string
	// name and version are what its index or repository says, or "".
	name, version string
	// isDirectory is set for the user's own files, whose version need not be known before they are built.
	isDirectory bool
	// mayBeRelease is set for an archive. In a checkout, a PKG-INFO or an .egg-info is left over from another build.
	mayBeRelease bool

	// read returns a file, or nil.
	read func(name string) []byte
	// files yields the path of each file.
	files iter.Seq[string]
}

// text returns a file's content as UTF-8 with plain line ends, or "".
func (s source) text(name string) string {
	return string(textfile.Decode(s.read(name)))
}

func isGit(archive lock.File) bool {
	return strings.HasPrefix(archive.URL, "git+")
}

// archiveSource returns the source of an archive that has been unpacked at the root of a tree.
func archiveSource(archive lock.File, tree *layer.Tree) source {
	// A lock's file has the version 0 until the real one is known.
	release := archive.Version
	if release == "0" {
		release = ""
	}
	dir := path.Join("/", archive.Subdirectory)
	return source{
		title:        cmp.Or(strings.TrimSpace(archive.Name+" "+release), archive.FileName),
		name:         archive.Name,
		version:      release,
		mayBeRelease: !isGit(archive),
		read: func(name string) []byte {
			content, _ := tree.ReadFile(tree.Resolve(path.Join(dir, name)))
			return content
		},
		files: slices.Values(pathsUnder(tree, dir)),
	}
}

func pathsUnder(tree *layer.Tree, dir string) []string {
	var paths []string
	for _, name := range tree.Paths() {
		if relative, isUnder := strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/"); isUnder {
			paths = append(paths, relative)
		}
	}
	return paths
}

func directorySource(dir stack.Copy) source {
	return source{
		title:       "the project " + dir.Source,
		isDirectory: true,
		read:        func(name string) []byte { return textfile.ReadInRoot(dir.Path, name) },
		files:       directoryFiles(dir.Path),
	}
}

// directoryFiles yields the files of a project, without those that tools have left there.
func directoryFiles(root string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// A directory that cannot be listed is skipped here, and reported when the files are copied.
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == ".":
				return nil
			case entry.IsDir() && isToolDirectory(filepath.Join(root, name)):
				return fs.SkipDir
			case !entry.IsDir() && !yield(name):
				return fs.SkipAll
			}
			return nil
		})
	}
}

// isToolDirectory reports whether a directory is hidden, or holds an environment or the output of a build.
func isToolDirectory(dir string) bool {
	name := filepath.Base(dir)
	if strings.HasPrefix(name, ".") || slices.Contains([]string{"build", "node_modules", "__pycache__"}, name) {
		return true
	}
	return slices.ContainsFunc([]string{"pyvenv.cfg", "conda-meta"}, func(marker string) bool {
		_, err := os.Lstat(filepath.Join(dir, marker))
		return err == nil
	})
}
