package scaffold

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/stack"
)

// copyDestination is where the code of a directory goes if it cannot be installed.
const copyDestination = "/opt/project"

// A projectDrafter drafts a stack that refers to a project's own files.
type projectDrafter struct {
	*draft
	project *project
	// output is the path of the stack file, from which the paths in the draft lead.
	output string
}

// writeFromProject drafts a stack from a project's directory or a dependency file, and writes it if it reads.
func writeFromProject(request Request) (Result, error) {
	dir := request.Target
	if !isDirectory(dir) {
		dir = filepath.Dir(dir)
	}
	output := cmp.Or(request.Output, filepath.Join(dir, DefaultStackFile))
	drafter := newProjectDrafter(projectRootOf(request.Target), request.Name, output)

	var err error
	if isDirectory(request.Target) || filepath.Base(request.Target) == setupFile {
		err = drafter.addDirectory()
	} else {
		err = drafter.addFile(request.Target)
	}
	if err != nil {
		return Result{}, err
	}

	cell, err := drafter.read(output)
	if err != nil {
		return Result{}, err
	}
	result, err := drafter.write(output)
	result.Remarks = append([]abi.Finding{}, cell.Remarks...)
	return result, err
}

// projectRootOf returns the directory that has the code of the project that a directory or a file belongs to.
func projectRootOf(target string) string {
	if isDirectory(target) {
		return target
	}
	dir := filepath.Dir(target)
	if slices.Contains([]string{"requirements", "envs", "conda"}, baseName(dir)) {
		return filepath.Join(dir, "..")
	}
	return dir
}

func newProjectDrafter(dir, name, output string) *projectDrafter {
	p := readProject(dir)
	name = cmp.Or(name, stackName(p.summary.Name), stackName(baseName(dir)), "project")
	return &projectDrafter{draft: &draft{name: name, attributes: map[string]string{}}, project: p, output: output}
}

// baseName returns the name of a directory, even if the path is "." or "..".
func baseName(dir string) string {
	absolute, _ := filepath.Abs(dir) // Without a working directory, no file in it could be read either.
	return filepath.Base(absolute)
}

var unfitForName = regexp.MustCompile(`[^a-z0-9._-]+`)

// stackName turns text into a name that can be part of an image's tag. It may return "".
func stackName(text string) string {
	const maxLength = 64
	name := unfitForName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), maxLength)], "._-")
}

// addFile makes the stack take its dependencies from one file.
func (d *projectDrafter) addFile(path string) error {
	d.requirements = []string{d.fromOutput(path)}
	return d.ensureFramework()
}

// addDirectory makes the stack take the directory's dependencies and its code.
func (d *projectDrafter) addDirectory() error {
	p := d.project
	if p.fitsBlock {
		d.projectBlock = &projectBlock{path: d.fromOutput(p.dir), available: p.options()}
	}
	if err := d.addDependencyFile(); err != nil {
		return err
	}
	if err := d.ensureFramework(); err != nil {
		return err
	}

	cell, err := d.read(d.output)
	if err != nil {
		return err
	}
	isInstalled := slices.ContainsFunc(cell.LocalPackages, func(local stack.LocalPackage) bool {
		return d.fromOutput(local.Dir.Path) == d.fromOutput(p.dir)
	})
	// The code of a workspace is in its members.
	if !isInstalled && !p.summary.IsWorkspace {
		d.copied = d.fromOutput(p.dir)
		d.addNote("The directory is not a package, so its files are copied to %s, less those that .gitignore or "+
			".dockerignore lists. To leave out data too, add exclude to the copy block", copyDestination)
		d.notCopied = p.filesWithCredentials()
		for _, file := range d.notCopied {
			d.addNote("%s is not copied, as it seems to hold a credential", file)
		}
	}
	return nil
}

// addDependencyFile adds the directory's main dependency file, unless the project block makes it needless.
func (d *projectDrafter) addDependencyFile() error {
	p := d.project
	files := dependencyFilesIn(p.dir)
	if p.fitsBlock && p.hasDependencies() {
		// The file can name indexes, which setup.py cannot pass on, and it can be read without running anything.
		if usual := usualAmong(files); len(usual) > 0 && p.hasComputedDependencies() && p.setupMentions(usual[0]) {
			d.requirements = []string{d.fromOutput(filepath.Join(p.dir, usual[0]))}
			d.addNote("%s reads %s, which is named here too so that its pip options apply", setupFile, usual[0])
		}
		return nil
	}

	chosen, err := d.chooseAmong(files)
	if chosen == "" {
		return err
	}
	d.requirements = []string{d.fromOutput(filepath.Join(p.dir, chosen))}
	if p.fitsBlock {
		d.addNote("The project declares no dependencies, so they come from %s", chosen)
	} else {
		d.addNote("The dependencies come from %s", chosen)
	}
	// pip-compile makes a .txt from the .in of the same name.
	isCovered := func(file string) bool { return file == chosen || file == strings.TrimSuffix(chosen, ".txt")+".in" }
	if others := slices.DeleteFunc(files, isCovered); len(others) > 0 {
		d.addNote("You can also add %s to requirements", countFiles(others))
	}
	return nil
}

// usualAmong returns those files whose names say that they may be a directory's main one.
func usualAmong(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		return !slices.Contains(usualDependencyFiles, file)
	})
}

// chooseAmong returns the directory's main dependency file. It returns "" if a package has none, which is no error.
func (d *projectDrafter) chooseAmong(files []string) (string, error) {
	p := d.project
	usual := usualAmong(files)
	isForDevelopers := func(file string) bool {
		return p.fitsBlock && forDevelopers.MatchString(strings.TrimSuffix(file, ".txt"))
	}
	switch {
	case len(usual) > 0:
		// An environment.yml often has the framework, and leaves the rest to requirements.txt.
		return usual[max(0, slices.IndexFunc(usual, d.fileNamesFramework))], nil
	case len(files) == 1 && !isForDevelopers(files[0]):
		return files[0], nil
	case p.fitsBlock:
		if len(files) > 0 {
			d.addNote("The project declares no dependencies. To take them from %s, add requirements",
				strings.Join(files, " or "))
		}
		return "", nil
	case len(files) == 0:
		return "", noProjectError(p.dir)
	}
	return "", errkind.Usage("%s has several files of dependencies: %s; choose one, as in `stackbuild init %s -o %s`",
		p.dir, strings.Join(files, ", "), quote.Shell(filepath.Join(p.dir, files[0])),
		quote.Shell(filepath.Join(p.dir, DefaultStackFile)))
}

func (d *projectDrafter) fileNamesFramework(file string) bool {
	trial := draft{name: d.name, requirements: []string{d.fromOutput(filepath.Join(d.project.dir, file))}}
	cell, err := trial.read(d.output)
	return err == nil && cell.Values[stack.Framework] != ""
}

// fromOutput returns the path by which the stack file refers to a file.
func (d *projectDrafter) fromOutput(path string) string {
	relative, err := relativePath(filepath.Dir(d.output), path)
	if err != nil {
		return path
	}
	return relative
}
