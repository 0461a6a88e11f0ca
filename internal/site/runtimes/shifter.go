package runtimes

import (
	"cmp"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

// shifterLimits are those that Shifter has for a user's volumes. It drops most punctuation from their paths.
var shifterLimits = bindLimits{
	characters:  " !\"#$%&'()*,:;<=>?@[\\]^`{|}~",
	prefixes:    []string{"/etc", "/var", "/opt/udiImage"},
	onlyAliases: true,
}

func shifter() Runtime {
	return Runtime{
		Name:                  abi.Shifter,
		mpiHookFamilies:       []string{abi.MPICH},
		MountsOnlyDirectories: true,
		limits:                shifterLimits,
		KeepsOwnImages:        true,
		ImageName:             shifterImageName,
		Command:               shifterCommand,
		SrunArgs:              shifterCommand,
	}
}

// shifterImageName names the image's type, for which Shifter would otherwise take the part before a colon.
func shifterImageName(reference oci.Reference) (name, advice string) {
	reference.Location = "docker:" + reference.Location
	return nameInRegistry(abi.Shifter, "shifterimg pull", reference)
}

// shifterCommand leaves the variables, the start directory, /tmp and /dev to Shifter, which keeps the host's.
// It mounts no directory of its own accord, since a user can mount only what the container has already.
func shifterCommand(container Container) []string {
	args := shell(container.unsetHostOnly("LD_LIBRARY_PATH"), restoreTMPDIR, `exec shifter "$@"`)
	args = append(args, "--image="+container.Image, "--module="+shifterModules(container))
	for _, bind := range shifterLimits.allowed(container.Binds) {
		args = append(args, "--volume="+bind.longForm())
	}
	return append(args, container.inside()...)
}

// shifterModules returns the modules to load, by NERSC's names. There is always a list,
// because a site's default modules may put the host's MPI in place of the image's.
func shifterModules(container Container) string {
	var modules []string
	if container.NeedsGPUs {
		modules = append(modules, "gpu")
	}
	if container.NeedsMPIHook {
		modules = append(modules, "mpich")
	}
	if container.NeedsNCCLHook {
		modules = append(modules, "nccl-plugin")
	}
	return cmp.Or(strings.Join(modules, ","), "none")
}
