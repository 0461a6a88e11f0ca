package wi4mpi

import (
	"os"
	"path/filepath"
	"testing"

	"stackbuild/test/check"
)

func TestReadTakesOnlyWhatNeedsNoShell(t *testing.T) {
	tests := []struct {
		settings, version string
		roots             map[ABI]string
	}{
		{
			settings: "WI4MPI_VERSION=\"3.7.1\"\nOPENMPI_DEFAULT_ROOT=\"/opt/open mpi/\"\nMPICH_DEFAULT_ROOT=\"\"\n",
			version:  "3.7.1",
			roots:    map[ABI]string{OpenMPI: "/opt/open mpi"},
		},
		{
			settings: "#WI4MPI_VERSION=1.0\n  export WI4MPI_VERSION=4.0.0-rc1\n" +
				"INTELMPI_DEFAULT_ROOT=/old\nINTELMPI_DEFAULT_ROOT='/new' # the last one counts\n",
			version: "4.0.0",
			roots:   map[ABI]string{Intel: "/new"},
		},
		{
			settings: "WI4MPI_VERSION=develop\nOPENMPI_DEFAULT_ROOT=\"/opt/$MPI\"\nMPICH_DEFAULT_ROOT=mpich\n",
			roots:    map[ABI]string{},
		},
	}
	for _, test := range tests {
		root := t.TempDir()
		check.NoError(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
		check.NoError(t, os.WriteFile(filepath.Join(root, "etc/wi4mpi.cfg"), []byte(test.settings), 0o644))
		check.Equal(t, Read(root), Installation{Root: root, Version: test.version, MPIRoots: test.roots})
	}
}

func TestTheLayoutIsKnownWithoutTheFiles(t *testing.T) {
	installation := Read("/absent")
	for host, want := range map[string]string{
		"openmpi":   "/absent/libexec/wi4mpi/libwi4mpi_MPICH_OMPI.so",
		"hpcx":      "/absent/libexec/wi4mpi/libwi4mpi_MPICH_OMPI.so",
		"intelmpi":  "/absent/libexec/wi4mpi/libwi4mpi_MPICH_INTEL.so",
		"craympich": "/absent/libexec/wi4mpi/libwi4mpi_MPICH_MPICH.so",
	} {
		check.Equal(t, installation.Translator(ABIOf("mvapich"), ABIOf(host)), want)
	}
}
