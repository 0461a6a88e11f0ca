package launch

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/site/runtimes"
)

// usesSrun reports whether srun starts the ranks of an MPI, and not the MPI's own launcher. A Slurm site that names
// no launcher gets the latter only if it has an MPI that can start them, and lists none of srun's plugins.
func (j Job) usesSrun() bool {
	switch {
	case runtimes.Of(j.Site).SrunOption != "" && j.Prefix == "":
		return true
	case j.Site.NeverUsesSrun():
		return false
	default:
		return j.Site.Launcher == abi.Srun || len(j.Site.PMI) > 0 || !j.hostMPICanLaunch()
	}
}

// hostMPICanLaunch reports whether the site has an MPI whose launcher can start the job's ranks.
func (j Job) hostMPICanLaunch() bool {
	return j.Site.MPI != "" && (!j.hasMPI() || abi.MPIFamily(j.Site.MPI) == j.runningMPIFamily())
}

// usesPMIx reports whether the ranks of the job's MPI reach their launcher through PMIx.
func (j Job) usesPMIx() bool {
	if j.usesSrun() {
		return j.pmiPlugin() == "pmix"
	}
	return j.launcherFamily() == abi.OpenMPI || j.needsPMIxOfPALS()
}

// needsPMIxOfPALS reports whether PALS starts an MPI of the image's that knows no other protocol.
func (j Job) needsPMIxOfPALS() bool {
	if !j.Site.UsesPALS() || !j.hasMPI() || j.Site.RunsOwnMPI() {
		return false
	}
	return j.Manifest.MPI.Family == abi.OpenMPI || slices.Equal(j.Manifest.MPI.PMI, []string{"pmix"})
}

// pmiPlugin returns the value for srun's --mpi: the best plugin that both the MPI in use and the site have.
// If they have none in common, it returns the MPI's best.
func (j Job) pmiPlugin() string {
	supported := j.supportedPMI()
	for _, plugin := range slices.Backward(supported) {
		if slices.Contains(j.Site.PMI, plugin) {
			return plugin
		}
	}
	if len(supported) == 0 {
		return "pmix"
	}
	return supported[len(supported)-1]
}

// supportedPMI returns the plugins that the MPI in use works with, from worst to best.
func (j Job) supportedPMI() []string {
	if !j.Site.RunsOwnMPI() {
		return j.Manifest.MPI.PMI
	}
	if j.HostMPI != nil && len(j.HostMPI.PMI) > 0 {
		return j.HostMPI.PMI
	}

	// The host's library does not show its plugins, so assume the usual ones for its kind.
	switch {
	case j.launcherFamily() == abi.OpenMPI:
		return []string{"pmi2", "pmix"}
	case j.Site.MPI == abi.CrayMPICH:
		return []string{"pmi2", "cray_shasta"}
	default:
		return []string{"pmix", "pmi2"}
	}
}
