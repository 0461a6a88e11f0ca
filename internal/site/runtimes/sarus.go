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
		Name:            abi.Sarus,
		mpiHookFamilies: []string{abi.MPICH, abi.OpenMPI},
		limits:          sarusLimits,
		KeepsOwnImages:  true,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameInRegistry(abi.Sarus, "sarus pull", reference)
		},
		Command:  sarusCommand,
		SrunArgs: sarusCommand,
	}
}

// sarusStartDir is where the start directory is mounted. Its own path would not do: Sarus refuses a mount point
// inside another mount, and its configuration often mounts /home or the site's file systems.
const sarusStartDir = "/start"

// sarusCommand leaves the host's variables and the descriptor in PMI_FD to Sarus, which passes them on.
func sarusCommand(container Container) []string {
	mountStartDir := addOption("--mount=type=bind,source=$PWD,destination=" + sarusStartDir)
	args := shell(
		container.unsetHostOnly("LD_LIBRARY_PATH"),
		restoreTMPDIR,
		exportStartDir,
		"case $PWD in "+containsAny(sarusLimits.characters)+") ;; *) "+mountStartDir+" ;; esac",
		container.passDevices(),
		`exec sarus run "$@"`,
	)
	if container.NeedsMPIHook {
		args = append(args, "--mpi")
	}
	// Sarus would keep the container's /tmp in memory, and apart from that of the node's other ranks.
	// It allows further mounts there, so the site's binds can still cover it.
	args = append(args, "--mount="+Bind{Source: "/tmp", Target: "/tmp"}.mountForm())
	for _, bind := range sarusLimits.allowed(container.Binds) {
		args = append(args, "--mount="+bind.mountForm())
	}

	// The program gets the directory's own path if the container has it there too.
	const enter = `if [ ! -d ` + sarusStartDir + ` ] || [ "$` + startDirVariable + `" -ef ` + sarusStartDir + ` ]; ` +
		`then ` + enterStartDir + `; else cd ` + sarusStartDir + `; fi`
	return slices.Concat(args, []string{container.Image}, container.inside(enter))
}
