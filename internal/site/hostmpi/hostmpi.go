// Package hostmpi works out how a site's own MPI takes the place of an image's: directly (replace.go), or behind
// Wi4MPI (translate.go). It reads the files of both, and runs neither.
//
// [Inspect] looks for the site's libraries on this machine. [Host.Replace] checks those that are here against the
// image, and for the others does what it can from the site's description.
package hostmpi

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/runtimes"
	"stackbuild/internal/site/wi4mpi"
)

// A Replacement is what a runtime must do to put the host's MPI in place of the image's.
type Replacement struct {
	// Err is set, and nothing else, if the site says too little for a launch line that works. It includes the fix.
	// A finding says the same.
	Err error

	Binds []runtimes.Bind
	// LibraryPath is the container's LD_LIBRARY_PATH.
	LibraryPath string
	// Preload and Variables are set only for Wi4MPI. Each variable is NAME=VALUE.
	Preload, Variables []string
	// Launchers maps mpirun and mpiexec to the paths of the host's, where they are known. It is set only for Wi4MPI,
	// whose module puts scripts of those names first on the PATH. They would translate outside the container.
	Launchers map[string]string
	// Family is that of the host's MPI, which under Wi4MPI need not be the image's. It is empty if unknown.
	Family string
	// PMI lists the protocols of the host's library, if its files show them.
	PMI []string
}

// A hostMPI is a site's libmpi on this machine, loaded into a simulated process.
type hostMPI struct {
	libmpi *hostlibs.Library
	// measured is what the library's files show of it.
	measured *abi.MPI
}

// libraryPatterns are the places under a directory where an MPI library may be.
var libraryPatterns = []string{
	"libmpi.so.*", "lib*/libmpi.so.*", "lib/release/libmpi.so.*", "libmpich.so.*", "lib*/libmpich.so.*",
	"lib*/libmpi.so",
}

// findLibrary opens the library that a site names, or else one among the paths that the site binds.
// It returns nil if this machine has none.
func findLibrary(site abi.Site) *hostMPI {
	if site.MPILibrary != "" {
		return findAmong(site.MPILibrary)
	}
	var sources []string
	for _, bind := range site.Binds {
		if source := runtimes.ParseBind(bind).Source; source != "" {
			sources = append(sources, source)
		}
	}
	return findAmong(sources...)
}

// findAmong opens the first of some paths that is an MPI library, or else one under those that are directories.
func findAmong(paths ...string) *hostMPI {
	root := rootfs.OnDisk("/")
	candidates := slices.Clone(paths)
	for _, dir := range paths {
		for _, pattern := range libraryPatterns {
			candidates = append(candidates, root.Glob(dir, pattern)...)
		}
	}

	for _, candidate := range candidates {
		libmpi := hostlibs.Open(candidate)
		if libmpi != nil && defines(libmpi.Mapping, "MPI_Init") && !defines(libmpi.Mapping, wi4mpi.InterfaceSymbol) {
			return &hostMPI{libmpi: libmpi, measured: libmpi.DescribeMPI()}
		}
	}
	return nil
}

func defines(library *loader.Mapping, symbol string) bool {
	return library.Defines(elffile.KeyOf(symbol), "")
}

// correctSite returns the site with the MPI that the library shows in place of the one that the site file gives.
func (l *hostMPI) correctSite(site abi.Site) abi.Site {
	switch {
	case l.measured.Name != "":
		site.MPI = l.measured.Name
		site.MPIVersion = l.measured.Version
	case site.MPI == "" || abi.MPIFamily(site.MPI) != l.measured.Family:
		site.MPI = l.measured.Family
		site.MPIVersion = ""
	}
	// The host's glibc is only an upper bound on what the library needs, and replace checks the real need.
	site.GLIBC = ""
	return site
}
