//go:build heavy

package heavy

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/rules"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

func TestTheTableOfCompatDriversHasWhatTheirLibrariesDeclare(t *testing.T) {
	for _, release := range rules.CompatReleases {
		prefix := harness.CondaPrefix(t, rules.CompatPackage+"="+release.Version)
		library := check.Must(elf.Open(prefix + "/cuda-compat/libcuda.so.1"))
		note := string(check.Must(library.Section(".note.cuda.fwd_compatibility").Data()))
		check.NoError(t, library.Close())

		var declared struct {
			CUDA     string `json:"CUDA version"`
			Branches []int  `json:"driver"`
		}
		check.NoError(t, json.NewDecoder(strings.NewReader(note[strings.Index(note, `{"`):])).Decode(&declared))
		check.Equal(t, declared.CUDA, release.CUDA)
		check.Equal(t, declared.Branches, append(slices.Clone(release.Branches), version.Major(release.Version)))
	}
}

// The version that cuDriverGetVersion gives shows which library was loaded. The image's is NVIDIA's own, and the
// host's is a stand-in.
const (
	imageDriver = "12090"
	hostDriver  = "1"

	askDriver = `import ctypes
version = ctypes.c_int()
ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
print(version.value)`
	askMPI = `import ctypes
version = ctypes.c_int()
ctypes.CDLL(None).MPI_Init(ctypes.byref(version))
print(version.value)`
)

// buildStandInDriver makes driver/libcuda.so.1 and a linker cache that lists it. It links a program to it, and a
// library that stands in for a host's CUDA-aware MPI.
func buildStandInDriver(t *testing.T, m harness.Machine) {
	t.Helper()
	m.WriteFiles(t, map[string]string{
		"driver.c": "int cuDriverGetVersion(int *version) { *version = " + hostDriver + "; return 0; }",
		"mpi.c":    "int cuDriverGetVersion(int *); int MPI_Init(int *version) { return cuDriverGetVersion(version); }",
		// The program does without the host's start files, which need a newer glibc than the image has.
		"linked.c": `int cuDriverGetVersion(int *), printf(const char *, ...); void exit(int);
			__attribute__((force_align_arg_pointer)) void _start(void) {
				int version = 0; cuDriverGetVersion(&version); printf("%d\n", version); exit(0);
			}`,
	})
	harness.Shell(t, `
		cd "$1"
		mkdir driver
		"$2" -shared -fPIC -Wl,-soname,libcuda.so.1 driver.c -o driver/libcuda.so.1
		"$2" -nostartfiles linked.c driver/libcuda.so.1 -o linked
		"$2" -shared -fPIC mpi.c driver/libcuda.so.1 -o libmpi.so
		ldconfig -X -i -C ld.so.cache "$PWD/driver"`, m.Dir, debianProgram(t, "gcc", "gcc"))
}

// onNode returns a command prefix that runs the rest as on a node with the stand-in driver and some GPUs.
// With no banner, the node has the driver's libraries and not its kernel module, as a login node may.
func onNode(t *testing.T, m harness.Machine, banner string, models ...string) []string {
	t.Helper()
	dir := t.Name()
	m.Write(t, dir+"/rtc", "")
	if banner != "" {
		m.Write(t, dir+"/nvidia/version", "NVRM version: NVIDIA UNIX "+banner+"  Release Build\nGCC version:  12.2.0\n")
	}
	for i, model := range models {
		m.Write(t, fmt.Sprintf("%s/nvidia/gpus/0000:0%d:00.0/information", dir, i), "Model: \t\t "+model+"\nIRQ: 33\n")
	}
	const script = `/bin/mount --bind "$0" /proc/driver; /bin/mount --bind "$1" /etc/ld.so.cache; shift; exec "$@"`
	unshare := debianProgram(t, "unshare", "util-linux")
	return []string{unshare, "--mount", "/bin/sh", "-ec", script, m.Path(dir), m.Path("ld.so.cache")}
}

// unpackWithoutFramework unpacks the few layers that choosing a driver involves, which saves gigabytes.
func unpackWithoutFramework(t *testing.T, built *oci.Image, dir string) {
	t.Helper()
	wanted := []string{"system", "python", "cuda-compat", "driver-selector", "driver-preload", "manifest"}
	for i, step := range built.Config.History {
		if slices.Contains(wanted, strings.TrimPrefix(step.CreatedBy, oci.HistoryPrefix)) {
			unpack := func(stream io.Reader) error { return layer.Apply(t.Context(), dir, stream) }
			check.NoError(t, built.ReadLayer(t.Context(), i, unpack))
		}
	}
}

func TestAnImageWithTheCompatDriver(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	const driver535 = "535.104.05"
	compat := rules.LookUpCompat("575.57.08")

	// A lock from before the setting was added gains the driver, and keeps its other pins.
	file := writeFlagship(t, m, driver535, `nvcc = "12.1"`)
	m.Start(t, "lock", file).Expect(0)
	m.Write(t, "before.lock.json", m.Read(flagship+".lock.json"))
	m.Edit(t, file, `nvcc = "12.1"`, `compat = true`)
	m.Start(t, "plan", "--locked", file).Expect(errkind.ExitUsage, lock.CompatInput)
	m.Build(t, file)
	check.Equal(t, m.Manifest(t, flagship).CUDA.Compat, compat)

	t.Run("diff", func(t *testing.T) {
		m.Start(t, "diff", "before.lock.json", flagship+".lock.json").Expect(0, "compatible cuda.compat")
		m.Start(t, "diff", flagship+".lock.json", "before.lock.json").Expect(errkind.ExitRejected, "breaking cuda.compat")
	})
	t.Run("check", func(t *testing.T) {
		checkFlagship(t, m, driver535, 70).Expect(0, "uses its forward-compatibility driver 575.57.08")
		checkFlagship(t, m, driver470, 70).Expect(errkind.ExitRejected, "works only with the branches", toolkitFix)
	})
	t.Run("audit", func(t *testing.T) {
		check.Equal(t, m.AuditPasses(t, flagshipImage).Manifest.CUDA.Compat, compat)
	})
	t.Run("from", func(t *testing.T) {
		m.Build(t, m.WriteStack(t, "derived", `from = "`+flagshipImage+`"`, `packages = ["six"]`))
		check.Equal(t, m.Manifest(t, "derived").CUDA.Compat, compat)
	})
	t.Run("nodes", func(t *testing.T) { testChoiceOfDriver(t, m) })
}

func testChoiceOfDriver(t *testing.T, m harness.Machine) {
	buildStandInDriver(t, m)
	root := t.TempDir()
	unpackWithoutFramework(t, m.OpenImage(t, "images", flagship), root)
	// The script is the one that a SIF has, and puts the directory of --nv on the search path.
	harness.Shell(t, `
		cp "$1/linked" "$2/usr/bin"
		cp "$1/libmpi.so" "$2/opt"
		install -Dt "$2/.singularity.d/env" "$3"`,
		m.Dir, root, harness.RepositoryPath("internal/image/flat/apptainer/99-base.sh"))

	// Docker's and enroot's hooks put the host's libraries in the image's own directories, and set no variable.
	const asAHookDoes = `
		mount -t tmpfs none "$0/usr/local/bin"
		cp "$1"/libcuda.so.1 "$0/usr/local/bin"
		touch "$0/usr/local/bin/cache"
		mount --bind "$0/usr/local/bin/cache" "$0/etc/ld.so.cache"
		chroot "$0" /usr/sbin/ldconfig -X -i -C /usr/local/bin/new /usr/local/bin 2>/dev/null
		cat "$0/usr/local/bin/new" >"$0/usr/local/bin/cache"
		mount --rbind /proc "$0/proc"
		mount --rbind /dev "$0/dev"
		shift
		exec chroot "$0" "$@"`
	runtimes := map[string][]string{
		"apptainer": {apptainerPrefix(t) + "/bin/apptainer", "--silent", "exec", "--userns", "--nv", root},
		"a hook":    {"sh", "-ec", asAHookDoes, root, m.Path("driver")},
	}
	askPython := []string{"/opt/stack/bin/python", "-c", askDriver}
	expect := func(t *testing.T, node []string, want string, command ...string) {
		t.Helper()
		for name, runtime := range runtimes {
			line := slices.Concat(node, runtime, command)
			got := harness.Output(t, exec.CommandContext(t.Context(), line[0], line[1:]...))
			check.Equal(t, name+": "+strings.TrimSpace(got), name+": "+want)
		}
	}

	const a100, older = "NVIDIA A100-SXM4-40GB", "x86_64 Kernel Module  535.104.05"
	for _, test := range []struct {
		name, banner string
		models       []string
		want         string
	}{
		{"older", older, []string{a100, "Tesla T4"}, imageDriver},
		{"older and open", "Open Kernel Module for x86_64  570.86.15", []string{"NVIDIA H100 PCIe"}, imageDriver},
		{"same branch", "x86_64 Kernel Module  575.51.03", []string{a100}, hostDriver},
		{"newer", "Open Kernel Module for x86_64  580.82.07", []string{a100}, hostDriver},
		{"not accepted", "x86_64 Kernel Module  545.23.08", []string{a100}, hostDriver},
		{"absent", "", nil, hostDriver},
		{"a workstation card", older, []string{"NVIDIA T1000 8GB"}, hostDriver},
		{"a consumer card", older, []string{a100, "NVIDIA GeForce RTX 3090"}, hostDriver},
	} {
		t.Run(test.name, func(t *testing.T) {
			node := onNode(t, m, test.banner, test.models...)
			expect(t, node, test.want, askPython...)
			expect(t, node, test.want, "/usr/bin/linked")
			if test.name == "older" || test.name == "newer" {
				got := m.WithWrapper(node...).Run(t, flagshipImage, askPython...).Expect(0).Stdout()
				check.Equal(t, strings.TrimSpace(got), test.want)
			}
		})
	}

	t.Run("variables", func(t *testing.T) {
		node := onNode(t, m, older, a100)
		const showPath = `echo "${LD_LIBRARY_PATH-unset}"`
		expect(t, node, abi.CompatDir+":/a::/b", "/usr/bin/env", "LD_LIBRARY_PATH=/a::/b", "/bin/sh", "-c", showPath)
		expect(t, node, imageDriver, append([]string{"/usr/bin/env", "-i"}, askPython...)...)
		expect(t, node, hostDriver, "/usr/bin/env", "STACKBUILD_CUDA_COMPAT=0", "/usr/bin/linked")
		expect(t, node, "a b", "/usr/bin/env", "-i", "/lib64/ld-linux-x86-64.so.2", "/usr/bin/echo", "a", "b")
	})
	t.Run("a bound MPI", func(t *testing.T) {
		// A launch line sets these two variables inside the container, and the MPI loads the driver before main.
		command := []string{
			"/usr/bin/env", "LD_LIBRARY_PATH=/opt:/.singularity.d/libs", "LD_PRELOAD=/opt/libmpi.so",
			"/opt/stack/bin/python", "-c", askMPI,
		}
		expect(t, onNode(t, m, older, a100), imageDriver, command...)
		expect(t, onNode(t, m, "x86_64 Kernel Module  580.82.07", a100), hostDriver, command...)
	})
	t.Run("a path from an older node", func(t *testing.T) {
		node := onNode(t, m, "x86_64 Kernel Module  580.82.07", a100)
		expect(t, node, "/a", "/usr/bin/env", "LD_LIBRARY_PATH="+abi.CompatDir+":/a", "printenv", "LD_LIBRARY_PATH")
	})
}
