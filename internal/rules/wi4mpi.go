package rules

import "stackbuild/internal/abi"

// SiteWi4MPI checks that each site's Wi4MPI can translate the image's calls of MPI.
var SiteWi4MPI = &Rule{
	ID:    "site-wi4mpi",
	Title: "The site's Wi4MPI cannot translate the image's MPI",
	Explanation: "Before 3.7.1, Wi4MPI supports only the main thread. " +
		"Horovod calls MPI from a background thread, whatever the thread level. " +
		"If `check` can read the installation, it takes the version from there, and requires a translation " +
		"library from the image's MPI to the host's that defines every MPI symbol which the image imports. " +
		"It warns of mpi4py 4, whose collectives of Python objects use a datatype that Wi4MPI 3.7.1 crashes on.",
	Fix:              "Have Wi4MPI upgraded, or bind a host MPI of the image's family.",
	Source:           "https://github.com/cea-hpc/wi4mpi/commit/a239ea9af566b4f564a988ef303bdbfe47f2afde",
	Waivable:         true,
	topic:            OnMPI,
	appliesToForeign: true,
	check:            checkSiteWi4MPI,
}

// HostMPIFix says how the target gets an MPI that needs no translation on a site.
func (f *Facts) HostMPIFix(site abi.Site) string {
	return f.chooseFixOnHost(hostFamilyFix(site), siteMPIFix(site))
}

func checkSiteWi4MPI(f *Facts, r *report) {
	if f.MPI == nil || !f.MPI.BackgroundThread {
		return
	}
	for _, site := range f.Sites {
		if site.MPIMode != abi.Wi4MPI {
			continue
		}
		switch {
		case site.Wi4MPI == "":
			r.add(abi.Warning, "add wi4mpi to the site",
				"%s does not say which Wi4MPI it has, and those before 3.7.1 crash under Horovod", site.Name)
		case before(site.Wi4MPI, "3.7.1"):
			r.add(abi.Error, "have Wi4MPI upgraded to 3.7.1",
				"%s has Wi4MPI %s, which crashes when MPI is called from a second thread, as Horovod does",
				site.Name, site.Wi4MPI)
		}
	}
}
