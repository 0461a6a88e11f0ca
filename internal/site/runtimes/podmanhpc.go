package runtimes

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/image/oci"
)

func podmanHPC() Runtime {
	return Runtime{
		Name:            abi.PodmanHPC,
		mpiHookFamilies: []string{abi.MPICH},
		KeepsOwnImages:  true,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameInRegistry(abi.PodmanHPC, "podman-hpc pull", reference)
		},
		Command:  podmanHPCCommand,
		SrunArgs: podmanHPCCommand,
	}
}

// mountOnce is the statement for shareDirs. Podman refuses to mount twice on one path, so $_s lists those seen.
var mountOnce = `case $_s in *:"$_d":*) ;; *) _s=$_s:$_d:; ` +
	addOption("--mount=type=bind,source=$_d,destination=$_d") + ` ;; esac`

// podmanHPCModuleLibraries joins the values that podman-hpc's modules for NCCL and MPI give LD_LIBRARY_PATH.
// Each sets the whole variable, so a container with both would otherwise have the libraries of only one.
const podmanHPCModuleLibraries = "/opt/udiImage/modules/nccl-plugin/lib:/opt/udiImage/modules/nccl-plugin/deps/lib:" +
	"/opt/udiImage/modules/mpich:/opt/udiImage/modules/mpich/dep"

// podmanHPCCommand undoes Podman's isolation, because ranks need the host's namespaces, variables and files.
// podman-hpc itself passes on the descriptor in PMI_FD.
func podmanHPCCommand(container Container) []string {
	args := shell(
		container.unsetHostOnly(),
		unsetBrokenTMPDIR,
		exportStartDir,
		forwardVariables(),
		container.shareDirs(bindLimits{characters: `,"`}, mountOnce, startDir, tempDir, homeDir),
		container.passDevices(),
		`exec podman-hpc run "$@"`,
	)
	args = append(args, "--rm", "--interactive", "--ipc=host", "--pid=host")
	// PMIx refuses a rank that reports another user's ID, and Podman would make the user root.
	args = append(args, "--userns=keep-id", "--group-add=keep-groups")
	if container.NeedsGPUs {
		args = append(args, "--gpu")
	}
	if container.NeedsMPIHook {
		// This module has --network=host, which Podman refuses to be given twice.
		args = append(args, "--mpi")
	} else {
		args = append(args, "--network=host")
	}
	if container.NeedsNCCLHook {
		args = append(args, "--nccl")
	}
	if container.NeedsMPIHook && container.NeedsNCCLHook {
		container.LibraryPath = environ.JoinPath(container.LibraryPath, podmanHPCModuleLibraries)
	}
	for _, bind := range container.Binds {
		args = append(args, "--mount="+bind.mountForm())
	}
	// Without the dashes, podman-hpc would take an argument of the program, such as --gpu or --help, for its own.
	return slices.Concat(args, []string{"--", container.Image}, container.inside(enterStartDir))
}
