// Package scaffold writes a first stack file for `stackbuild init`. It drafts one (draft.go) from a project or a
// dependency file (project.go), or from a framework's wheel, an environment or an image (environment.go), or copies one
// of the shipped stacks (example.go). directory.go finds the stack file that a directory stands for.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/localfile"
)

// standardOutput is the output path that means that no file is written.
const standardOutput = "-"

// A Request asks for a stack file that resembles something that exists.
type Request struct {
	// Target is a project's directory, a dependency file, a framework's wheel, an environment or an image.
	Target string
	// JobEnv is the value of --env, which says where to read a job's variables. It may be empty.
	JobEnv string
	// Name is the stack's name. The default is the name of the project, or else of the framework's package.
	Name string
	// Output is the file to write, or "-" to write none.
	// The default is DefaultStackFile among a project's files, and otherwise NAME.hcl.
	Output string

	// Access says how to reach registries and containerd.
	Access image.Access
	// Scratch returns the directory for temporary files. It is called only if one is needed.
	Scratch func() string
	// OnAudit is called when an audit starts, and the function that it returns when the audit ends.
	OnAudit func() (done func())
}

// A Result is a new stack file.
type Result struct {
	Path string
	Text string
	// IsSite is set if the file is an example of a site file, and holds no stack.
	IsSite bool
	// Notes say where the stack departs from the target.
	Notes []string
	// Remarks say where reading the stack departs from the files that it names.
	Remarks []abi.Finding
	// Errors are the findings for which the planner still refuses the stack.
	Errors []abi.Finding
}

// Write reads or audits the target, drafts a stack from what it finds, and writes it to a file that must not exist.
func Write(ctx context.Context, request Request) (Result, error) {
	target := request.Target
	if IsProject(target) || IsDependencyFile(target) {
		if request.JobEnv != "" {
			return Result{}, errkind.Usage("--env is for an environment or an image, and %s is neither", target)
		}
		return writeFromProject(request)
	}

	d, err := draftFrom(ctx, request)
	if errors.Is(err, targets.ErrUnknownKind) {
		return Result{}, errkind.Usage("%s is not a project, an environment, an image or a wheel; give a file "+
			"of dependencies, or a directory that has one, a setup.py or bin/python", target)
	}
	if err != nil {
		return Result{}, err
	}

	path := cmp.Or(request.Output, d.name+".hcl")
	remaining, err := d.repair(path)
	if err != nil {
		return Result{}, err
	}

	result, err := d.write(path)
	result.Errors = remaining
	return result, err
}

// An existsError says that a stack file is in the way.
type existsError struct{ path string }

func (e existsError) Error() string {
	return e.path + " exists; remove it, or choose another file with --output"
}

func (existsError) Unwrap() error { return fs.ErrExist }

func writeNew(path string, text []byte) error {
	err := atomicfile.WriteNew(path, text)
	if errors.Is(err, fs.ErrExist) {
		return errkind.Usage("%w", existsError{path})
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func draftFrom(ctx context.Context, request Request) (*draft, error) {
	audited, err := auditTarget(ctx, request)
	if err != nil {
		return nil, err
	}
	if targets.IsWheel(request.Target) {
		return draftFromWheel(request, audited.Wheel)
	}

	if audited.Environment != nil {
		markLocalPackages(audited.Environment, audited.Lock)
	}
	d, err := draftFromEnvironment(request.Name, audited.Report)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", request.Target, err)
	}
	for _, library := range audited.Manifest.Libraries {
		d.addNote("the library %s is left out, as its source is not in the image", library.Name)
	}
	if len(audited.Lock) > 0 {
		d.addNote("stackbuild built this image; `stackbuild inspect --lock` prints the whole stack that it used")
	}
	return d, nil
}

func auditTarget(ctx context.Context, request Request) (targets.Result, error) {
	options := targets.Options{Access: request.Access, Scratch: request.Scratch}
	if request.JobEnv != "" {
		variables, err := jobenv.Read(request.JobEnv)
		if err != nil {
			return targets.Result{}, err
		}
		options.Variables = variables
	}

	done := request.OnAudit()
	defer done()
	return targets.Audit(ctx, request.Target, options)
}

// draftFromWheel drafts a stack whose framework is the user's own wheel.
func draftFromWheel(request Request, wheel abi.Wheel) (*draft, error) {
	if wheel.Package == "" {
		return nil, errkind.Usage("%s is not a wheel of %s; give that, or an environment that has both",
			request.Target, frameworks.Titles())
	}

	hash, err := localfile.Digest(request.Target)
	if err != nil {
		return nil, err
	}
	path, err := relativeTo(filepath.Dir(request.Output), request.Target)
	if err != nil {
		return nil, err
	}
	block := wheelBlock{path: path, sha256: hash.Encoded(), measured: wheel}
	return newWheelDraft(cmp.Or(request.Name, wheel.Package), block), nil
}

// relativeTo rewrites a path for a stack file in dir. It leaves the path absolute if the user gave it so.
func relativeTo(dir, path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	return relativePath(dir, path)
}

func relativePath(dir, path string) (string, error) {
	absoluteDir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	absolutePath, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.Rel(absoluteDir, absolutePath)
}
