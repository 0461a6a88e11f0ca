package depfile

import (
	"fmt"
	"path/filepath"
	"slices"

	"stackbuild/internal/base/set"
	"stackbuild/internal/base/spelling"
	"stackbuild/internal/base/version"
)

// A walk flattens one project, and the workspace members and directories that it needs.
type walk struct {
	*Reader
	top, root *project
	settings  settingsFile
	// projects holds those that have been opened, by their absolute directories.
	projects map[string]*project
	// roots holds the root of each project's workspace, once it has been looked for.
	roots map[*project]*project
	// markers holds the conditions under which each part has been added.
	markers map[part][]string
}

// walkProject adds the settings and the requirements of a project, and not the project itself or its lock.
func (r *Reader) walkProject(dir string, wanted Selection) (*walk, error) {
	top, root, err := openWithRoot(dir)
	if err != nil {
		return nil, err
	}
	w := &walk{
		Reader:   r,
		top:      top,
		root:     root,
		projects: map[string]*project{absolute(root.dir): root, absolute(top.dir): top},
		roots:    map[*project]*project{top: root, root: root},
		markers:  map[part][]string{},
	}
	if err := w.readSettings(); err != nil {
		return nil, err
	}
	w.readPythonVersion()

	// At the root of a workspace that is not itself a project, uv installs every member.
	selected := []*project{top}
	if !top.isBuildable() {
		for _, memberDir := range top.memberDirs() {
			member, err := w.open(memberDir)
			if err != nil {
				return nil, err
			}
			selected = append(selected, member)
		}
	}
	if err := checkSelection(selected, wanted); err != nil {
		return nil, err
	}
	for _, p := range selected {
		w.addSelected(p, wanted)
	}
	return w, nil
}

func (w *walk) open(dir string) (*project, error) {
	if p, isOpen := w.projects[absolute(dir)]; isOpen {
		return p, nil
	}
	p, err := openProject(dir)
	if err != nil {
		return nil, err
	}
	w.projects[absolute(dir)] = p
	return p, nil
}

// checkSelection returns an error for an extra or a group that none of the projects has.
func checkSelection(projects []*project, wanted Selection) error {
	var extras, groups []string
	for _, p := range projects {
		extras = append(extras, p.extras()...)
		groups = append(groups, p.groups()...)
		if p.isDynamic("optional-dependencies") {
			extras = append(extras, wanted.Extras...)
		}
	}
	if err := checkKnown("extra", wanted.Extras, extras); err != nil {
		return err
	}
	return checkKnown("dependency group", wanted.Groups, groups)
}

func checkKnown(kind string, wanted, known []string) error {
	for _, name := range wanted {
		if len(known) == 0 {
			return fmt.Errorf("the project has no %s at all; remove %q", kind, name)
		}
		if !slices.Contains(known, name) {
			return fmt.Errorf("the project has no such %s: %s", kind, spelling.Suggest(name, set.Sorted(known)))
		}
	}
	return nil
}

func (w *walk) addSelected(p *project, wanted Selection) {
	w.addProject(p, wanted.Extras, "")
	for _, group := range wanted.Groups {
		w.addPart(part{project: p, group: group}, "")
	}
	if p != w.top && w.installsItself(p) {
		isUnwanted := func(extra string) bool { return !slices.Contains(wanted.Extras, extra) }
		extras := slices.DeleteFunc(p.extras(), isUnwanted)
		w.Requirements = append(w.Requirements, directoryOf(p, extras, p.file.at("project")))
	}
}

// installsItself reports whether a project that nothing depends on is installed. pip installs one that names no
// build system, and uv does not. One with dynamic dependencies must be, since they come from its build.
func (w *walk) installsItself(p *project) bool {
	if p.isDynamic("dependencies") {
		return true
	}
	if setting := p.packageSetting(); setting != nil {
		return *setting && p.isBuildable()
	}
	usesUV := p.Tool.UV != nil || w.root.Tool.UV != nil || exists(filepath.Join(w.root.dir, uvLockName))
	return p.Project != nil && (p.BuildSystem != nil || !usesUV)
}

func directoryOf(p *project, extras []string, at Place) Requirement {
	named := version.Requirement{Name: p.name(), Extras: JoinExtras(extras)}
	return Requirement{Requirement: named, Path: p.dir, IsProject: true, At: at}
}
