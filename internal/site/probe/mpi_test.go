package probe

import "testing"

func TestHostMPI(t *testing.T) {
	const multiarch = "usr/lib/x86_64-linux-gnu/"
	openMPI := mpiLibrary("libmpi.so.40", "4.1.4")
	mpich := mpiLibrary("libmpich.so.12", "MPICH Version:\t%s", "4.0.2")
	debian := func(launcher string) files {
		return files{
			"bin/mpirun":                 "-> usr/bin/" + launcher,
			"usr/bin/" + launcher:        script(""),
			multiarch + "libmpi.so.40":   openMPI,
			multiarch + "libmpich.so.12": mpich,
		}
	}
	tests := map[string]struct {
		tree          files
		variables     []string
		want, library string
	}{
		"Debian's Open MPI": {tree: debian("orterun"), want: "openmpi 4.1.4", library: multiarch + "libmpi.so.40"},
		"Debian's MPICH":    {tree: debian("mpiexec.hydra"), want: "mpich 4.0.2", library: multiarch + "libmpich.so.12"},
		"a module before the system": {
			tree: files{
				"opt/bin/mpicc":            script(""),
				"opt/lib/libmpi.so":        "-> opt/lib/libmpi.so.40",
				"opt/lib/libmpi.so.40":     openMPI,
				"usr/lib64/libmpich.so.12": mpich,
			},
			variables: []string{"PATH=ROOT/opt/bin"},
			want:      "openmpi 4.1.4",
			library:   "opt/lib/libmpi.so.40",
		},
		"a component's version before the library's": {
			tree:    files{"lib64/libmpi.so.40": mpiLibrary("libmpi.so.40", "1.6.0", "v5.0.8", "5.0.8")},
			want:    "openmpi 5.0.8",
			library: "lib64/libmpi.so.40",
		},
		"Intel": {
			tree: files{
				"bin/mpiexec":              script(""),
				"lib/release/libmpi.so.12": mpiLibrary("libmpi.so.12", "Intel(R) MPI Library 2021.10 for Linux* OS"),
			},
			want:    "intelmpi 2021.10",
			library: "lib/release/libmpi.so.12",
		},
		"Cray": {
			tree:      files{"pe/lib-abi-mpich/libmpi.so.12": ""},
			variables: []string{"CRAY_MPICH_DIR=ROOT/pe", "CRAY_MPICH_VERSION=8.1.25"},
			want:      "craympich 8.1.25",
			library:   "pe/lib-abi-mpich/libmpi.so.12",
		},
		"behind Wi4MPI": {
			tree: files{
				"w/bin/wi4mpi":       script(""),
				"w/bin/mpirun":       script(""),
				"w/lib/libmpi.so":    mpiLibrary("libmpi.so.40"),
				"opt/libmpi.so":      "corrupt",
				"opt/libmpich.so.12": mpich,
			},
			variables: []string{"PATH=ROOT/w/bin", "LD_LIBRARY_PATH=ROOT/w/lib:ROOT/opt"},
			want:      "mpich 4.0.2",
			library:   "opt/libmpich.so.12",
		},
	}

	for name, test := range tests {
		m := newMachine(t, test.tree, test.variables...)
		_, site := describe(t, m)
		if site.MPI+" "+site.MPIVersion != test.want || site.MPILibrary != m.path(test.library) {
			t.Errorf("%s: got %+v", name, site)
		}
	}
}

func TestWi4MPI(t *testing.T) {
	installed := files{
		"bin/wi4mpi":         "-> opt/bin/wi4mpi",
		"opt/bin/wi4mpi":     script(""),
		"opt/etc/wi4mpi.cfg": "#\nWI4MPI_VERSION=\"3.7.0\"\n",
	}
	for want, m := range map[string]Machine{
		"3.7.0": newMachine(t, installed),
		"4.0.1": newMachine(t, nil, "WI4MPI_ROOT=ROOT/opt", "WI4MPI_VERSION=4.0.1"),
		"":      newMachine(t, nil, "WI4MPI_ROOT=ROOT/opt", "WI4MPI_VERSION=develop"),
	} {
		_, site := describe(t, m)
		if site.Wi4MPI != want || site.MPIMode != "" {
			t.Errorf("got %+v, want %q", site, want)
		}
		// Only one of these machines has the directory.
		if hasRoot := site.Wi4MPIRoot == m.path("opt"); hasRoot != (want == "3.7.0") {
			t.Errorf("%q has the root %q", want, site.Wi4MPIRoot)
		}
	}
}
