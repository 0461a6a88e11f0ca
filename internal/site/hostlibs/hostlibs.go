// Package hostlibs works out how libraries of this machine get into an image's container, together with the
// libraries, plugins and data that they need. It reads the files of both, and runs neither.
//
// [Open] loads a library into a simulated process. A [Plan] takes every library that one job needs, since they
// share one process and so one copy of each dependency. The package words no findings: [Plan.Add] returns
// the facts, and the caller, which knows why the library is needed, says what to do about them.
package hostlibs

import (
	"os"
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/environ"
)

// A Library is a shared library on this machine, loaded into a simulated process with all its dependencies.
type Library struct {
	*loader.Mapping

	root      *rootfs.Root
	system    *loader.System
	variables map[string]string
	process   *loader.Process
	load      loader.Load
}

// Open loads the library at a path. It returns nil if this machine has no usable library there.
//
// Dependencies are looked for in searchDirs, then beside the library, and then on the user's own library path,
// since a module may be what puts them there.
func Open(file string, searchDirs ...string) *Library {
	root := rootfs.OnDisk("/")
	if !root.IsFile(file) || !root.Object(file).Usable() {
		return nil
	}
	file = root.Real(file)

	libraryPath := environ.JoinPath(slices.Concat(searchDirs, []string{path.Dir(file), os.Getenv("LD_LIBRARY_PATH")})...)
	variables := map[string]string{"LD_LIBRARY_PATH": libraryPath}
	if pml, isSet := os.LookupEnv("OMPI_MCA_pml"); isSet {
		variables["OMPI_MCA_pml"] = pml
	}

	// The error is about a corrupt linker cache, which shows up later as missing libraries.
	system, _ := loader.NewSystem(root, variables)
	process := system.Empty()
	load := process.Open(file, nil)
	return &Library{
		Mapping:   load.Scope[0],
		root:      root,
		system:    system,
		variables: variables,
		process:   process,
		load:      load,
	}
}

// Scope returns the library and all that it needs, breadth first.
func (l *Library) Scope() []*loader.Mapping {
	return l.load.Scope
}

// Provides reports whether the library or one of its dependencies defines a symbol.
func (l *Library) Provides(symbol string) bool {
	key := elffile.KeyOf(symbol)
	return slices.ContainsFunc(l.load.Scope, func(library *loader.Mapping) bool { return library.Defines(key, "") })
}

// Missing returns the dependencies that this machine lacks.
// The GPU driver's libraries do not count, since the runtime brings those in.
func (l *Library) Missing() []loader.Missing {
	return slices.DeleteFunc(slices.Clone(l.load.Missing), func(missing loader.Missing) bool {
		return abi.IsDriverLibrary(missing.Name)
	})
}

// DescribeMPI measures a library that is an MPI's.
func (l *Library) DescribeMPI() *abi.MPI {
	return audit.DescribeMPI(l.root, l.system, l.variables, l.Real)
}
