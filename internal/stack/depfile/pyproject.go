package depfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// A project is a directory with a pyproject.toml, a setup.py or a setup.cfg.
type project struct {
	dir string
	// file has no lines if there is no pyproject.toml.
	file *tomlFile
	pyproject
}

// pyproject holds the parts of a pyproject.toml that bear on dependencies.
type pyproject struct {
	Project *struct {
		Name                 string
		RequiresPython       string `toml:"requires-python"`
		Dependencies         []string
		OptionalDependencies map[string][]string `toml:"optional-dependencies"`
		Dynamic              []string
	}
	BuildSystem *struct{} `toml:"build-system"`
	// DependencyGroups holds requirements, and tables that include other groups.
	DependencyGroups map[string][]any `toml:"dependency-groups"`
	Tool             struct {
		UV     *toolUV
		Poetry *toolPoetry
		PDM    struct {
			Distribution *bool
			Source       []any
		}
	}
}

// toolPoetry is the table [tool.poetry].
type toolPoetry struct {
	PackageMode  *bool `toml:"package-mode"`
	Dependencies map[string]any
	Source       []any
}

// toolUV is the table [tool.uv].
type toolUV struct {
	uvSettings
	Package   *bool
	Workspace *struct{ Members, Exclude []string }
	// Sources holds a table, or a list of them, for each package.
	Sources                     map[string]any
	DevDependencies             []string `toml:"dev-dependencies"`
	ConstraintDependencies      []any    `toml:"constraint-dependencies"`
	OverrideDependencies        []any    `toml:"override-dependencies"`
	ExcludeDependencies         []any    `toml:"exclude-dependencies"`
	BuildConstraintDependencies []any    `toml:"build-constraint-dependencies"`
}

func openProject(dir string) (*project, error) {
	path := filepath.Join(dir, pyprojectName)
	p := &project{dir: dir, file: &tomlFile{path: path}}
	if !exists(path) {
		return p, nil
	}
	var err error
	p.file, err = readTOML(path, &p.pyproject)
	return p, err
}

// uv returns the project's [tool.uv], which may be empty.
func (p *project) uv() *toolUV {
	return cmp.Or(p.Tool.UV, &toolUV{})
}

// poetry returns the project's [tool.poetry], which may be empty.
func (p *project) poetry() *toolPoetry {
	return cmp.Or(p.Tool.Poetry, &toolPoetry{})
}

// packageSetting returns what the project tells its tool about installing its own code, or nil.
func (p *project) packageSetting() *bool {
	return cmp.Or(p.uv().Package, p.poetry().PackageMode, p.Tool.PDM.Distribution)
}

// name returns the normalized name, or "" if only a build can tell it.
func (p *project) name() string {
	if p.Project == nil {
		return ""
	}
	parsed, _ := version.ParseRequirement(p.Project.Name) // The build reports an invalid name.
	return parsed.Name
}

var setupSection = regexp.MustCompile(`(?m)^\[(metadata|options)\]`)

// isBuildable reports whether the directory describes a package. Many files of these names only configure linters.
func (p *project) isBuildable() bool {
	if p.isPoetryApplication() {
		return false
	}
	if p.Project != nil || p.BuildSystem != nil || p.Tool.Poetry != nil || exists(filepath.Join(p.dir, "setup.py")) {
		return true
	}
	config, _ := ReadText(filepath.Join(p.dir, "setup.cfg")) // It need not exist.
	return setupSection.Match(config)
}

// isPoetryApplication reports whether the project is one that Poetry's backend refuses to build.
func (p *project) isPoetryApplication() bool {
	mode := p.poetry().PackageMode
	return mode != nil && !*mode
}

// isProject reports whether there is anything to install or to flatten.
func (p *project) isProject() bool {
	return p.Project != nil || p.isBuildable() || p.uv().Workspace != nil || len(p.DependencyGroups) > 0
}

// isDynamic reports whether only a build can tell a field of [project].
func (p *project) isDynamic(field string) bool {
	if p.Project == nil {
		return p.isBuildable()
	}
	isPoetrys := len(p.poetry().Dependencies) > 0 && p.Project.Dependencies == nil
	return isPoetrys || slices.Contains(p.Project.Dynamic, field)
}

func (p *project) extras() []string {
	if p.Project == nil {
		return nil
	}
	return normalizedKeys(p.Project.OptionalDependencies)
}

func (p *project) groups() []string {
	groups := normalizedKeys(p.DependencyGroups)
	if p.uv().DevDependencies != nil {
		return set.Sorted(groups, []string{"dev"})
	}
	return groups
}

func normalizedKeys[T any](table map[string]T) []string {
	var names []string
	for key := range table {
		names = append(names, version.PackageName(key))
	}
	slices.Sort(names)
	return names
}

// keyFor returns the key of a table that is spelled like a normalized name, or "".
func keyFor[T any](table map[string]T, name string) string {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if version.PackageName(key) == name {
			return key
		}
	}
	return ""
}

// findLock returns the path of the lock that belongs to a project, or "".
func findLock(p, root *project) string {
	for _, path := range []string{filepath.Join(root.dir, uvLockName), filepath.Join(p.dir, pylockName)} {
		if exists(path) {
			return path
		}
	}
	return ""
}

// IsProject reports whether a directory can be named in a project block. One whose pyproject.toml is malformed
// counts, so that the user gets to see the error.
func IsProject(dir string) bool {
	p, err := openProject(dir)
	return err != nil || p.isProject()
}

// PackageIn returns the name of the package in a directory, or "" if only its build can tell it.
// It returns an error if the directory has no package to build.
func PackageIn(dir string) (string, error) {
	if err := checkDirectory(dir); err != nil {
		return "", err
	}
	p, err := openProject(dir)
	if err != nil {
		return "", err
	}
	if !p.isBuildable() {
		return "", p.notAProject()
	}
	return p.name(), nil
}

func checkDirectory(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() && IsDependencyFile(dir) {
		return fmt.Errorf("%s is a file, and not a package; name its directory, or read requirements from it "+
			"with -r or the stack's requirements", dir)
	}
	if err != nil || !info.IsDir() {
		return fmt.Errorf("there is no directory %s; correct the path", dir)
	}
	return nil
}

// ErrPoetryApplication is the error for a project whose dependencies only Poetry can read.
var ErrPoetryApplication = errors.New("has package-mode = false, so only Poetry can read its dependencies; " +
	"run `poetry export -o requirements.txt` there, and use that file")

func (p *project) notAProject() error {
	if p.isPoetryApplication() {
		return fmt.Errorf("%s %w", p.file.path, ErrPoetryApplication)
	}
	return fmt.Errorf("%s has no setup.py, and no pyproject.toml with a [project] table; add one, or correct the path",
		p.dir)
}

// openWithRoot opens a project and the root of its workspace.
func openWithRoot(dir string) (p, root *project, err error) {
	if err := checkDirectory(dir); err != nil {
		return nil, nil, err
	}
	p, err = openProject(dir)
	if err != nil {
		return nil, nil, err
	}
	if !p.isProject() {
		return nil, nil, p.notAProject()
	}
	root, err = p.workspaceRoot()
	return p, root, err
}
