// Package depfile reads the files in which Python projects list their dependencies, as their own tools read them.
// It runs no program, uses no network, and leaves the meaning of a requirement to the resolver.
//
// A [Reader] collects what any number of files say in one [Found]:
//
//   - requirement.go parses one requirement, and pipfile.go and pipoptions.go read pip's requirements files.
//   - pyproject.go opens projects, and workspace.go finds their members. project.go reads one with its lock.
//     walk.go selects its members, and parts.go flattens their extras and groups. The files uv*.go read [tool.uv].
//   - pylock.go reads pylock.toml, which is also the form in which uv exports a uv.lock.
//     pins.go holds a project to what such a lock says.
//   - conda.go reads environment.yml, and condaspec.go parses one of its entries. condasorter.go decides where
//     each package comes from, by the table in conda.json.
package depfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// A Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// A Problem is an error at a line of a file.
type Problem struct {
	At Place
	// Subject names what is invalid, in a word or two.
	Subject string
	Err     error
}

func (p *Problem) Error() string { return p.At.String() + ": " + p.Err.Error() }

// A Value is a setting, and where it was written.
type Value struct {
	Text string
	At   Place
}

// An Index is a package index, or a page or directory of links.
type Index struct {
	// Name is the one that the file gives it, or "".
	Name string
	URL  string
	Role abi.IndexRole
	// Packages come from this index alone.
	Packages []string
	At       Place
}

// A UVLock is a uv.lock, and the part of it that is needed.
type UVLock struct {
	// Path is the lock, and Dir the project, which may be a member of the lock's workspace.
	Path, Dir      string
	Extras, Groups []string
}

// Found holds what the files say.
type Found struct {
	// Platform is what markers are evaluated for.
	Platform platform.Platform
	// Requirements are in the order in which they were written. A directory comes after those that it requires.
	Requirements           []Requirement
	Constraints, Overrides []Requirement
	BuildConstraints       []string
	ExtraBuildRequires     map[string][]string
	// Indexes are in the order in which they are searched.
	Indexes []Index
	Policy  abi.ResolverPolicy
	UVLocks []UVLock

	// RequiresPython holds the ranges that the projects support, and Python the versions that they prefer.
	RequiresPython, Python []Value
	// Conda holds specifications of conda-forge's packages. MPI holds those of MPI libraries.
	Conda, MPI []Value
	// Env holds the variables that a conda environment sets.
	Env map[string]Value

	// Secrets holds the values of the environment variables that stand for credentials, by name.
	Secrets  map[string]string
	Remarks  []abi.Finding
	Problems []*Problem
}

// Clone returns a copy whose lists can be changed.
func (f Found) Clone() Found {
	f.Requirements = slices.Clone(f.Requirements)
	f.Constraints = slices.Clone(f.Constraints)
	f.Overrides = slices.Clone(f.Overrides)
	f.Indexes = slices.Clone(f.Indexes)
	f.UVLocks = slices.Clone(f.UVLocks)
	f.Secrets = maps.Clone(f.Secrets)
	f.Remarks = slices.Clone(f.Remarks)
	f.Problems = slices.Clone(f.Problems)
	return f
}

// Fail records a problem.
func (f *Found) Fail(at Place, subject string, err error) {
	f.Problems = append(f.Problems, &Problem{At: at, Subject: subject, Err: err})
}

// Remark records a way in which the image departs from the files.
func (f *Found) Remark(severity abi.Severity, at Place, message, fix string) {
	finding := rules.ProjectFiles.Finding(severity, message, fix)
	finding.Location = at.String()
	if !slices.Contains(f.Remarks, finding) {
		f.Remarks = append(f.Remarks, finding)
	}
}

// A Reader reads dependency files. It records an error in a file's content among its Problems, and carries on.
type Reader struct {
	Found
	// workDir stands for the directory in which the user would run pip.
	workDir string
	// visited holds the requirements files that have been read.
	visited map[pipFile]bool
}

// NewReader returns a reader for the files that a stack file in the given directory names.
func NewReader(workDir string, target platform.Platform) *Reader {
	found := Found{Platform: target, Secrets: map[string]string{}}
	return &Reader{Found: found, workDir: workDir, visited: map[pipFile]bool{}}
}

const (
	pyprojectName = "pyproject.toml"
	uvLockName    = "uv.lock"
	pylockName    = "pylock.toml"
)

var (
	pylockPattern = regexp.MustCompile(`^pylock(\..+)?\.toml$`)
	condaPattern  = regexp.MustCompile(`\.ya?ml$`)
	pipPattern    = regexp.MustCompile(`\.(txt|in|pip|lock)$`)
)

// IsDependencyFile reports whether a file is named like one that [Reader.ReadFile] reads, or says how to convert.
func IsDependencyFile(path string) bool {
	name := filepath.Base(path)
	return slices.Contains([]string{pyprojectName, uvLockName, "setup.py"}, name) ||
		slices.Contains(otherToolsFiles, name) ||
		pylockPattern.MatchString(name) || condaPattern.MatchString(name) || pipPattern.MatchString(name)
}

// ReadFile reads a file in the format that its name says, which by default is pip's.
// It returns an error if the file cannot be read at all.
func (r *Reader) ReadFile(path string) error {
	name := filepath.Base(path)
	switch {
	case name == pyprojectName || name == uvLockName:
		return r.keepProblem(r.readDependenciesOfProject(path))
	case pylockPattern.MatchString(name):
		return r.keepProblem(r.readPylockAsRequirements(path))
	case condaPattern.MatchString(name):
		return r.keepProblem(r.readCondaEnvironment(path))
	case name == "setup.py" || name == "setup.cfg":
		return fmt.Errorf("only a build can read %s; name its directory in a project block instead", path)
	case slices.Contains(otherToolsFiles, name):
		return fmt.Errorf(
			"cannot read %s; have its tool export a requirements.txt or a pylock.toml, and name that", path)
	}
	return r.readPipFile(pipFile{path: path})
}

// otherToolsFiles are in the formats of tools other than pip, uv and conda.
var otherToolsFiles = []string{"poetry.lock", "pdm.lock", "pixi.lock", "pixi.toml", "Pipfile", "Pipfile.lock"}

// keepProblem records an error that has a place of its own, and returns any other.
func (r *Reader) keepProblem(err error) error {
	if problem, hasPlace := errors.AsType[*Problem](err); hasPlace {
		r.Problems = append(r.Problems, problem)
		return nil
	}
	return err
}

// maxFileSize leaves room for a lock with the hashes of every wheel of a thousand packages.
const maxFileSize = 32 << 20

// ReadText returns a dependency file's text, to which the lines of a [Place] refer.
func ReadText(path string) ([]byte, error) {
	data, err := textfile.Read(path, maxFileSize)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w; give the path of a file", path, pathErr.Err)
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, fmt.Errorf("%s is over the limit of 32 MiB for a file; split it into several", path)
	}
	return textfile.Plain(data), err
}

// ReduceMarker evaluates a marker for an image whose Python is not yet known. See [version.ReduceMarker].
func (f *Found) ReduceMarker(marker string) (remaining string, mayApply bool) {
	return version.ReduceMarker(marker, version.LinuxEnvironment(f.Platform.Arch))
}

// MayApply reports whether a requirement's marker can be true in an image.
func (f *Found) MayApply(r Requirement) bool {
	_, mayApply := f.ReduceMarker(r.Marker)
	return mayApply
}
