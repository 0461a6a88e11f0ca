package stack

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"stackbuild/internal/abi"
)

// Dependencies hold what a stack's projects and requirements files say besides their requirements.
type Dependencies struct {
	// LocalPackages are installed from directories. Each comes after those that it requires.
	LocalPackages []LocalPackage
	// Constraints limit a package only if it is needed. Overrides replace what any package requires of it.
	Constraints, Overrides []Package
	// BuildConstraints limit the build requirements of source packages.
	BuildConstraints []string
	// ExtraBuildRequires adds to the build requirements of source packages, by their names.
	ExtraBuildRequires map[string][]string
	// Policy is how the user's own tool would choose among releases and indexes.
	Policy abi.ResolverPolicy
	// UVLocks have yet to be exported by uv, and passed to [Cell.WithExportedLock].
	UVLocks []UVLock

	// Implied gives, for each axis that the stack leaves to its dependencies, the reason for the value that the cells
	// have. The framework's value is "" if no file names one, and locking may revise horovod and mpi.
	Implied map[Axis]string
	// Remarks say where the stack departs from the user's files.
	Remarks []abi.Finding

	// impliedAt holds the line that decided each implied axis, where one did.
	impliedAt map[Axis]string
	hashes    map[string][]string
	addresses map[string]string
	// selections are already applied to the LocalPackages, and are kept to be written.
	selections []fileSelection
	// origin is what all this was flattened from. It is kept only while there are UVLocks.
	origin *flattenInput
}

// A LocalPackage is a project, or a requirement on a directory.
type LocalPackage struct {
	// Name is "" if only its build can tell it.
	Name string
	// Extras has its brackets, as in a requirement.
	Extras string
	// Dir has the path from the stack file as its Source, and [ExtensionSource] as its destination.
	Dir Copy
}

// String writes the package as a requirement.
func (p LocalPackage) String() string { return directRequirement(p.Name, p.Extras, p.Dir.Source) }

// A UVLock is a uv.lock, and the part of it that a stack uses.
type UVLock struct {
	// Dir is the project's directory. The lock is there, or at the root of its workspace.
	Dir            string
	Extras, Groups []string
	Location       string
}

// WithExportedLock returns the cell with the versions and hashes of a lock that uv has exported as a pylock.toml.
// It flattens the stack's dependencies again, so the cell must be as it was read, or as this method returned it.
func (c Cell) WithExportedLock(exported UVLock, pylock []byte) (Cell, error) {
	i := slices.IndexFunc(c.UVLocks, func(pending UVLock) bool { return reflect.DeepEqual(pending, exported) })
	if i < 0 {
		return c, nil
	}

	input := *c.origin
	input.found = input.found.Clone()
	if err := input.found.ApplyExport(input.found.UVLocks[i], pylock); err != nil {
		return c, err
	}
	input.found.UVLocks = slices.Delete(input.found.UVLocks, i, i+1)

	settings := *c.Settings
	values, problems := input.flatten(&settings)
	if len(problems) > 0 {
		return c, errors.Join(fileErrorsOf(problems)...)
	}
	c.Settings = &settings
	c.Values = maps.Clone(c.Values)
	for axis, value := range values {
		if !input.isList[axis] {
			c.Values[axis] = value[0]
		}
	}
	return c, nil
}

// Hashes returns, for each package for which the user gave any, the SHA-256 hashes that its file may have.
func (s *Settings) Hashes() map[string][]string { return s.hashes }

// Addresses maps the URL of each [Package] that has one to the URL to fetch, with its credentials or absolute path.
func (s *Settings) Addresses() map[string]string { return s.addresses }
