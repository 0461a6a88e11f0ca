package runtimes

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

func shifter() Runtime {
	return Runtime{
		Name:           abi.Shifter,
		HasMPIHook:     true,
		KeepsOwnImages: true,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameInRegistry(abi.Shifter, "shifterimg pull", reference)
		},
		Command:  shifterCommand,
		SrunArgs: shifterCommand,
	}
}

func shifterCommand(container Container) []string {
	args := []string{"shifter", "--image=docker:" + container.Image}
	if container.NeedsMPIHook {
		args = append(args, "--module=mpich")
	}
	for _, bind := range container.Binds {
		args = append(args, "--volume="+bind.longForm())
	}
	return append(args, container.envInside()...)
}
