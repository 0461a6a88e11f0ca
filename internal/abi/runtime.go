package abi

import "slices"

// The container runtimes.
const (
	Apptainer   = "apptainer"
	Singularity = "singularity"
	Sarus       = "sarus"
	Enroot      = "enroot"
	PodmanHPC   = "podman-hpc"
	Shifter     = "shifter"
	// ContainerEngine is CSCS's, which runs enroot from Slurm.
	ContainerEngine = "cscs-ce"
)

// DefaultRuntime is the runtime of a site that does not name one.
const DefaultRuntime = Apptainer

// Runtimes lists the values that a site's runtime setting accepts.
var Runtimes = []string{Apptainer, Singularity, Sarus, Enroot, PodmanHPC, Shifter, ContainerEngine}

// HasNCCLHook reports whether the site's runtime can bring the host's network plugin for NCCL into a container.
func (s Site) HasNCCLHook() bool {
	return slices.Contains([]string{ContainerEngine, PodmanHPC, Shifter}, s.Runtime)
}

// NeedsGzip reports whether the site's runtime pulls images from a registry, and may not read zstd layers.
func (s Site) NeedsGzip() bool {
	return s.Runtime == Sarus || s.Runtime == Shifter
}
