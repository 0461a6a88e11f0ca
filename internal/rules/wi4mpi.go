package rules

import "stackbuild/internal/abi"

// SiteWi4MPI checks that each site's Wi4MPI allows MPI calls from Horovod's background thread.
var SiteWi4MPI = &Rule{
	ID:    "site-wi4mpi",
	Title: "That Wi4MPI crashes under Horovod",
	Explanation: "Before 3.7.1, Wi4MPI supports only the main thread. " +
		"Horovod calls MPI from a background thread, whatever the thread level.",
	Fix:              "Have Wi4MPI upgraded, or bind a host MPI of the image's family.",
	Source:           "https://github.com/cea-hpc/wi4mpi/commit/a239ea9af566b4f564a988ef303bdbfe47f2afde",
	Waivable:         true,
	topic:            OnMPI,
	appliesToForeign: true,
	check:            checkSiteWi4MPI,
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
