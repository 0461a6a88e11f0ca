package depfile

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/set"
)

// workspaceRoot returns the root of the workspace of which the project is a member, or else the project itself.
// Like uv, it looks no further than the nearest pyproject.toml above.
func (p *project) workspaceRoot() (*project, error) {
	if p.uv().Workspace != nil || p.Project == nil {
		return p, nil
	}
	for dir := p.dir; absolute(dir) != "/"; {
		dir = filepath.Join(dir, "..")
		if !exists(filepath.Join(dir, pyprojectName)) {
			continue
		}
		root, err := openProject(dir)
		if err != nil {
			return nil, err
		}
		isThis := func(member string) bool { return absolute(member) == absolute(p.dir) }
		if slices.ContainsFunc(root.memberDirs(), isThis) {
			return root, nil
		}
		break
	}
	return p, nil
}

// memberDirs lists the members of the project's workspace, other than its root.
func (p *project) memberDirs() []string {
	workspace := p.uv().Workspace
	if workspace == nil {
		return nil
	}
	excluded := p.glob(workspace.Exclude)
	return slices.DeleteFunc(p.glob(workspace.Members), func(dir string) bool {
		isRoot := dir == filepath.Clean(p.dir)
		return isRoot || slices.Contains(excluded, dir) || !exists(filepath.Join(dir, pyprojectName))
	})
}

var globCharacter = regexp.MustCompile(`[*?[\\]`)

func (p *project) glob(patterns []string) []string {
	var paths []string
	for _, pattern := range patterns {
		paths = append(paths, globIn(p.dir, pattern)...)
	}
	return set.Sorted(paths)
}

// globIn returns the paths that a pattern matches from a directory. As in uv, ** is any number of directories.
func globIn(dir, pattern string) []string {
	above, below, isRecursive := strings.Cut(pattern, "**")
	literalDir := globCharacter.ReplaceAllString(dir, `\$0`)
	matches, _ := filepath.Glob(filepath.Join(literalDir, above)) // A malformed pattern matches nothing.
	if !isRecursive {
		return matches
	}

	var paths []string
	for _, top := range matches {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return nil //nolint:nilerr // A directory that cannot be listed has no members.
			}
			if path != top && strings.HasPrefix(entry.Name(), ".") {
				return fs.SkipDir
			}
			paths = append(paths, globIn(path, below)...)
			return nil
		})
	}
	return paths
}
