package runtimes

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

// containerEngine returns the entry of CSCS's Container Engine, which is enroot under a modified Pyxis.
func containerEngine() Runtime {
	return Runtime{
		Name:        abi.ContainerEngine,
		SrunOption:  "--environment",
		InstallForm: oci.Squashfs,
		ImageName:   enrootImageName,
		Command:     enrootCommand,
		SrunArgs:    pyxisArgs,
	}
}
