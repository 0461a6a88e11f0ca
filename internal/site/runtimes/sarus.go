package runtimes

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

// sarusLimits have the default of userMounts in Sarus's configuration.
var sarusLimits = bindLimits{characters: `,="`, prefixes: []string{"/etc", "/var", "/opt/sarus"}}

func sarus() Runtime {
	return Runtime{
		Name:           abi.Sarus,
		HasMPIHook:     true,
		limits:         sarusLimits,
		KeepsOwnImages: true,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameInRegistry(abi.Sarus, "sarus pull", reference)
		},
		Command:  sarusCommand,
		SrunArgs: sarusCommand,
	}
}

// sarusCommand leaves the host's variables and the descriptor in PMI_FD to Sarus, which passes them on.
func sarusCommand(container Container) []string {
	args := shell(
		container.unsetHostOnly("LD_LIBRARY_PATH"),
		unsetBrokenTMPDIR,
		restoreTMPDIR,
		exportStartDir,
		container.shareDirs(sarusLimits, mountSharedDir, startDir, tempDir),
		container.passDevices(),
		`exec sarus run "$@"`,
	)
	if container.NeedsMPIHook {
		args = append(args, "--mpi")
	}
	for _, bind := range sarusLimits.allowed(container.Binds) {
		args = append(args, "--mount="+bind.mountForm())
	}
	return slices.Concat(args, []string{container.Image}, container.inside(enterStartDir))
}
