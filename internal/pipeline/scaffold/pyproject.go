package scaffold

import (
	"path/filepath"
	"regexp"

	"stackbuild/internal/base/version"
	"stackbuild/internal/stack/depfile"
)

const (
	pyprojectFile = "pyproject.toml"
	setupFile     = "setup.py"
)

// A project is what a directory's packaging files say, as far as drafting a stack needs it.
// Package stack reads them in full when the draft is checked.
type project struct {
	dir string
	// fitsBlock is set if a project block can name the directory. Many a pyproject.toml only configures a linter.
	fitsBlock bool
	summary   depfile.Summary
	// setup is the text of setup.py and setup.cfg. Without running them, it can only be searched.
	setup string
}

// readProject reads what it can. If the draft names a file that has an error, checking the draft reports it.
func readProject(dir string) *project {
	p := &project{dir: dir, fitsBlock: depfile.IsProject(dir)}
	p.summary, _ = depfile.Describe(dir)
	p.setup = p.text(setupFile) + p.text("setup.cfg")
	return p
}

// text returns one of the project's files, or "" if it cannot be read.
func (p *project) text(name string) string {
	return readText(filepath.Join(p.dir, name))
}

func readText(path string) string {
	if !isFile(path) {
		return ""
	}
	data, _ := depfile.ReadText(path)
	return string(data)
}

// hasDependencies reports whether a project block would bring any other package.
func (p *project) hasDependencies() bool {
	s := p.summary
	return len(s.Dependencies) > 0 || s.HasProjectTable && s.Dynamic || s.IsWorkspace || s.Lock != "" ||
		p.hasComputedDependencies()
}

var (
	installRequires      = regexp.MustCompile(`\binstall[_-]requires\b`)
	emptyInstallRequires = regexp.MustCompile(`\binstall_requires\s*=\s*\[\s*\]\s*[,)]`)
)

// hasComputedDependencies reports whether the dependencies are known only once setuptools has run.
func (p *project) hasComputedDependencies() bool {
	return p.summary.Dynamic && installRequires.MatchString(p.setup) && !emptyInstallRequires.MatchString(p.setup)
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

// likelyDependencies guesses the names of the dependencies that package stack cannot see: those that a build
// computes, and those in a lock. The guess may have other words too.
func (p *project) likelyDependencies() []string {
	names := captures(lockedName, readText(p.summary.Lock))
	names = append(names, p.summary.Dependencies...)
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

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}
