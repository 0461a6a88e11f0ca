package scaffold

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/base/version"
)

const (
	pyprojectFile = "pyproject.toml"
	setupFile     = "setup.py"
	uvLockFile    = "uv.lock"

	maxProjectFileSize = 64 << 20
)

// A project is what a directory's packaging files say, as far as drafting a stack needs it.
// Package stack reads them in full when the draft is checked.
type project struct {
	dir       string
	pyproject pyproject
	// isMalformed is set if pyproject.toml does not parse. It then counts as a package with dependencies, so that
	// package stack says what is wrong with it, and where.
	isMalformed bool
	// setup is the text of setup.py and setup.cfg. Without running them, it can only be searched.
	setup string
}

type pyproject struct {
	Project *struct {
		Name         string
		Dynamic      []string
		Dependencies []string
		Extras       map[string][]string `toml:"optional-dependencies"`
	}
	BuildSystem map[string]any   `toml:"build-system"`
	Groups      map[string][]any `toml:"dependency-groups"`
	Tool        struct {
		UV     struct{ Workspace *struct{} }
		Poetry *struct {
			Name         string
			Dependencies map[string]any
		}
	}
}

func readProject(dir string) (*project, error) {
	p := &project{dir: dir}
	p.setup = p.text(setupFile) + p.text("setup.cfg")

	path := filepath.Join(dir, pyprojectFile)
	data, err := textfile.Read(path, maxProjectFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return p, nil
	}
	if err != nil {
		return nil, errkind.Usage("cannot read %s: %w", path, err)
	}
	p.isMalformed = toml.Unmarshal(textfile.Decode(data), &p.pyproject) != nil
	return p, nil
}

// text returns one of the project's files, or "" if it cannot be read.
func (p *project) text(name string) string {
	path := filepath.Join(p.dir, name)
	if !isFile(path) {
		return ""
	}
	data, _ := textfile.Read(path, maxProjectFileSize)
	return string(textfile.Decode(data))
}

// buildSystemImport tells a setup.py that builds a package from a script that happens to have the name.
var buildSystemImport = regexp.MustCompile(`\b(setuptools|distutils|skbuild)\b|\bsetup\s*\(`)

// isPackage reports whether pip or uv could install the directory. Many a pyproject.toml only configures a linter.
func (p *project) isPackage() bool {
	file := p.pyproject
	return p.isMalformed || file.Project != nil || file.Tool.Poetry != nil || file.Tool.UV.Workspace != nil ||
		len(file.BuildSystem) > 0 || buildSystemImport.MatchString(p.text(setupFile))
}

// hasDependencies reports whether installing the project brings any other package.
func (p *project) hasDependencies() bool {
	file := p.pyproject
	if table := file.Project; table != nil && (len(table.Dependencies) > 0 || p.hasDynamicDependencies()) {
		return true
	}
	if file.Tool.Poetry != nil && len(file.Tool.Poetry.Dependencies) > 1 {
		// One of them is Python.
		return true
	}
	return p.isMalformed || file.Tool.UV.Workspace != nil || p.hasComputedDependencies() ||
		len(filesMatching(p.dir, uvLockFile, "pylock.toml")) > 0
}

func (p *project) hasDynamicDependencies() bool {
	return p.pyproject.Project != nil && slices.Contains(p.pyproject.Project.Dynamic, "dependencies")
}

var (
	installRequires      = regexp.MustCompile(`\binstall[_-]requires\b`)
	emptyInstallRequires = regexp.MustCompile(`\binstall_requires\s*=\s*\[\s*\]\s*[,)]`)
)

// hasComputedDependencies reports whether the dependencies are known only once setuptools has run.
func (p *project) hasComputedDependencies() bool {
	if p.pyproject.Project != nil && !p.hasDynamicDependencies() {
		return false
	}
	return installRequires.MatchString(p.setup) && !emptyInstallRequires.MatchString(p.setup)
}

// setupMentions reports whether setup.py has the name of a file as a string, and so probably reads it.
func (p *project) setupMentions(file string) bool {
	return regexp.MustCompile(`["'](\./)?` + regexp.QuoteMeta(file) + `["']`).MatchString(p.setup)
}

var (
	// requirementLike matches a package's name at the start of a string or a line, as in a list of requirements.
	requirementLike = regexp.MustCompile(`(?m)(?:^\s*|["'])([A-Za-z][\w.-]*)\s*(?:[<>~!;@\["']|==|$)`)
	lockedName      = regexp.MustCompile(`(?m)^name = "([^"]+)"`)
)

// likelyDependencies guesses the names of the dependencies that package stack cannot see: those that setup.py
// computes, and those in a uv.lock. The guess may have other words too.
func (p *project) likelyDependencies() []string {
	names := captures(lockedName, p.text(uvLockFile))
	if p.pyproject.Tool.Poetry != nil {
		names = slices.AppendSeq(names, maps.Keys(p.pyproject.Tool.Poetry.Dependencies))
	}
	if p.hasComputedDependencies() {
		names = append(names, captures(requirementLike, p.setup)...)
		for _, file := range dependencyFilesIn(p.dir) {
			if p.setupMentions(file) {
				names = append(names, captures(requirementLike, p.text(file))...)
			}
		}
	}
	for i, name := range names {
		names[i] = version.PackageName(name)
	}
	return names
}

// name returns the name that the project gives itself, or "".
func (p *project) name() string {
	var declared, poetry string
	if p.pyproject.Project != nil {
		declared = p.pyproject.Project.Name
	}
	if p.pyproject.Tool.Poetry != nil {
		poetry = p.pyproject.Tool.Poetry.Name
	}
	return cmp.Or(declared, poetry)
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}
