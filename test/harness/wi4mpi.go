package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/test/check"
)

// MPIFunctions are those that the synthetic MPIs define, and that the synthetic Wi4MPI translates.
var MPIFunctions = []string{"MPI_Init", "MPI_Init_thread", "MPI_Allreduce"}

// MPILibrary returns the libmpi of Open MPI 4.1.4 or of MPICH 4.1.2, which also defines some more functions.
func MPILibrary(family string, more ...string) elftest.Library {
	exports := slices.Concat(MPIFunctions, more)
	if family == abi.OpenMPI {
		return elftest.Library{
			Soname:   "libmpi.so.40",
			Exports:  append(exports, elffile.MarkerOpenMPI),
			Sections: map[string]string{".rodata": "v4.1.4\x00"},
		}
	}
	return elftest.Library{
		Soname:   "libmpi.so.12",
		Exports:  exports,
		Sections: map[string]string{".rodata": "MPICH Version:\x004.1.2\x00"},
	}
}

// HorovodFiles returns the files of an environment with TensorFlow, an MPI and Horovod, by their paths under its
// prefix. Horovod calls some more of the MPI's functions, besides [MPIFunctions].
func HorovodFiles(family string, more ...string) map[string]string {
	const (
		packages  = "lib/python3.11/site-packages/"
		framework = "libtensorflow_framework.so.2"
		binding   = "horovod/tensorflow/mpi_lib.cpython-311-x86_64-linux-gnu.so"
	)
	libmpi := MPILibrary(family, more...)
	python := elftest.Library{Interpreter: platform.AMD64.Loader, Needed: []string{"libc.so.6"}}
	tensorflow := elftest.Library{Soname: framework, Exports: []string{"TF_Version"}}
	horovod := elftest.Library{
		Needed:  []string{framework, libmpi.Soname},
		RunPath: "$ORIGIN/../../tensorflow:$ORIGIN/../../../..",
		Imports: slices.Concat(libmpi.Exports, tensorflow.Exports),
		Exports: []string{elffile.MarkerStdThread + "4joinEv"},
	}
	return map[string]string{
		"conda-meta/history":   "",
		"bin/python3.11":       string(python.Bytes()),
		"lib/python3.11/os.py": "",
		"lib/" + libmpi.Soname: string(libmpi.Bytes()),

		packages + "tensorflow/" + framework:              string(tensorflow.Bytes()),
		packages + "tensorflow-2.14.0.dist-info/METADATA": "Name: tensorflow\nVersion: 2.14.0\n",
		packages + "tensorflow-2.14.0.dist-info/RECORD":   "tensorflow/" + framework + ",,\n",

		packages + binding: string(horovod.Bytes()),
		packages + "horovod-0.28.1.dist-info/METADATA": "Name: horovod\nVersion: 0.28.1\n",
		packages + "horovod-0.28.1.dist-info/RECORD":   binding + ",,\n",
	}
}

// WriteHorovodImage writes an image that has glibc 2.17 and [HorovodFiles] in /opt/env, and returns its reference.
func (m Machine) WriteHorovodImage(t *testing.T, family string, more ...string) string {
	t.Helper()
	libc := elftest.Library{Soname: "libc.so.6", Versions: []string{"GLIBC_2.17"}}
	tree := NewTree(0o755, map[string]string{
		"/lib64/libc.so.6":    string(libc.Bytes()),
		platform.AMD64.Loader: string(elftest.Library{}.Bytes()),
	})
	for name, content := range HorovodFiles(family, more...) {
		tree.PutBytes("/opt/env/"+name, 0o755, []byte(content))
	}
	m.SaveImage(t, NewImage(t, ocispec.ImageConfig{Env: []string{"PATH=/opt/env/bin"}}, tree), "images", family)
	return "oci:images:" + family
}

// WriteWi4MPI installs a synthetic Wi4MPI in the project's directory wi4mpi, with the layout of a real one, and
// the host's MPI in the directory mpi. It returns the lines of a site that uses them.
func (m Machine) WriteWi4MPI(t *testing.T, release, hostFamily string) []string {
	t.Helper()
	libmpi := MPILibrary(hostFamily, "MPI_Session_init")
	files := map[string]string{
		"mpi/bin/mpirun":        "",
		"wi4mpi/etc/wi4mpi.cfg": fmt.Sprintf("WI4MPI_VERSION=%q\n", release),
	}
	add := func(dir string, library elftest.Library) {
		files[filepath.Join(dir, library.Soname)] = string(library.Bytes())
	}

	fortran := map[string]string{abi.OpenMPI: "libmpi_mpifh.so.40", abi.MPICH: "libmpifort.so.12"}[hostFamily]
	add("mpi/lib", libmpi)
	add("mpi/lib", elftest.Library{Soname: fortran, Needed: []string{libmpi.Soname}})

	const preloaded = "wi4mpi/libexec/wi4mpi"
	handles := []string{elffile.MarkerOpenMPI}
	add(preloaded, elftest.Library{Soname: "libwi4mpi_MPICH_OMPI.so", Exports: MPIFunctions, Imports: handles})
	add(preloaded, elftest.Library{Soname: "libwi4mpi_OMPI_MPICH.so", Exports: slices.Concat(MPIFunctions, handles)})
	add(preloaded, elftest.Library{Soname: "libwi4mpi_MPICH_MPICH.so", Exports: MPIFunctions})
	add(preloaded, elftest.Library{Soname: "libwi4mpi_OMPI_OMPI.so", Exports: MPIFunctions, Imports: handles})
	add(preloaded+"/fakelibMPICH", elftest.Library{Soname: "libmpi.so.12"})
	m.WriteFiles(t, files)

	dir := check.Must(filepath.EvalSymlinks(m.Dir))
	return []string{
		`mpi_mode = "wi4mpi"`,
		fmt.Sprintf("wi4mpi_root = %q", dir+"/wi4mpi"),
		fmt.Sprintf("mpi_library = %q", dir+"/mpi/lib/"+libmpi.Soname),
	}
}
