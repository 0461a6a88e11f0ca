// Package wi4mpi knows the layout of an installation of Wi4MPI, which translates the calls of a program that was
// built for one MPI into calls of another. The layout is the same from release 3.4 to 4.0:
// https://github.com/cea-hpc/wi4mpi/blob/v3.7.1/src/preload/bin/wi4mpi
package wi4mpi

import (
	"os"
	"path"
	"regexp"
	"strings"

	"stackbuild/internal/abi"
)

// An ABI is one of the binary interfaces that Wi4MPI translates between, by Wi4MPI's name for it.
type ABI string

// The interfaces of the MPIs that an image or a site can have.
const (
	OpenMPI ABI = "OMPI"
	MPICH   ABI = "MPICH"
	Intel   ABI = "INTEL"
)

// ABIOf returns the interface of an MPI, given its name or its family.
func ABIOf(mpi string) ABI {
	switch {
	case abi.MPIFamily(mpi) == abi.OpenMPI:
		return OpenMPI
	case mpi == "intelmpi" || mpi == "impi":
		return Intel
	default:
		return MPICH
	}
}

// rootSettings maps an interface to the setting that says where the site's MPI of that kind is installed.
var rootSettings = map[ABI]string{
	OpenMPI: "OPENMPI_DEFAULT_ROOT",
	MPICH:   "MPICH_DEFAULT_ROOT",
	Intel:   "INTELMPI_DEFAULT_ROOT",
}

// An Installation is a Wi4MPI, which need not be on this machine.
type Installation struct {
	Root string
	// Version is empty if the settings cannot be read, or give none.
	Version string
	// MPIRoots holds the directories of the MPIs that the settings name.
	MPIRoots map[ABI]string
}

var (
	// assignment matches a line of the settings, which are a shell script. The value may be in quotes.
	assignment     = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)=(?:"([^"\n]*)"|'([^'\n]*)'|([^\s;]*))`)
	leadingVersion = regexp.MustCompile(`^\d+(\.\d+)+`)
)

// Read reads the settings of the installation in a directory, without running them.
func Read(root string) Installation {
	// With no settings, nothing but the layout is known.
	content, _ := os.ReadFile(path.Join(root, "etc", "wi4mpi.cfg"))
	settings := map[string]string{}
	for _, match := range assignment.FindAllStringSubmatch(string(content), -1) {
		settings[match[1]] = strings.Join(match[2:], "")
	}

	installation := Installation{
		Root:     root,
		Version:  leadingVersion.FindString(settings["WI4MPI_VERSION"]),
		MPIRoots: map[ABI]string{},
	}
	for kind, setting := range rootSettings {
		// A value that refers to a variable has no meaning outside the shell that sets it.
		if dir := settings[setting]; path.IsAbs(dir) && !strings.ContainsAny(dir, "$`") {
			installation.MPIRoots[kind] = path.Clean(dir)
		}
	}
	return installation
}

func (i Installation) preloadDir() string {
	return path.Join(i.Root, "libexec", "wi4mpi")
}

// Translator returns the path of the library that translates from one interface to another when it is preloaded.
func (i Installation) Translator(from, to ABI) string {
	return path.Join(i.preloadDir(), "libwi4mpi_"+string(from)+"_"+string(to)+".so")
}

// EmptyLibraries returns the paths where the installation may have an empty library with the soname of one of an
// MPI's libraries. Loading that keeps the real one out of a process.
func (i Installation) EmptyLibraries(from ABI, soname string) []string {
	return []string{
		path.Join(i.preloadDir(), "fakelib"+string(from), soname),
		path.Join(i.preloadDir(), "fakelibCXX", soname),
	}
}

// Backend returns the path of the library that Wi4MPI's own libmpi opens, in order to call an MPI.
func (i Installation) Backend(to ABI) string {
	return path.Join(i.Root, "lib_"+string(to), "libwi4mpi_"+string(to)+".so")
}

// InterfaceSymbol is defined by Wi4MPI's own libmpi, which programs can link against, and by no real MPI.
const InterfaceSymbol = "INTERFACE_LOCAL_MPI_Send"
