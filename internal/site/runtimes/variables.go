package runtimes

import "slices"

// shadowingVariables point to the host's software, which would replace or break what was tested in the image.
// A command unsets them before it starts the runtime, so an image that sets one itself keeps its own value.
var shadowingVariables = []string{
	// Python, the loader, and a locale that the image lacks.
	"PYTHONPATH", "PYTHONHOME", "LD_PRELOAD", "LD_AUDIT", "LC_ALL",
	// The compilers that torch.compile, triton and extensions run.
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
	"LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAHOSTCXX",
	"TRITON_PTXAS_PATH", "OMPI_CC", "OMPI_CXX", "MPICH_CC", "MPICH_CXX",
}

// mpiLocationVariables tell an MPI and its libraries where their plugins and settings are installed.
var mpiLocationVariables = []string{
	"OPAL_PREFIX", "OPAL_DESTDIR", "OPAL_BINDIR", "OPAL_LIBDIR", "OPAL_PKGLIBDIR", "OPAL_DATADIR", "OPAL_PKGDATADIR",
	"OPAL_SYSCONFDIR", "PRTE_PREFIX", "PMIX_PREFIX", "PMIX_INSTALL_PREFIX", "OMPI_MCA_mca_base_component_path",
	"PMIX_MCA_mca_base_component_path", "FI_PROVIDER_PATH", "UCX_MODULE_DIR",
}

// HostOnlyVariables names the host's variables that must not reach the container's program.
// All others must, because without the launcher's variables each rank would be a world of its own.
func (c Container) HostOnlyVariables() []string {
	if c.UsesHostMPI {
		return slices.Clone(shadowingVariables)
	}
	return slices.Concat(shadowingVariables, mpiLocationVariables)
}

// imageOwnedVariables are shell patterns for the variables that are not forwarded to a runtime that would let
// them override the image's. They stay set on the host, where the runtime may need them.
var imageOwnedVariables = []string{
	"PATH", "LD_LIBRARY_PATH", "LANG", "PYTHONNOUSERSITE", "PIP_CONSTRAINT", "UV_CONSTRAINT", "NVIDIA_*",
}
