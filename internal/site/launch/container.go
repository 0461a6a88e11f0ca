package launch

import (
	"maps"
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/site/runtimes"
)

// ContainerCommand returns the command line that enters the image or the environment, with no launcher.
// The caller appends the program to run.
func (j Job) ContainerCommand() []string {
	if j.Prefix == "" {
		return runtimes.Of(j.Site).Command(j.container())
	}
	enter := []string{"sh", "-c", `PATH=$0:$PATH exec "$@"`, path.Join(j.Prefix, "bin")}
	if len(j.Variables) == 0 {
		return enter
	}
	return slices.Concat([]string{"env"}, j.Variables, enter)
}

// containerUnderSrun returns what takes the place of ContainerCommand after srun's options.
func (j Job) containerUnderSrun() []string {
	if j.Prefix != "" {
		return j.ContainerCommand()
	}
	return runtimes.Of(j.Site).SrunArgs(j.container())
}

// container describes what the job needs of the site's runtime.
func (j Job) container() runtimes.Container {
	container := runtimes.Container{
		Image:     j.Image,
		Binds:     j.binds(),
		Variables: j.variables(),
		NeedsGPUs: j.Manifest.CUDA != nil,
		// The runtime's hook is only for a site whose MPI the binds do not bring in.
		NeedsMPIHook: j.hasMPI() && j.Site.MPIMode == abi.Bind && j.HostMPI == nil,
	}
	if j.HostMPI != nil {
		container.LibraryPath = j.HostMPI.LibraryPath
		container.Preload = j.HostMPI.Preload
	}
	if j.Site.HasFastFabric() {
		container.Fabric = j.Site.Fabric
	}
	return container
}

// variables returns the container's variables, as NAME=VALUE. The site's own come last, so that they win.
func (j Job) variables() []string {
	variables := append([]string{"STACKBUILD_SITE=" + j.Site.Name}, j.mpiVariables()...)
	if j.HostMPI != nil {
		variables = append(variables, j.HostMPI.Variables...)
	}
	for _, name := range slices.Sorted(maps.Keys(j.Site.Env)) {
		variables = append(variables, name+"="+j.Site.Env[name])
	}
	return variables
}

// binds returns the site's binds, and then those of the host's MPI. Where two have one target, the site's wins.
func (j Job) binds() []runtimes.Bind {
	var binds []runtimes.Bind
	for _, text := range j.Site.Binds {
		binds = append(binds, runtimes.ParseBind(text))
	}
	if j.HostMPI == nil {
		return binds
	}
	for _, bind := range j.HostMPI.Binds {
		binds = runtimes.AddBind(binds, bind)
	}
	return binds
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
	if j.usesSrun() && j.pmiPlugin() == "pmix" {
		// PMIx's other data stores are files in slurmd's directory, and its other ways to authenticate
		// need munge. A container has neither.
		variables = append(variables, "PMIX_MCA_gds=hash", "PMIX_MCA_psec=native")
	}

	// Ranks in separate user namespaces may not read each other's memory or files, so single-copy transfers are off.
	variables = append(variables, "UCX_POSIX_USE_PROC_LINK=n", "UCX_TLS=^cma")
	if mpi.Family == abi.OpenMPI {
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
