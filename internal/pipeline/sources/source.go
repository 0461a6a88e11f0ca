package sources

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	"stackbuild/internal/base/textfile"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/hostfiles"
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
		files:       directoryFiles(dir),
	}
}

// directoryFiles yields the files that a project's build gets, without those that tools have left there.
// Ignored files must not count, because a bundle or another checkout has to give the same metadata.
func directoryFiles(dir stack.Copy) iter.Seq[string] {
	list := sync.OnceValue(func() []string { return slices.DeleteFunc(copiedFiles(dir), isInToolDirectory) })
	return func(yield func(string) bool) { slices.Values(list())(yield) }
}

// copiedFiles ignores errors, which are reported when the files are copied.
func copiedFiles(dir stack.Copy) []string {
	var names []string
	request := hostfiles.Request{
		Path: dir.Path, To: "/", StackDir: dir.StackDir, Exclude: dir.Exclude, Include: dir.Include,
		CheckOnly: true,
		Visit:     func(name string) { names = append(names, name) },
	}
	// No ignore file applies to the files in a bundle.
	if dir.Packed {
		request.Include = []string{"**"}
	}
	if dir.Preselected {
		request.Exclude = nil
	}
	tree := layer.NewTree("")
	defer tree.Close()
	_, _ = hostfiles.Copy(context.Background(), tree, request)
	return names
}

// isInToolDirectory reports whether a file is in a directory that is hidden, or holds the output of a build.
func isInToolDirectory(name string) bool {
	parts := strings.Split(name, "/")
	return slices.ContainsFunc(parts[:len(parts)-1], func(dir string) bool {
		return strings.HasPrefix(dir, ".") || dir == "build" || dir == "node_modules"
	})
}
