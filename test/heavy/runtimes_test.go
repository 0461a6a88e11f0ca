//go:build heavy

package heavy

import (
	"fmt"
	"strings"
	"testing"

	"stackbuild/internal/base/quote"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: about 8 minutes. Launch lines under real podman-hpc, and under Apptainer with a host's harmful variables.

// siteEnv has a value that each runtime's own option for variables would split, expand or unquote.
const siteEnv = `env = { SAMPLE = "\"a,b\" $HOME 'c'", LD_LIBRARY_PATH = "/site/lib" }`

// reportScript prints what a job has of its surroundings, and leaves a file in its temporary directory.
const reportScript = `import os, tempfile
get = os.environ.get
tempfile.mkstemp(prefix="made-")
print("<%s> <%s> <%s> <CC=%s> <uid %d>" % (
    get("SAMPLE"), get("LD_LIBRARY_PATH").split(":")[0], get("NCCL_DEBUG"), get("CC"), os.getuid()))
`

// hostModules sets what the modules of a host's MPI and compiler would, and one variable that must arrive.
const hostModules = "export OPAL_PREFIX=/opt/hpcx/ompi CC=/opt/gcc/bin/gcc NCCL_DEBUG=INFO\n"

// withScratch is a node with /run/scratch for TMPDIR, which no runtime mounts by itself. It also has what rootless
// Podman needs: subordinate IDs and a runtime directory for nobody, and the /dev/mqueue that systemd would mount.
// Its cable leads nowhere, but Open MPI's mpirun does not start without one.
var withScratch = topology{
	conf: oneNode.conf,
	setup: oneNode.setup + `
	ip link add cable type veth peer name end
	ip address add 10.9.0.1/24 dev cable
	for link in cable end; do ip link set $link up; done
	mount -t tmpfs none /run
	install -d -m 1777 /run/scratch
	install -d -m 700 -o nobody /run/user/65534
	printf '` + subordinateIDs + `' >/run/subuid
	mount --bind /run/subuid /etc/subuid
	mount --bind /run/subuid /etc/subgid
	mkdir /run/dev
	mount -t tmpfs -o mode=755 none /run/dev
	cp -a /dev/{fd,full,fuse,null,ptmx,random,stderr,stdin,stdout,tty,urandom,zero} /run/dev
	mkdir -m 1777 /run/dev/{mqueue,pts,shm}
	mount --bind /dev/pts /run/dev/pts
	mount -t tmpfs none /run/dev/shm
	mount --rbind /run/dev /dev`,
	startNodes:   oneNode.startNodes,
	hasOwnMounts: true,
}

func TestRealRuntimes(t *testing.T) {
	u := newClusterUser(t, withScratch)
	inRegistry := harness.StartRegistry(t).Host() + "/mxnet2-cpu:1"
	u.Build(t, "--locked", "mxnet2-cpu.hcl", "--to", "oci:images", "--to", "sif:a.sif", "--to", "docker://"+inRegistry)
	u.Write(t, "report.py", reportScript)

	t.Run("apptainer", func(t *testing.T) { testApptainerOnAHostWithModules(t, u) })
	t.Run("podman-hpc", func(t *testing.T) { testPodmanHPC(t, u, inRegistry) })
}

// expectWorldOfTwo runs a script that starts the self-test.
func expectWorldOfTwo(t *testing.T, u clusterUser, script string) {
	t.Helper()
	output, status := u.shell(t, script)
	if status != 0 {
		t.Fatalf("%s: status %d:\n%s", script, status, output)
	}
	result := findResult(t, output)
	check.Equal(t, result.Passed, true)
	check.Equal(t, result.Ranks, 2)
	check.Equal(t, result.Transport, "shm")
}

// expectReports runs a script that starts report.py on two ranks, with hostModules and a TMPDIR of its own.
func expectReports(t *testing.T, u clusterUser, script string, uid int) {
	t.Helper()
	const listFiles = `; echo "<$(ls "$TMPDIR" | grep -c ^made-) files>"`
	output, _ := u.shell(t, hostModules+"export TMPDIR=$(mktemp -dp /run/scratch); chmod 1777 $TMPDIR; "+script+listFiles)
	want := fmt.Sprintf(`<"a,b" $HOME 'c'> </site/lib> <INFO> <CC=None> <uid %d>`, uid)
	if strings.Count(output, want) != 2 || !strings.Contains(output, "<2 files>") {
		t.Errorf("%s: want %s twice, and 2 files:\n%s", script, want, output)
	}
}

func testApptainerOnAHostWithModules(t *testing.T, u clusterUser) {
	const missingTMPDIR = "export TMPDIR=/proc/local/me\n"
	site := u.WriteSite(t, "here", `pmi = ["pmix"]`, siteEnv)

	// Each of the two does break the image's MPI, if it gets in.
	const direct = `env -i PATH="$PATH" apptainer exec --userns %s a.sif mpirun --oversubscribe -np 2 true`
	for option, works := range map[string]bool{
		"":                                 true,
		"--env OPAL_PREFIX=/opt/hpcx/ompi": false,
		"--env TMPDIR=/proc/local/me":      false,
	} {
		if output, status := u.shell(t, fmt.Sprintf(direct, option)); (status == 0) != works {
			t.Errorf("with %q, mpirun exits with %d:\n%s", option, status, output)
		}
	}

	expectWorldOfTwo(t, u, hostModules+missingTMPDIR+u.launchLine(t, "a.sif", site, selfTest...))
	expectReports(t, u, u.launchLine(t, "a.sif", site, "python", "report.py"), 0)

	u.Start(t, "pin", "a.sif", "--site", site, "--install", "sw").Expect(0)
	const loadModule = `PATH=$(echo "$PWD"/sw/commands/*):$PATH; `
	expectWorldOfTwo(t, u,
		hostModules+missingTMPDIR+loadModule+"mpirun --oversubscribe -np 2 stackbuild-selftest --json")
	expectReports(t, u, loadModule+"srun --mpi=pmix -n 2 python report.py", 0)
}

// podmanHPCConfig keeps the store in the home directory. It has no program to mount with, so Podman uses the kernel's
// overlays and needs no FUSE. podman-hpc's squashed copies of images, which do, are therefore not tested.
const podmanHPCConfig = `mount_program: ""
modules_dir: %[1]s/venv/etc/podman_hpc/modules.d
graph_root: %[1]s/storage
config_home: %[1]s/config
run_root: /run/user/65534/hpc
`

// installPodmanHPC installs podman-hpc for the user nobody, and returns a function that makes a script run as them.
func installPodmanHPC(t *testing.T, u clusterUser) func(script string) string {
	debianProgram(t, "podman", "podman")
	debianProgram(t, "runc", "runc")
	debianProgram(t, "newuidmap", "uidmap")
	debianProgram(t, "/usr/bin/pip3", "python3-pip")

	home := harness.TempDir(t)
	harness.Shell(t, `
		/usr/bin/python3 -m venv --without-pip "$1/venv"
		/usr/bin/pip3 --python "$1/venv/bin/python" install -q --no-cache-dir podman-hpc==1.2.2
		printf %s "$2" >"$1/podman_hpc.yaml"
		# crun refuses a host that has both versions of cgroups.
		mkdir -p "$1/config/containers"
		printf '[engine]\nruntime = "runc"\n' >"$1/config/containers/containers.conf"
		chown -R nobody:nogroup "$1"`, home, fmt.Sprintf(podmanHPCConfig, home))
	openToUsers(t, u.Machine)
	harness.Shell(t, `chmod -R a+rX "$1"`, u.Dir)

	variables := fmt.Sprintf("USER=nobody HOME=%[1]s PATH=%[1]s/venv/bin:/usr/bin:/bin:/usr/sbin "+
		"SQUASH_DIR=%[1]s/squashed PODMANHPC_CONFIG_FILE=%[1]s/podman_hpc.yaml STORAGE_DRIVER=overlay", home)
	return func(script string) string {
		return dropPrivileges + "env -u XDG_RUNTIME_DIR " + variables + " sh -c " + quote.Shell(script)
	}
}

func testPodmanHPC(t *testing.T, u clusterUser, name string) {
	const nobody = 65534
	asUser := installPodmanHPC(t, u)
	// The cluster's network does not reach the registry.
	load := asUser(`podman-hpc tag "$(podman-hpc image pull -q oci:images:mxnet2-cpu)" ` + name)
	if output, status := u.shell(t, load); status != 0 {
		t.Fatalf("cannot load the image:\n%s", output)
	}
	image := "docker://" + name

	t.Run("srun", func(t *testing.T) {
		site := u.WriteSite(t, "here", `runtime = "podman-hpc"`, `pmi = ["pmix"]`, siteEnv)
		line := u.launchLine(t, image, site, selfTest...)
		expectWorldOfTwo(t, u, hostModules+asUser(line))
		expectReports(t, u, asUser(u.launchLine(t, image, site, "python", "report.py")), nobody)

		// PMIx refuses ranks that Podman has made root.
		asRoot := strings.Replace(line, " --userns=keep-id", "", 1)
		if output, status := u.shell(t, asUser(asRoot)); status == 0 {
			t.Errorf("the line works without --userns=keep-id:\n%s", output)
		}
	})

	// An MPICH reaches srun through a descriptor, which Podman would close.
	t.Run("PMI-2", func(t *testing.T) {
		const greet = `echo cmd=init pmi_version=2 pmi_subversion=0 >&$PMI_FD; head -n 1 <&$PMI_FD`
		line := u.launchLine(t, image, u.WriteSite(t, "here", `runtime = "podman-hpc"`), "sh", "-c", greet)
		output, _ := u.shell(t, asUser(strings.Replace(line, "--mpi=pmix", "--mpi=pmi2", 1)))
		if strings.Count(output, "cmd=response_to_init rc=0") != 2 {
			t.Errorf("srun did not answer both ranks:\n%s", output)
		}
	})

	// With its MPI module, podman-hpc sorts the options between one container for each node and a command for each rank.
	// The hook that would bring in the host's libraries is not installed.
	t.Run("one container for all ranks", func(t *testing.T) {
		site := u.WriteSite(t, "here", `runtime = "podman-hpc"`, `pmi = ["pmix"]`, siteEnv,
			`mpi = "openmpi==4.1"`, `mpi_mode = "bind"`)
		line := u.launchLine(t, image, site, "python", "report.py")
		check.Contains(t, line, " --mpi ")
		expectReports(t, u, asUser(strings.Replace(line, " --mpi ", " --gpu --mpi --nccl ", 1)), nobody)
	})

	t.Run("mpirun", func(t *testing.T) {
		debianProgram(t, "mpirun.openmpi", "openmpi-bin")
		site := u.WriteSite(t, "here", `runtime = "podman-hpc"`, `launcher = "mpirun"`, `mpi = "openmpi==4.1"`)
		const allowAnyNode = "export OMPI_MCA_rmaps_base_oversubscribe=1 TMPDIR=/run/scratch; "
		expectWorldOfTwo(t, u, allowAnyNode+asUser(u.launchLine(t, image, site, selfTest...)))
	})
}

func TestAModuleNamesItsEDF(t *testing.T) {
	a := harness.NewAdmin(t)
	openToUsers(t, a.Machine)
	a.WriteSite(t, "topaz", `runtime = "cscs-ce"`, `cpu = ["avx2"]`, `env = { PRICE = "$5" }`,
		`partition "gpu" { binds = ["/data:/in:ro"] }`)
	a.Release(t, "base", "1.22.0")
	a.PinImage(t, "oci:images:base", "--install", "sw").
		Expect(0, `--environment="$STACKBUILD_EDF" python`, "topaz.gpu.toml")

	const script = `test -f "$STACKBUILD_IMAGE"; grep -F "$STACKBUILD_IMAGE" "$STACKBUILD_EDF"
		cat "$STACKBUILD_EDF" "${STACKBUILD_EDF%.toml}.gpu.toml"`
	for _, system := range []moduleSystem{lmod(t), environmentModules(t)} {
		system.load(t, a.Path("sw"), "base", script, ".sqsh'", "PRICE = '$$5'", "'/data:/in:ro'")
	}
}
