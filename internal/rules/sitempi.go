package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// describeMPI names an MPI for a message. The release may be unknown.
func describeMPI(name, release string) string {
	return strings.TrimSpace(name + " " + release)
}

// SiteMPI checks that each site's own MPI can replace the image's, or can start it.
var SiteMPI = &Rule{
	ID:    "site-mpi",
	Title: "The site's MPI cannot replace or start the image's",
	Explanation: "Open MPI is one family; MPICH, MVAPICH, Intel MPI and Cray MPICH are another. In bind mode the " +
		"host's library must be of the image's family, and an Open MPI must not be of an older major release. " +
		"An older minor release is a warning. The other family's mpirun or mpiexec starts each rank as a separate " +
		"job, often with no error, and so does that of Open MPI 5 with an image of an earlier Open MPI. " +
		"PALS, the mpiexec of a Cray system under PBS, is made for Cray MPICH, so an " +
		"image's own MPICH gets a warning there. If `check` can read the host's library, that library must also " +
		"define every MPI symbol that the image imports.",
	Fix:              "Leave mpi out, so that the planner chooses the site's family.",
	Source:           "https://www.mpich.org/abi/",
	Waivable:         true,
	topic:            OnMPI,
	appliesToForeign: true,
	check:            checkSiteMPI,
}

// hostFamilyFix says which MPI an image needs in order to work with a site's own.
func hostFamilyFix(site abi.Site) string {
	mpi := abi.MPIFamily(site.MPI)
	// The releases of a vendor's MPI are not those of its family.
	if site.MPI == mpi && site.MPIVersion != "" {
		mpi += "==" + version.Truncate(site.MPIVersion, 2)
	}
	return fmt.Sprintf("build the image from a stack with mpi = %q", mpi)
}

// siteMPIFix is for an environment, whose packages can link against a site's own MPI directly.
func siteMPIFix(site abi.Site) string {
	return "load the MPI module of " + site.Name + ", compile the packages that use MPI against it, " +
		"and check again with --env current"
}

func checkSiteMPI(f *Facts, r *report) {
	if f.MPI == nil {
		return
	}
	for _, site := range f.Sites {
		switch site.MPIMode {
		case abi.Wi4MPI:
			// Wi4MPI translates between the families.
		case abi.Bind:
			checkBoundMPI(*f.MPI, site, r)
		default:
			checkHostLauncher(f, site, r)
		}
	}
}

// checkBoundMPI checks that the library which a site binds into the image can replace the image's MPI.
func checkBoundMPI(mpi abi.MPI, site abi.Site, r *report) {
	imageMPI := describeMPI(mpi.Name, mpi.Version)
	hostMPI := describeMPI(site.MPI, site.MPIVersion)
	if site.MPI == "" {
		r.add(abi.Warning, "add mpi to the site",
			"%s binds its own MPI and does not say which, so %s was not judged against it", site.Name, imageMPI)
		return
	}
	if abi.MPIFamily(site.MPI) != mpi.Family {
		r.add(abi.Error, hostFamilyFix(site),
			"%s binds %s in place of the image's %s, and the two families have different ABIs",
			site.Name, hostMPI, imageMPI)
		return
	}

	// Only known releases of the same implementation can be compared.
	if site.MPI != mpi.Name || site.MPIVersion == "" || mpi.Version == "" {
		return
	}
	if mpi.Name == abi.OpenMPI && !openMPICanReplace(site.MPIVersion, mpi.Version) {
		finding := r.add(abi.Error, hostFamilyFix(site),
			"%s binds %s, which cannot stand in for the image's %s", site.Name, hostMPI, imageMPI)
		finding.Source = "https://docs.open-mpi.org/en/v5.0.1/building-apps/abi-compatibility.html"
		return
	}
	if certainlyBefore(site.MPIVersion, version.Truncate(mpi.Version, 2)) {
		r.add(abi.Warning, hostFamilyFix(site),
			"%s binds %s, which is older than the image's %s and may lack functions", site.Name, hostMPI, imageMPI)
	}
}

// openMPICanReplace reports whether the host's release of Open MPI has the ABI of the image's.
// A later major release can replace an earlier one, except that the ABI changed with release 3.
func openMPICanReplace(host, image string) bool {
	if version.Major(host) < version.Major(image) {
		return false
	}
	return before(host, "3") == before(image, "3")
}

// LauncherStarts reports whether the mpirun of a site's MPI starts the ranks of another MPI as one world.
// Before release 5, a rank of Open MPI looks for a daemon that 5 no longer has, and without it runs alone.
func LauncherStarts(site abi.Site, mpi abi.MPI) bool {
	lacksDaemon := site.MPI == abi.OpenMPI && version.Major(site.MPIVersion) >= 5 && certainlyBefore(mpi.Version, "5")
	return abi.MPIFamily(site.MPI) == mpi.Family && !lacksDaemon
}

// checkHostLauncher checks that a site's mpirun or mpiexec, if its jobs may use it, can start the image's MPI.
func checkHostLauncher(f *Facts, site abi.Site, r *report) {
	mpi := f.MPI
	if site.MPI == "" {
		return
	}

	imageMPI := describeMPI(mpi.Name, mpi.Version)
	hostMPI := describeMPI(site.MPI, site.MPIVersion)
	switch {
	case LauncherStarts(site, *mpi):
		checkPALS(f, site, r)
	case site.NeverUsesSrun():
		r.add(abi.Error, f.chooseFixOnHost(hostFamilyFix(site), siteMPIFix(site)),
			"the %s of %s on %s would start each rank of %s %s as a world of its own",
			cmp.Or(site.Launcher, abi.Mpiexec), hostMPI, site.Name, f.owner(), imageMPI)
	case site.Launcher == "" && len(site.PMI) == 0:
		r.add(abi.Warning, `if jobs start with srun, add launcher = "srun" to the site`,
			"the mpirun of %s on %s cannot start %s %s, so it needs srun", hostMPI, site.Name, f.owner(), imageMPI)
	}
}

// checkPALS warns if PALS is to start another MPICH than Cray's, which reaches it through a library of HPE's.
func checkPALS(f *Facts, site abi.Site, r *report) {
	// An environment that has no MPI of its own uses the site's.
	if !site.UsesPALS() || f.OnHost {
		return
	}
	finding := r.add(abi.Warning,
		`add mpi_mode = "bind" to the site, and set mpi_library to the libmpi.so.12 of the module cray-mpich-abi`,
		"PALS on %s is made for Cray MPICH, and may start each rank of the image's %s as a world of its own",
		site.Name, describeMPI(f.MPI.Name, f.MPI.Version))
	finding.Source = "https://docs.alcf.anl.gov/polaris/containers/containers/"
}

// PackagedPMI returns the launcher protocols that conda-forge's build of an MPI supports.
func PackagedPMI(name string) []string {
	if name == abi.OpenMPI {
		return []string{"pmix"}
	}
	return []string{"pmi2"}
}

// SitePMI checks that each site's srun can start the MPI's ranks.
var SitePMI = &Rule{
	ID:    "site-pmi",
	Title: "srun and the MPI have no PMI in common",
	Explanation: "srun starts ranks through a PMI plugin. conda-forge's Open MPI needs pmix, as every Open MPI 5 " +
		"does, and its MPICH and MVAPICH need pmi2. With no plugin in common, MPI_Init fails, or each rank runs " +
		"as a separate job.",
	Fix:              "Leave mpi out, so that the planner chooses a family that fits, or have the plugin installed.",
	Source:           "https://slurm.schedmd.com/mpi_guide.html",
	Waivable:         true,
	topic:            OnMPI,
	appliesToForeign: true,
	check:            checkSitePMI,
}

func checkSitePMI(f *Facts, r *report) {
	if f.MPI == nil {
		return
	}
	for _, site := range f.Sites {
		if site.NeverUsesSrun() {
			continue
		}
		// An srun with no plugin at all can start no MPI, so that is reported even if the site runs its own.
		hasNoPlugin := slices.Equal(site.PMI, []string{"none"})
		if !site.RunsOwnMPI() || hasNoPlugin {
			checkPMIPlugins(site, describeMPI(f.MPI.Name, f.MPI.Version), f.MPI.PMI, r)
			continue
		}
		// The host's library talks to srun. Only Open MPI 5 is known to need one protocol however it was built.
		if site.MPI == abi.OpenMPI && version.Major(site.MPIVersion) >= 5 {
			checkPMIPlugins(site, "its own "+describeMPI(site.MPI, site.MPIVersion), []string{"pmix"}, r)
		}
	}
}

// checkPMIPlugins checks that a site's srun has a plugin for one of an MPI's protocols.
func checkPMIPlugins(site abi.Site, mpi string, protocols []string, r *report) {
	if len(protocols) == 0 {
		if site.Launcher == abi.Srun || len(site.PMI) > 0 {
			r.add(abi.Warning, `use an MPI that was built with PMIx or PMI-2, or set launcher = "mpirun" in the site`,
				"%s shows no PMI, so srun on %s may start each rank as a world of its own", mpi, site.Name)
		}
		return
	}
	if len(site.PMI) == 0 {
		if site.Launcher == abi.Srun {
			r.add(abi.Warning, "add pmi to the site, from `srun --mpi=list`",
				"%s does not say which PMI its srun has, and %s needs %s",
				site.Name, mpi, strings.Join(protocols, " or "))
		}
		return
	}

	for _, protocol := range protocols {
		if slices.Contains(site.PMI, protocol) {
			return
		}
	}
	r.add(abi.Error, "have Slurm's "+strings.Join(protocols, " or ")+" plugin installed",
		"srun on %s has %s, and %s needs %s, so its ranks would not find each other",
		site.Name, strings.Join(site.PMI, ", "), mpi, strings.Join(protocols, ", "))
}
