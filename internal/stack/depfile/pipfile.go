package depfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
)

const maxPipFiles = 100

// A pipFile is a file in pip's format, and the way in which it was included.
type pipFile struct {
	path          string
	isConstraints bool
}

// A pipRun holds the state that one run of pip shares among a file and those that it includes.
type pipRun struct {
	*Reader
	// workDirs are the directories from which a relative path may be meant, the likeliest first.
	workDirs []string
	// firstRequirement and firstIndex are the positions in Found at which this run's entries start.
	firstRequirement, firstIndex int
	// noIndex and requireHashes are the places of those options, if they were given.
	noIndex, requireHashes *Place
}

func (r *Reader) startPip(workDirs ...string) *pipRun {
	return &pipRun{Reader: r, workDirs: workDirs, firstRequirement: len(r.Requirements), firstIndex: len(r.Indexes)}
}

// readPipFile reads a file and those that it includes. pip takes the paths of packages from the directory in which
// it runs. That is usually the stack's if the file is under it, and otherwise the file's own or the one above.
func (r *Reader) readPipFile(file pipFile) error {
	dir := filepath.Dir(file.path)
	workDirs := []string{dir, filepath.Join(dir, ".."), r.workDir}
	if relative, err := filepath.Rel(absolute(r.workDir), absolute(dir)); err == nil && filepath.IsLocal(relative) {
		workDirs = slices.Insert(workDirs, 0, r.workDir)
	}

	run := r.startPip(workDirs...)
	err := run.read(file)
	run.finish()
	return err
}

func (p *pipRun) read(file pipFile) error {
	if p.visited[file] {
		return nil
	}
	p.visited[file] = true
	if len(p.visited) > maxPipFiles {
		return fmt.Errorf("a stack may read %d requirements files; look for ones that include each other", maxPipFiles)
	}

	source, err := ReadText(file.path)
	if err != nil {
		return err
	}
	for _, line := range logicalLines(file.path, string(source)) {
		p.readLine(line, file.isConstraints)
	}
	return nil
}

var commentPattern = regexp.MustCompile(`(^|\s)#.*`)

// logicalLines removes comments, and joins a line that ends with a backslash to the next.
func logicalLines(path, source string) []Value {
	var lines []Value
	var text strings.Builder
	var number, start int
	for line := range strings.Lines(source + "\n\n") {
		number++
		if text.Len() == 0 {
			start = number
		}
		if strings.Contains(line, "#") {
			line = commentPattern.ReplaceAllString(line, "")
		}
		content, continues := strings.CutSuffix(strings.TrimRight(line, " \t\n"), `\`)
		text.WriteString(content)
		if !continues && text.Len() > 0 {
			lines = append(lines, Value{Text: text.String(), At: Place{File: path, Line: start}})
			text.Reset()
		}
	}
	return lines
}

func (p *pipRun) readLine(line Value, isConstraint bool) {
	if err := p.applyLine(line, isConstraint); err != nil {
		p.Fail(line.At, "requirement", err)
	}
}

// applyLine reads a line, which holds a requirement with its options, or options alone.
func (p *pipRun) applyLine(line Value, isConstraint bool) error {
	expanded, err := p.expandVariables(line.Text)
	if err != nil {
		return err
	}
	text, options, err := splitOptions(expanded)
	if err != nil {
		return err
	}

	parse := ParseRequirement
	if text == "" && len(options) > 0 && options[0].name == "--editable" {
		parse = ParseEditable
		text = options[0].value
		options = options[1:]
	}
	if text == "" {
		return p.applyOptions(options, line.At)
	}

	requirement, err := parse(text)
	if err != nil {
		return err
	}
	requirement.At = line.At
	if requirement.Path != "" {
		requirement.Path = p.findPath(requirement.Path)
	}
	if p.isFrozenFromConda(text, requirement) {
		return fmt.Errorf("the path of %[1]s is not on this machine; if `pip freeze` wrote it in a conda environment, "+
			"write %[1]s==VERSION, as `pip list --format=freeze` does, and otherwise correct it", requirement.Name)
	}
	if requirement.Range != "" && !comparisonPattern.MatchString(text) {
		p.Remark(abi.Note, line.At,
			fmt.Sprintf("pip would reject this line, which is read as %s", requirement),
			fmt.Sprintf("write it so, or %s%s.* for any release that starts with that version",
				requirement.Name, requirement.Range))
	}
	if err := p.applyRequirementOptions(&requirement, options); err != nil {
		return err
	}
	if isConstraint {
		p.Constraints = append(p.Constraints, requirement)
	} else {
		p.Requirements = append(p.Requirements, requirement)
	}
	return nil
}

// comparisonPattern matches a requirement that has an operator before any marker, as "torch=1.8.1" does not.
var comparisonPattern = regexp.MustCompile(`^[^;]*([<>]|[=!~]=)`)

// isFrozenFromConda reports whether a line is like those that name the directory in which conda built a package.
func (f *Found) isFrozenFromConda(text string, r Requirement) bool {
	return strings.Contains(text, " @ file:///") && f.MayApply(r) && !exists(r.Path)
}

// findPath returns the first of the places that a requirement's path may mean at which there is a package.
func (p *pipRun) findPath(text string) string {
	for _, dir := range p.workDirs {
		path := ResolvePath(dir, text)
		if IsProject(path) || archiveSuffix.MatchString(path) && exists(path) {
			return path
		}
	}
	return ResolvePath(p.workDirs[0], text)
}

// finish applies the options that concern all the lines of a run, wherever they stand.
func (p *pipRun) finish() {
	if p.noIndex != nil {
		p.keepOnlyLinks(p.firstIndex, *p.noIndex)
	}
	if p.requireHashes == nil {
		return
	}
	for _, requirement := range p.Requirements[p.firstRequirement:] {
		if len(requirement.Hashes) == 0 && p.MayApply(requirement) {
			p.Fail(requirement.At, "requirement", errors.New(
				"there is no hash, and "+p.requireHashes.String()+" requires one; add --hash=sha256:DIGITS"))
		}
	}
}
