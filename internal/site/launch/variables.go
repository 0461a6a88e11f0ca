package launch

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
)

const libraryPathVariable = "LD_LIBRARY_PATH"

// Settings returns the variables that the job gives its ranks, as NAME=VALUE, apart from LD_PRELOAD.
func (j Job) Settings() []string {
	added := environ.JoinPath(j.addedLibraryPaths()...)
	if added == "" {
		return j.variables()
	}
	return append(j.variables(), libraryPathVariable+"="+environ.JoinPath(added, j.LibraryPath))
}

// variables returns the ranks' variables as NAME=VALUE, without the library path. The site's own win.
func (j Job) variables() []string {
	var variables []string
	if j.Prefix == "" {
		variables = append([]string{"STACKBUILD_SITE=" + j.Site.Name}, j.mpiVariables()...)
	}
	if j.HostMPI != nil {
		variables = append(variables, j.HostMPI.Variables...)
	}
	variables = append(variables, j.ncclVariables()...)

	variables = slices.DeleteFunc(variables, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, isSetBySite := j.Site.Env[name]
		return isSetBySite
	})
	for _, name := range slices.Sorted(maps.Keys(j.Site.Env)) {
		if name != libraryPathVariable {
			variables = append(variables, name+"="+j.Site.Env[name])
		}
	}
	return variables
}

// addedLibraryPaths returns the search paths that go before the image's or the environment's own.
func (j Job) addedLibraryPaths() []string {
	paths := []string{j.Site.Env[libraryPathVariable]}
	if j.NCCL != nil {
		paths = append(paths, j.NCCL.LibraryDirs...)
	}
	if j.HostMPI != nil {
		paths = append(paths, j.HostMPI.LibraryPath)
	}
	return paths
}

// libfabricFabrics are the fabrics that MPICH must reach through libfabric.
var libfabricFabrics = []string{abi.EFA, abi.OmniPath, abi.Slingshot}

// mpiVariables returns the settings that an MPI needs in order to work inside containers.
func (j Job) mpiVariables() []string {
	mpi := j.Manifest.MPI
	if mpi == nil {
		return nil
	}

	var variables []string
	if j.usesPMIx() {
		variables = j.pmixVariables()
	}

	// Ranks in separate user namespaces may not read each other's memory or files, so single-copy transfers are off.
	variables = append(variables, "UCX_POSIX_USE_PROC_LINK=n", "UCX_TLS=^cma")
	if j.runningMPIFamily() == abi.OpenMPI {
		return append(variables, "OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_smsc=^cma")
	}
	variables = append(variables, "MPIR_CVAR_CH4_CMA_ENABLE=0")

	needsLibfabric := slices.Contains(libfabricFabrics, j.Site.Fabric) && slices.Contains(mpi.Fabrics, j.Site.Fabric)
	if needsLibfabric && !j.Site.RunsOwnMPI() {
		// An MPICH that was built with both UCX and libfabric would choose UCX.
		variables = append(variables, "MPIR_CVAR_CH4_NETMOD=ofi")
	}
	return variables
}

// runningMPIFamily returns the family of the MPI that the ranks really run, which under Wi4MPI is the host's.
func (j Job) runningMPIFamily() string {
	switch {
	case j.HostMPI != nil && j.HostMPI.Family != "":
		return j.HostMPI.Family
	case j.Site.MPIMode == abi.Wi4MPI && j.Site.MPI != "":
		return abi.MPIFamily(j.Site.MPI)
	}
	return j.Manifest.MPI.Family
}
