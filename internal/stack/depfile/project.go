package depfile

import (
	"fmt"
	"path/filepath"
	"strings"

	"stackbuild/internal/abi"
)

// A Selection names the optional parts of a project that are wanted. The names are normalized.
type Selection struct{ Extras, Groups []string }

// ReadProject reads the project in a directory: its dependencies, its lock, and the project itself, last.
// at is the place that names it.
func (r *Reader) ReadProject(dir string, wanted Selection, at Place) error {
	return r.keepProblem(r.readProject(dir, wanted, at))
}

// readProject returns an error in a file that it reads as a [*Problem].
func (r *Reader) readProject(dir string, wanted Selection, at Place) error {
	w, err := r.walkProject(dir, wanted)
	if err != nil {
		return err
	}

	p := w.top
	lock := findLock(p, w.root)
	if w.installsItself(p) {
		r.Requirements = append(r.Requirements, directoryOf(p, wanted.Extras, at))
	} else if p.Project != nil {
		r.Remark(abi.Note, at, "the project's own code is not installed, as its own tool would not install it either",
			"add a copy block, or give its pyproject.toml a [build-system] and no setting such as package = false")
	}

	switch filepath.Base(lock) {
	case uvLockName:
		r.UVLocks = append(r.UVLocks, UVLock{Path: lock, Dir: dir, Extras: wanted.Extras, Groups: wanted.Groups})
	case pylockName:
		return r.readPylockAsConstraints(lock, wanted)
	default:
		r.remarkOnOtherTools(p, at)
	}
	return nil
}

// remarkOnOtherTools reports the locks and the indexes of Poetry and its like, which are not read.
func (r *Reader) remarkOnOtherTools(p *project, at Place) {
	remarkOnSources := func(tool string, sources []any) {
		if len(sources) > 0 {
			r.Remark(abi.Warning, p.file.at("tool", tool, "source"),
				"the indexes in tool."+tool+".source are not read, so their packages are looked for on the others",
				"add an index block for each, with the packages that come from it")
		}
	}
	remarkOnSources("poetry", p.poetry().Source)
	remarkOnSources("pdm", p.Tool.PDM.Source)

	for _, name := range otherToolsFiles {
		if strings.HasSuffix(name, ".lock") && exists(filepath.Join(p.dir, name)) {
			r.Remark(abi.Warning, at, name+" is not read, so the versions may differ from those in it",
				"have its tool export a pylock.toml beside it, or a requirements file to list in requirements")
		}
	}
}

// readDependenciesOfProject reads a pyproject.toml or a uv.lock that is named as a requirements file.
func (r *Reader) readDependenciesOfProject(path string) error {
	dir := filepath.Dir(path)
	for _, needed := range []string{path, filepath.Join(dir, pyprojectName)} {
		if !exists(needed) {
			return fmt.Errorf("there is no %s; correct the path, or restore the file", needed)
		}
	}
	w, err := r.walkProject(dir, Selection{})
	if err != nil {
		return err
	}
	if w.top.isDynamic("dependencies") {
		return fmt.Errorf("only a build can tell the dependencies of %s; name its directory in a project block instead",
			w.top.file.path)
	}
	if filepath.Base(path) == uvLockName {
		r.UVLocks = append(r.UVLocks, UVLock{Path: path, Dir: dir})
	}
	return nil
}
