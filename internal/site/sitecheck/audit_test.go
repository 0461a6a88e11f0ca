package sitecheck

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/site/runtimes"
)

// usedFunctions are the MPI functions that the test image imports.
var usedFunctions = []string{"MPI_Init", "MPI_Allreduce_c"}

func writeTree(t *testing.T, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// writeImageRoot writes the root of an image that has glibc 2.17, zlib, MPICH and mpi4py.
func writeImageRoot(t *testing.T) string {
	t.Helper()
	const (
		packages = "usr/lib/python3.11/site-packages/"
		module   = "mpi4py/MPI.cpython-311-x86_64-linux-gnu.so"
	)
	libc := elftest.Library{Soname: "libc.so.6", Versions: []string{"GLIBC_2.17"}}
	libmpi := elftest.Library{Soname: "libmpi.so.12", Exports: append(usedFunctions, "MPI_Unused")}
	mpi4py := elftest.Library{Needed: []string{"libmpi.so.12"}, Imports: usedFunctions, Exports: []string{"PyInit_MPI"}}

	return writeTree(t, map[string][]byte{
		"etc/passwd":               nil,
		"usr/lib/python3.11/os.py": nil,
		"usr/bin/python3.11":       elftest.Library{Needed: []string{"libc.so.6"}}.Bytes(),
		"usr/lib64/libc.so.6":      libc.Bytes(),
		"usr/lib64/libz.so.1":      elftest.Library{Soname: "libz.so.1"}.Bytes(),
		"usr/lib64/libmpi.so.12":   libmpi.Bytes(),

		packages + module:                          mpi4py.Bytes(),
		packages + "mpi4py-4.0.dist-info/METADATA": []byte("Name: mpi4py\nVersion: 4.0\n"),
		packages + "mpi4py-4.0.dist-info/RECORD":   []byte(module + ",,\n"),
	})
}

// auditWithHostMPI checks the test image against a site that binds the given library.
// It returns the errors and warnings about that site, and the binds.
func auditWithHostMPI(t *testing.T, library elftest.Library) ([]abi.Finding, []runtimes.Bind) {
	t.Helper()
	library.Soname = "libmpich.so.12"
	library.Needed = []string{"libc.so.6", "libz.so.1", "libfabric.so.1"}
	host := writeTree(t, map[string][]byte{
		"lib/libmpich.so.12": library.Bytes(),
		"lib/libz.so.1":      elftest.Library{Soname: "libz.so.1"}.Bytes(),
		"lib/libfabric.so.1": elftest.Library{Soname: "libfabric.so.1"}.Bytes(),
	})
	site := abi.Site{Name: "s", Launcher: "mpirun", GLIBC: "2.39", MPIMode: abi.Bind, Binds: []string{host}}

	result, err := Audit(t.Context(), writeImageRoot(t), []abi.Site{site}, targets.Options{})
	if err != nil {
		t.Fatal(err)
	}

	findings := slices.DeleteFunc(result.sites["s"].siteFindings, func(finding abi.Finding) bool {
		return finding.Severity == abi.Note
	})
	replacement := result.Job(site).HostMPI
	if replacement == nil {
		return findings, nil
	}
	return findings, replacement.Binds
}

func TestACompatibleHostMPIIsBoundWithItsFabricLibrary(t *testing.T) {
	findings, binds := auditWithHostMPI(t, elftest.Library{Exports: usedFunctions})

	var targets []string
	for _, bind := range binds {
		if bind.Source != bind.Target {
			targets = append(targets, bind.Target)
		}
	}
	want := []string{"/opt/host-mpi/libmpi.so.12", "/usr/lib64/libmpi.so.12", "/opt/host-mpi/libfabric.so.1"}
	if len(findings) > 0 || !slices.Equal(targets, want) {
		t.Errorf("got %v, with binds to %v", findings, targets)
	}
}

func TestAnIncompatibleHostMPIIsRefused(t *testing.T) {
	tests := []struct {
		library elftest.Library
		want    string
	}{
		{
			library: elftest.Library{Exports: usedFunctions[:1]},
			want:    "lacks, such as MPI_Allreduce_c",
		},
		{
			library: elftest.Library{Exports: usedFunctions, Imports: []string{"dlopen@GLIBC_2.34@libc.so.6"}},
			want:    "needs GLIBC_2.34, and the image has glibc 2.17",
		},
		{
			library: elftest.Library{Exports: append(usedFunctions, "ompi_mpi_comm_world")},
			want:    "different ABIs",
		},
	}

	for _, test := range tests {
		findings, _ := auditWithHostMPI(t, test.library)
		if len(findings) != 1 || findings[0].Severity != abi.Error || !strings.Contains(findings[0].Message, test.want) {
			t.Errorf("want an error that says %q, got %v", test.want, findings)
		}
	}
}
