package launch

import (
	"slices"
	"strings"

	"stackbuild/internal/base/version"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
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
	switch {
	case j.Site.MPI == "":
		return false
	case !j.hasMPI():
		return true
	case j.Site.RunsOwnMPI():
		return abi.MPIFamily(j.Site.MPI) == j.runningMPIFamily()
	}
	return rules.LauncherStarts(j.Site, *j.Manifest.MPI)
}

// pmixVariables returns the settings with which a rank in a container reaches its launcher.
func (j Job) pmixVariables() []string {
	// PMIx's other ways to authenticate need munge, and its other data stores are files in the launcher's directory.
	const authentication, dataStore = "PMIX_MCA_psec=native", "PMIX_MCA_gds=hash"
	if j.needsFilesOfMpirun() {
		return []string{authentication}
	}
	return []string{dataStore, authentication}
}

// needsFilesOfMpirun reports whether the ranks must read PMIx's data from mpirun's temporary directory. With the hash
// store, a rank of Open MPI 4.0 gets no address of another node's ranks from the mpirun of 4.1.
func (j Job) needsFilesOfMpirun() bool {
	// A vendor's build has release numbers of its own, and "4" stands for any release that starts with it.
	isBefore41 := func(name, release string) bool {
		return name == abi.OpenMPI && strings.Contains(release, ".") && version.Compare(release, "4.1") < 0
	}
	mpi := j.Manifest.MPI
	return isBefore41(mpi.Name, mpi.Version) && !j.Site.RunsOwnMPI() &&
		!j.usesSrun() && j.launcherFamily() == abi.OpenMPI && !isBefore41(j.Site.MPI, j.Site.MPIVersion)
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
