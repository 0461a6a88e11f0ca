//go:build e2e

package e2e

import (
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

func TestAModuleRunsThroughWi4MPI(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	install := []string{"--name", "tf", "--install", "sw"}
	image := a.WriteHorovodImage(t, abi.MPICH)

	// With these settings alone, a module's ranks would each be a world of their own.
	a.WriteSite(t, "topaz", `launcher = "mpirun"`, `mpi_mode = "wi4mpi"`, `mpi = "openmpi"`, `wi4mpi = "3.7.1"`)
	a.PinImage(t, image, install...).Expect(errkind.ExitUsage, "add wi4mpi_root to the site")
	check.Empty(t, harness.Glob(a.Path("sw/commands/*/*")))

	a.WriteSite(t, "topaz", append(a.WriteWi4MPI(t, "3.7.1", abi.OpenMPI), `launcher = "mpirun"`)...)
	a.PinImage(t, image, install...).
		Expect(0, "/mpi/bin/mpirun", "the module tf has no mpirun or mpiexec, and its horovodrun uses Gloo")
	check.Empty(t, harness.Glob(a.Path("sw/commands/*/mpi*")))
	python := harness.ReadFile(harness.Glob(a.Path("sw/commands/*/python"))[0])
	check.Contains(t, python, "LD_PRELOAD=/opt/host-mpi/libwi4mpi_MPICH_OMPI.so:", "WI4MPI_TO=OMPI")
}
