// Package runtimes is the table of the container runtimes that a site may use.
//
// A [Runtime] holds everything that differs between them, so no other package compares a runtime's name.
// A command has up to three parts: a shell script on the host (hostscript.go), the runtime's own options,
// and a shell script in the container (container.go).
//
// To add a runtime, add its name to abi.Runtimes, write a file like enroot.go, and add the entry to [All].
// Then run the tests of package launch with -update, and review the commands in its new golden file.
package runtimes

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/image/oci"
)

// A Runtime is a program that starts containers on a cluster.
type Runtime struct {
	// Name is the value of a site's runtime setting. It is also the program that probe looks for on PATH.
	Name string
	// ProvidedBy names another runtime that installs a program with this one's name.
	// Where probe finds both programs, it reports only the other runtime.
	ProvidedBy string
	// SrunOption is set for a runtime that has no program, and that only srun can start.
	// It is the option which the runtime's plugin adds to srun.
	SrunOption string

	// mpiHookFamilies are those for which the runtime can put the host's MPI in place of the image's by itself.
	mpiHookFamilies []string
	// MountsOnlyDirectories is set if the runtime cannot bind a file, as is needed to bring in a host's library.
	MountsOnlyDirectories bool
	limits                bindLimits

	// InstallForm is the kind of file that `pin --install` writes for the runtime.
	InstallForm oci.Form
	// KeepsOwnImages is set, in place of InstallForm, if the runtime only runs images from a store of its own.
	KeepsOwnImages bool

	// ImageName returns what to call an image on the runtime's command line. If the runtime cannot run
	// that form of image well, or at all, the advice tells the user what to do first.
	ImageName func(reference oci.Reference) (name, advice string)
	// Command returns the command line that starts a container. The caller appends the program to run in it.
	Command func(Container) []string
	// SrunArgs returns what takes the place of Command after srun's own options.
	// It differs from Command only for a runtime that Slurm reaches through a plugin.
	SrunArgs func(Container) []string
	// BeforeSrun returns what such a runtime needs in front of the word srun. It is nil for the others.
	BeforeSrun func(Container) []string

	// Definition returns the file that SrunArgs refers to. It is nil for a runtime that needs none.
	Definition func(Container) Definition
	// ModuleDefinition returns the content of such a file for a user's own srun, which has no other setup.
	// imageVariables are those that the image sets, as NAME=VALUE. It is nil if Definition is.
	ModuleDefinition func(container Container, imageVariables []string) string
}

// HasMPIHook reports whether the runtime can replace an MPI of the given family by itself.
func (r Runtime) HasMPIHook(family string) bool {
	return slices.Contains(r.mpiHookFamilies, family)
}

// All returns every runtime, in the order in which probe prefers them.
func All() []Runtime {
	return []Runtime{apptainer(), singularity(), containerEngine(), sarus(), shifter(), podmanHPC(), enroot()}
}

// Of returns the runtime that a site uses.
// It panics if the table has no such runtime, which cannot happen for a site that was read from a file.
func Of(site abi.Site) Runtime {
	name := cmp.Or(site.Runtime, abi.DefaultRuntime)
	for _, runtime := range All() {
		if runtime.Name == name {
			return runtime
		}
	}
	panic(fmt.Sprintf("the table of container runtimes has no entry for %q", name))
}

// imagePlaceholder stands for the image in a command line until the user has converted or published it.
const imagePlaceholder = "IMAGE"

// absolute makes the path of a local image absolute, because a job may start in another directory.
func absolute(reference oci.Reference) oci.Reference {
	if reference.IsLocal() {
		reference.Location, _ = filepath.Abs(reference.Location)
	}
	return reference
}

// nameInRegistry is the ImageName of a runtime that must pull an image from a registry before it can run it.
// pull is the command that does so, without the image.
func nameInRegistry(runtime, pull string, reference oci.Reference) (name, advice string) {
	if reference.Form != oci.Registry {
		return imagePlaceholder, runtime + " runs images from a registry: publish with --to docker://HOST/NAME, " +
			"and check that"
	}
	return reference.Location, "first run `" + pull + " " + quote.Shell(reference.Location) + "`"
}
