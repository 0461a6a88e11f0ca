package hostlibs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/audit/targets"
	"stackbuild/test/check"
)

// libraries maps paths to what is there. A library's soname is the name of its file.
type libraries map[string]elftest.Library

func writeLibraries(t *testing.T, files libraries) string {
	t.Helper()
	dir := check.Must(filepath.EvalSymlinks(t.TempDir()))
	for name, library := range files {
		library.Soname = filepath.Base(name)
		file := filepath.Join(dir, name)
		check.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		check.NoError(t, os.WriteFile(file, library.Bytes(), 0o755))
	}
	return dir
}

// writeImage writes the root of an image with glibc 2.17, and some more libraries in /usr/lib64.
func writeImage(t *testing.T, more libraries) string {
	t.Helper()
	files := libraries{
		"etc/passwd":               {},
		"usr/lib/python3.11/os.py": {},
		"usr/bin/python3.11":       {Needed: []string{"libc.so.6"}},
		"usr/lib64/libc.so.6":      {Versions: []string{"GLIBC_2.17"}},
	}
	for name, library := range more {
		files["usr/lib64/"+name] = library
	}
	return writeLibraries(t, files)
}

func planFor(t *testing.T, root string) *Plan {
	t.Helper()
	audited, err := targets.Audit(t.Context(), root, targets.Options{})
	check.NoError(t, err)
	return NewPlan(audited.Linkage)
}

// describeBinds lists a plan's binds as SOURCE:TARGET, with HOST in place of a directory.
func describeBinds(t *testing.T, plan *Plan, host string) []string {
	t.Helper()
	var binds []string
	for _, bind := range plan.Binds() {
		if !bind.ReadOnly && bind.Source != bind.Target {
			t.Errorf("a job could overwrite %s through %s", bind.Source, bind.Target)
		}
		binds = append(binds, strings.ReplaceAll(bind.Source+":"+bind.Target, host, "HOST"))
	}
	return binds
}

func TestEachDependencyComesFromTheRightPlace(t *testing.T) {
	needsVersion := []string{"pack@PACK_2@libpack.so.1"}
	tests := map[string]struct {
		soname      string
		imports     []string
		host, image *elftest.Library
		// want are the targets at which the host's copy is bound.
		want []string
	}{
		"the image lacks it": {
			soname: "libpack.so.1", host: &elftest.Library{},
			want: []string{"/opt/host-mpi/libpack.so.1"},
		},
		"the image's will do": {
			soname: "libpack.so.1", imports: needsVersion,
			host:  &elftest.Library{Exports: []string{"pack@@PACK_2", "unused@@PACK_3"}},
			image: &elftest.Library{Exports: []string{"pack@@PACK_2"}},
		},
		"the image's lacks a symbol version": {
			soname: "libpack.so.1", imports: needsVersion,
			host:  &elftest.Library{Exports: []string{"pack@@PACK_2"}},
			image: &elftest.Library{Exports: []string{"pack@@PACK_1"}},
			want:  []string{"/opt/host-mpi/libpack.so.1", "/usr/lib64/libpack.so.1"},
		},
		"the image's lacks a symbol with no version": {
			soname: "libpack.so.1", imports: []string{"pack", "pack_faster"},
			host:  &elftest.Library{Exports: []string{"pack", "pack_faster"}},
			image: &elftest.Library{Exports: []string{"pack"}},
			want:  []string{"/opt/host-mpi/libpack.so.1", "/usr/lib64/libpack.so.1"},
		},
		"it must fit the host's network": {
			soname: "libcxi.so.1", host: &elftest.Library{}, image: &elftest.Library{},
			want: []string{"/opt/host-mpi/libcxi.so.1", "/usr/lib64/libcxi.so.1"},
		},
		"it is the GPU driver's": {soname: "libcuda.so.1", host: &elftest.Library{}},
		"it is part of glibc":    {soname: "libm.so.6", host: &elftest.Library{}, image: &elftest.Library{}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			host := writeLibraries(t, libraries{
				"libnet.so.1": {Needed: []string{test.soname}, Imports: test.imports},
				test.soname:   *test.host,
			})
			inImage := libraries{}
			if test.image != nil {
				inImage[test.soname] = *test.image
			}
			plan := planFor(t, writeImage(t, inImage))

			check.Equal(t, plan.Add(Open(host+"/libnet.so.1"), "libnet.so.1"), Problems{})
			want := []string{"HOST/libnet.so.1:/opt/host-mpi/libnet.so.1"}
			for _, target := range test.want {
				want = append(want, "HOST/"+test.soname+":"+target)
			}
			check.Equal(t, describeBinds(t, plan, host), want)
		})
	}
}

func TestAPackagesOwnCopyIsFoundBeforeThePackageIsImported(t *testing.T) {
	const packages = "../lib/python3.11/site-packages/"
	const module = "solver/_core.cpython-311-x86_64-linux-gnu.so"
	root := writeImage(t, libraries{
		packages + module: {
			Needed: []string{"libgfortran.so.5"}, RunPath: "$ORIGIN", Exports: []string{"PyInit__core"},
		},
		packages + "solver/libgfortran.so.5": {},
	})
	distInfo := filepath.Join(root, "usr/lib64", packages, "solver-1.0.dist-info")
	check.NoError(t, os.Mkdir(distInfo, 0o755))
	check.NoError(t, os.WriteFile(distInfo+"/METADATA", []byte("Name: solver\nVersion: 1.0\n"), 0o644))
	check.NoError(t, os.WriteFile(distInfo+"/RECORD", []byte(module+",,\nsolver/libgfortran.so.5,,\n"), 0o644))

	host := writeLibraries(t, libraries{
		"libmpifort.so.12": {Needed: []string{"libgfortran.so.5"}},
		"libgfortran.so.5": {},
	})
	plan := planFor(t, root)
	plan.Add(Open(host+"/libmpifort.so.12"), "libmpifort.so.12")
	check.Equal(t, describeBinds(t, plan, host), []string{"HOST/libmpifort.so.12:/opt/host-mpi/libmpifort.so.12"})
	check.Equal(t, plan.LibraryPath(), "/opt/host-mpi:/usr/lib/python3.11/site-packages/solver")
}

func TestADependencyThatNeedsANewerGLIBCIsNamed(t *testing.T) {
	host := writeLibraries(t, libraries{
		"libnet.so.1": {Needed: []string{"libdeep.so.1"}},
		// The cycle must not keep the walk from ending.
		"libdeep.so.1": {
			Needed:  []string{"libnet.so.1", "libc.so.6"},
			Imports: []string{"malloc@GLIBC_2.17@libc.so.6", "dlopen@GLIBC_2.34@libc.so.6"},
		},
	})
	problems := planFor(t, writeImage(t, nil)).Add(Open(host+"/libnet.so.1"), "libnet.so.1")
	check.Equal(t, problems.OldGLIBC, &VersionNeed{File: host + "/libdeep.so.1", Version: "GLIBC_2.34"})
}

func TestPluginsBringTheirDependenciesUnlessTheyAreBroken(t *testing.T) {
	host := writeLibraries(t, libraries{
		"lib/libfabric.so.1":          {},
		"lib/libcxi.so.1":             {},
		"lib/libspare.so.1":           {},
		"lib/libfabric/libcxi-fi.so":  {Needed: []string{"libcxi.so.1"}},
		"lib/libfabric/libgone-fi.so": {Needed: []string{"libspare.so.1", "libgone.so.1"}},
	})
	plan := planFor(t, writeImage(t, nil))
	problems := plan.Add(Open(host+"/lib/libfabric.so.1"), "libfabric.so.1")

	check.Equal(t, describeBinds(t, plan, host), []string{
		"HOST/lib/libfabric.so.1:/opt/host-mpi/libfabric.so.1",
		"HOST:HOST",
		"HOST/lib/libcxi.so.1:/opt/host-mpi/libcxi.so.1",
	})
	broken := []BrokenPlugin{{File: host + "/lib/libfabric/libgone-fi.so", Needs: "libgone.so.1"}}
	check.Equal(t, problems.BrokenPlugins, broken)
	check.Equal(t, problems.Join(problems).BrokenPlugins, broken)
}

// MPI and NCCL's plugin load into one process, which can have only one libfabric.
func TestTwoLibrariesShareTheFirstCopyThatServesBoth(t *testing.T) {
	for imported, want := range map[string]string{"fi_old": "HOST/plugin/", "fi_new": "HOST/mpi/"} {
		host := writeLibraries(t, libraries{
			"plugin/libnccl-net.so": {Needed: []string{"libfabric.so.1"}, Imports: []string{"fi_old"}},
			"plugin/libfabric.so.1": {Exports: []string{"fi_old"}},
			"mpi/libmpi.so.12":      {Needed: []string{"libfabric.so.1"}, Imports: []string{imported}},
			"mpi/libfabric.so.1":    {Exports: []string{"fi_old", "fi_new"}},
		})
		plan := planFor(t, writeImage(t, nil))
		plan.Add(Open(host+"/plugin/libnccl-net.so"), "libnccl-net.so")
		plan.Add(Open(host+"/mpi/libmpi.so.12"), "libmpi.so.12")

		check.Equal(t, describeBinds(t, plan, host), []string{
			"HOST/plugin/libnccl-net.so:/opt/host-mpi/libnccl-net.so",
			want + "libfabric.so.1:/opt/host-mpi/libfabric.so.1",
			"HOST/mpi/libmpi.so.12:/opt/host-mpi/libmpi.so.12",
		})
	}
}

func TestAnUnreadLibraryLooksBesideItselfOnlyUnderItsOwnPrefix(t *testing.T) {
	plan := planFor(t, writeImage(t, nil))
	check.Equal(t, plan.LibraryPath(), "")

	plan.AddUnread("/sw/mpi/lib/libmpi.so.40", "libmpi.so.40")
	plan.AddUnread("/usr/lib64/libpmix.so.2", "libpmix.so.2")
	check.Equal(t, plan.LibraryPath(), "/opt/host-mpi:/sw/mpi/lib")
	check.Equal(t, describeBinds(t, plan, "/sw/mpi"), []string{
		"HOST/lib/libmpi.so.40:/opt/host-mpi/libmpi.so.40",
		"HOST:HOST",
		"/usr/lib64/libpmix.so.2:/opt/host-mpi/libpmix.so.2",
	})
}

func TestOpenSearchesTheGivenDirectoriesAndThenTheUsersPath(t *testing.T) {
	host := writeLibraries(t, libraries{
		"net/libnet.so.1":  {Needed: []string{"liba.so.1", "libb.so.1", "libcuda.so.1", "libgone.so.1"}},
		"given/liba.so.1":  {Exports: []string{"from_given"}},
		"module/liba.so.1": {Exports: []string{"hidden"}},
		"module/libb.so.1": {Exports: []string{"from_module"}},
	})
	t.Setenv("LD_LIBRARY_PATH", host+"/module")
	library := Open(host+"/net/libnet.so.1", host+"/given")

	for symbol, want := range map[string]bool{"from_given": true, "from_module": true, "hidden": false} {
		check.Equal(t, library.Provides(symbol), want)
	}
	missing := library.Missing()
	if len(missing) != 1 || missing[0].Name != "libgone.so.1" {
		t.Errorf("got %v", missing)
	}
}

func TestOpenRefusesWhatIsNoLibrary(t *testing.T) {
	dir := t.TempDir()
	check.NoError(t, os.WriteFile(dir+"/script.so", []byte("INPUT(-lmpi)\n"), 0o644))
	for _, file := range []string{dir, dir + "/script.so", dir + "/absent.so", ""} {
		if Open(file) != nil {
			t.Errorf("%q was opened", file)
		}
	}
}

func TestASharedPrefixIsNeverBound(t *testing.T) {
	for library, want := range map[string]string{
		"/sw/openmpi/4.1/lib64/libmpi.so.40":     "/sw/openmpi/4.1",
		"/sw/intel/mpi/lib/release/libmpi.so.12": "/sw/intel/mpi",
		"/usr/lib64/openmpi/lib/libmpi.so.40":    "/usr/lib64/openmpi",
		"/usr/lib/x86_64-linux-gnu/libmpi.so.40": "",
		"/usr/local/lib/libmpi.so.40":            "",
		"/lib64/libmpi.so.40":                    "",
		"/sw/wi4mpi/libexec/wi4mpi/libwi4mpi.so": "",
	} {
		check.Equal(t, InstallPrefix(library), want)
	}
}
