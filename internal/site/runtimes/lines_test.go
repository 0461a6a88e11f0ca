package runtimes_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/site/hostmpi"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/modulefiles"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/site/runtimes"
	"stackbuild/test/check"
)

// These tests run what check prints and what pin installs, with stand-ins for the launchers and the runtimes.

// awkward is a value that an option for variables would split, expand or unquote.
const awkward = `"a,b" ${HOME} $$ 'c' \`

// command has arguments that a shell or a runtime might take for its own.
var command = []string{"python", "--gpu", awkward}

// A cluster has a user who is about to start a job on it.
type cluster struct {
	root  string
	image image
	job   launch.Job
	// startDir and env are those of the user's shell.
	startDir string
	env      map[string]string
}

func newCluster(t *testing.T, runtime string) *cluster {
	root := check.Must(filepath.EvalSymlinks(t.TempDir()))
	c := &cluster{root: root}
	for name := range programs {
		dir := root + "/bin"
		if name == "python" {
			dir = root + "/image/bin"
		}
		check.NoError(t, os.MkdirAll(dir, 0o755))
		check.NoError(t, os.Symlink(check.Must(os.Executable()), filepath.Join(dir, name)))
	}

	imagePATH := root + "/image/bin:/usr/bin:/bin"
	c.image = image{
		Env:          map[string]string{"PATH": imagePATH + ":/opt/project/bin", "NVIDIA_VISIBLE_DEVICES": "all"},
		ProfilePATH:  imagePATH,
		FileSystem:   root + "/fs",
		IsPremounted: runtime == abi.Shifter,
	}
	c.job = launch.Job{
		Site: abi.Site{
			Name: "topaz", Runtime: runtime, PMI: []string{"pmix"}, MPI: abi.OpenMPI,
			Env: map[string]string{"SAMPLE": awkward},
		},
		Image: root + "/image/an image.json",
		Manifest: abi.Manifest{
			MPI:   &abi.MPI{Family: abi.OpenMPI, PMI: []string{"pmix"}},
			CUDA:  &abi.CUDA{},
			Tests: []abi.Test{{}},
		},
	}
	c.startDir = c.makeDir(t, "my work")
	c.env = map[string]string{
		"PATH": root + "/bin:/usr/bin:/bin", "HOME": c.makeDir(t, "home"), "TMPDIR": c.makeDir(t, "local"),
		"CUDA_VISIBLE_DEVICES": "2,3", "NCCL_DEBUG": "INFO", "SAMPLE": "the host's",
		"OPAL_PREFIX": "/host/mpi", "CC": "/host/cc", "PYTHONPATH": "/host/python", "LD_LIBRARY_PATH": "/host/lib",
		"APPTAINER_CLEANENV": "1", "BASH_FUNC_module%%": "() { :\n}",
	}
	return c
}

// makeDir makes a directory in the user's file system.
func (c *cluster) makeDir(t *testing.T, name string) string {
	dir := filepath.Join(c.image.FileSystem, name)
	check.NoError(t, os.MkdirAll(dir, 0o755))
	return dir
}

// start runs a script in the user's shell, and returns what each rank reports.
func (c *cluster) start(t *testing.T, script string) ([]container, error) {
	check.NoError(t, os.WriteFile(c.job.Image, check.Must(json.Marshal(c.image)), 0o644))

	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "bash", "-c", script)
	cmd.Dir = c.startDir
	cmd.Stderr = &stderr
	for name, value := range c.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, err := cmd.Output()

	var reports []container
	for line := range strings.Lines(string(output)) {
		var report container
		if json.Unmarshal([]byte(line), &report) == nil {
			reports = append(reports, report)
		}
	}
	if err != nil || len(reports) != ranks {
		return nil, fmt.Errorf("%s\n%d ranks ran, with the error %w:\n%s", script, len(reports), err, &stderr)
	}
	return reports, nil
}

// run is like start, but for a script that must give a sound job. It returns the report of the first rank.
func (c *cluster) run(t *testing.T, script string) container {
	t.Helper()
	reports, err := c.start(t, script)
	if err != nil {
		t.Fatal(err)
	}
	if defects := c.defects(reports); len(defects) > 0 {
		t.Fatalf("%s\nis wrong in %q:\n%+v", script, defects, reports[0])
	}
	return reports[0]
}

// defects names what is wrong with a job's ranks.
func (c *cluster) defects(reports []container) []string {
	var defects []string
	for rank, report := range reports {
		env := report.Env
		hostSoftware := env["CC"] + env["PYTHONPATH"] + env["LD_LIBRARY_PATH"]
		if c.job.HostMPI == nil {
			hostSoftware += env["OPAL_PREFIX"]
		}
		_, tempDirErr := os.Stat(env["TMPDIR"])
		for name, isRight := range map[string]bool{
			"rank":             env["PMIX_RANK"] == strconv.Itoa(rank),
			"user's variables": env["CUDA_VISIBLE_DEVICES"] == "2,3" && env["NCCL_DEBUG"] == "INFO",
			"site's variables": env["SAMPLE"] == awkward && env["STACKBUILD_SITE"] == c.job.Site.Name,
			"host's software":  !strings.Contains(hostSoftware, "/host/"),
			"PATH":             env["PATH"] == c.image.Env["PATH"],
			"TMPDIR":           env["TMPDIR"] == "" || tempDirErr == nil,
			"start directory":  report.Dir == c.startDir,
			"user":             !report.IsRoot,
			"arguments":        slices.Equal(report.Args, command[1:]),
		} {
			if !isRight {
				defects = append(defects, name)
			}
		}
	}
	slices.Sort(defects)
	return slices.Compact(defects)
}

func (c *cluster) launchLine(*testing.T) string {
	line := launch.Line(c.job.LaunchCommand(ranks, command))
	if definition := c.job.Definition(); definition != nil {
		return definition.ShellCommand() + "\n" + line
	}
	return line
}

func (c *cluster) mpirunLine(t *testing.T) string {
	c.job.Site.Launcher = abi.Mpirun
	return c.launchLine(t)
}

func (c *cluster) jobScript(*testing.T) string {
	return c.job.Script(ranks, command)
}

// moduleLine installs a module, and returns a script that sets its variables and starts its python.
func (c *cluster) moduleLine(t *testing.T) string {
	version := modulefiles.Version{
		Entry: pins.Entry{Digest: digest.FromString("image"), Manifest: c.job.Manifest},
		Jobs:  []launch.Job{c.job},
	}
	for name, value := range c.image.Env {
		version.ImageVariables = append(version.ImageVariables, name+"="+value)
	}
	definitions, err := modulefiles.Dir(c.root+"/sw").AddModule("base", version)
	check.NoError(t, err)

	commandsDir := check.Must(filepath.Glob(c.root + "/sw/commands/*"))[0]
	return fmt.Sprintf("PATH=%s:$PATH %s=%s\n%s %s", quote.Shell(commandsDir),
		runtimes.DefinitionVariable, quote.Shell(strings.Join(definitions, "")),
		c.job.ModuleLine(), launch.Line(command[1:]))
}

// A script returns one of the ways to start a cluster's job, once the test has finished changing it.
type script func(*cluster, *testing.T) string

// forEachWay runs a test for each way to start a job under each of some runtimes.
func forEachWay(t *testing.T, names []string, test func(*testing.T, *cluster, script)) {
	for _, name := range names {
		runtime := runtimes.Of(abi.Site{Runtime: name})
		ways := map[string]script{"srun": (*cluster).launchLine, "job script": (*cluster).jobScript}
		if runtime.SrunOption == "" {
			ways["mpirun"] = (*cluster).mpirunLine
		}
		if !runtime.KeepsOwnImages {
			ways["module"] = (*cluster).moduleLine
		}
		for title, way := range ways {
			t.Run(name+"/"+title, func(t *testing.T) {
				t.Parallel()
				test(t, newCluster(t, name), way)
			})
		}
	}
}

func TestRanksKeepTheJobsSurroundingsAndNotTheHostsSoftware(t *testing.T) {
	forEachWay(t, abi.Runtimes, func(t *testing.T, c *cluster, way script) {
		check.Equal(t, c.run(t, way(c, t)).Env["LD_LIBRARY_PATH"], "")
	})
}

func TestTheLinesOfTheFirstReleaseFailUnderTheStandIns(t *testing.T) {
	const (
		env    = ` env -u PYTHONPATH -u PYTHONHOME -u LD_PRELOAD STACKBUILD_SITE=topaz SAMPLE="$1" `
		podman = `podman-hpc run --rm --network=host --ipc=host --pid=host '--env=SLURM_*' '--env=PMI*' "$0"`
	)
	for _, test := range []struct{ line, defects string }{
		{`srun` + env + `env -u APPTAINER_CLEANENV apptainer exec "$0" `, "TMPDIR, host's software"},
		{`srun sarus run "$0"` + env, "host's software, start directory"},
		{`srun --container-image="$0"` + env, "PATH, TMPDIR, host's software, start directory"},
		{`mpirun -np 2 enroot start "$0"` + env, "PATH, rank, start directory, user's variables"},
		{`srun ` + podman + env, "arguments, start directory, user, user's variables"},
	} {
		c := newCluster(t, "")
		script := test.line + launch.Line(command)
		reports, err := c.start(t, launch.Line([]string{"sh", "-c", script, c.job.Image, awkward}))
		check.NoError(t, err)
		if got := strings.Join(c.defects(reports), ", "); got != test.defects {
			t.Errorf("%s\nis wrong in %s, want %s", test.line, got, test.defects)
		}
	}
}

func TestHostLibrariesArriveIntact(t *testing.T) {
	bindsFiles := slices.DeleteFunc(slices.Clone(abi.Runtimes), func(name string) bool {
		return runtimes.Of(abi.Site{Runtime: name}).MountsOnlyDirectories
	})
	forEachWay(t, bindsFiles, func(t *testing.T, c *cluster, way script) {
		library := runtimes.Bind{Source: c.makeDir(t, "mpi 4"), Target: "/opt/mpi/lib", ReadOnly: true}
		plugin := runtimes.Bind{Source: c.makeDir(t, "plugin"), Target: "/opt/nccl/lib", ReadOnly: true}
		c.env["NCCL_NET_PLUGIN"] = "/host/libnccl-net.so"
		c.image.Env["LD_LIBRARY_PATH"] = "/image/lib"
		c.job.Site.Env["LD_LIBRARY_PATH"] = "/site/lib"
		c.job.NCCL = &launch.NCCLPlugin{
			Binds: []runtimes.Bind{plugin}, LibraryDirs: []string{plugin.Target}, Network: "AWS Libfabric",
		}
		c.job.HostMPI = &hostmpi.Replacement{
			Binds: []runtimes.Bind{library}, LibraryPath: library.Target, Preload: []string{"libm.so.6", "libc.so.6"},
		}

		rank := c.run(t, way(c, t))
		check.Equal(t, rank.Env["LD_LIBRARY_PATH"], "/site/lib:/opt/nccl/lib:/opt/mpi/lib:/image/lib")
		check.Equal(t, rank.Env["LD_PRELOAD"], "libm.so.6:libc.so.6")
		check.Equal(t, rank.Env["NCCL_NET"], "AWS Libfabric")
		check.Equal(t, rank.Env["NCCL_NET_PLUGIN"], "")
		// The host's MPI may need this to find its own files.
		check.Equal(t, rank.Env["OPAL_PREFIX"], "/host/mpi")
		for _, bind := range []runtimes.Bind{library, plugin} {
			if !slices.Contains(rank.Mounts, mount{Source: bind.Source, Target: bind.Target, ReadOnly: true}) {
				t.Errorf("%+v lacks %+v", rank.Mounts, bind)
			}
		}
	})
}

func TestTheHookForNCCLKeepsItsLibraries(t *testing.T) {
	forEachWay(t, []string{abi.PodmanHPC, abi.Shifter, abi.ContainerEngine}, func(t *testing.T, c *cluster, way script) {
		c.job.Site.Env["LD_LIBRARY_PATH"] = "/site/lib"
		c.job.NCCL = &launch.NCCLPlugin{UsesHook: true}
		wantHooks, wantPath := "gpu nccl", "/site/lib:"+hookLibraries["nccl"]
		if c.job.Site.Runtime == abi.ContainerEngine {
			wantHooks, wantPath = "nccl", "/site/lib"
		}

		rank := c.run(t, way(c, t))
		check.Equal(t, strings.Join(rank.Hooks, " "), wantHooks)
		check.Equal(t, rank.Env["LD_LIBRARY_PATH"], wantPath)
	})
}

func TestPodmanHPCsTwoHooksBothKeepTheirLibraries(t *testing.T) {
	c := newCluster(t, abi.PodmanHPC)
	c.job.Site.MPIMode = abi.Bind
	c.job.Manifest.MPI.Family = abi.MPICH
	c.job.NCCL = &launch.NCCLPlugin{UsesHook: true}
	libraryPath := c.run(t, c.launchLine(t)).Env["LD_LIBRARY_PATH"] + ":"
	check.Contains(t, libraryPath, hookLibraries["mpi"]+":", hookLibraries["nccl"]+":")
}

func TestTheHostsMPIComesInOnlyIfTheSiteAsks(t *testing.T) {
	for _, name := range []string{abi.Sarus, abi.Shifter, abi.PodmanHPC} {
		for _, mode := range []string{abi.Hybrid, abi.Bind} {
			c := newCluster(t, name)
			c.job.Site.MPIMode = mode
			c.job.Manifest.MPI.Family = abi.MPICH
			if hooks := c.run(t, c.launchLine(t)).Hooks; slices.Contains(hooks, "mpi") != (mode == abi.Bind) {
				t.Errorf("%s in %s mode ran the hooks %q", name, mode, hooks)
			}
		}
	}
}

func TestACUDAImageRunsOnASiteWithNoGPUs(t *testing.T) {
	forEachWay(t, abi.Runtimes, func(t *testing.T, c *cluster, way script) {
		c.image.HasNoDriver = true
		c.job.Site.NoGPUs = true
		check.Empty(t, c.run(t, way(c, t)).Hooks)
	})
}

func TestATemporaryDirectoryArrivesIfItExists(t *testing.T) {
	for _, name := range []string{abi.PodmanHPC, abi.Enroot, abi.Shifter} {
		c := newCluster(t, name)
		check.Equal(t, c.run(t, c.mpirunLine(t)).Env["TMPDIR"], c.env["TMPDIR"])
	}
	forEachWay(t, abi.Runtimes, func(t *testing.T, c *cluster, way script) {
		c.env["TMPDIR"] = "/on/the/login/node"
		check.Equal(t, c.run(t, way(c, t)).Env["TMPDIR"], "")
	})
}

func TestOneDirectoryCanServeEveryPurpose(t *testing.T) {
	forEachWay(t, abi.Runtimes, func(t *testing.T, c *cluster, way script) {
		c.env["HOME"] = c.startDir
		c.env["TMPDIR"] = c.startDir + "/"
		c.run(t, way(c, t))
	})
}

func TestTheSitesBindsMayCoverTheStartDirectory(t *testing.T) {
	forEachWay(t, abi.Runtimes, func(t *testing.T, c *cluster, way script) {
		data := c.makeDir(t, "data")
		c.job.Site.Binds = []string{c.image.FileSystem, data + ":/datasets:ro"}
		rank := c.run(t, way(c, t))
		check.Equal(t, rank.has(data), true)
		check.Equal(t, slices.Contains(rank.Mounts, mount{Source: data, Target: "/datasets", ReadOnly: true}), true)
	})
}

func TestSarusStartsInAFileSystemThatItsConfigurationMounts(t *testing.T) {
	c := newCluster(t, abi.Sarus)
	c.image.IsPremounted = true
	rank := c.run(t, c.launchLine(t))
	check.Equal(t, rank.Env["PWD"], c.startDir)
	check.Equal(t, rank.Env["TMPDIR"], c.env["TMPDIR"])
}

func TestAStartDirectoryNeverHidesTheImage(t *testing.T) {
	for _, name := range []string{abi.PodmanHPC, abi.Enroot} {
		for _, dir := range []string{"/", "/usr", "/etc"} {
			c := newCluster(t, name)
			c.startDir = dir
			for _, line := range []string{c.launchLine(t), c.mpirunLine(t)} {
				if rank := c.run(t, line); rank.has("/usr/bin") || rank.has("/etc") {
					t.Errorf("%s from %s mounts %+v", name, dir, rank.Mounts)
				}
			}
		}
	}
}

func TestAStartDirectoryThatCannotBeMountedIsLeftOut(t *testing.T) {
	for _, name := range []string{abi.Sarus, abi.PodmanHPC, abi.Enroot} {
		c := newCluster(t, name)
		c.startDir = c.makeDir(t, "lr=1,batch=2")
		for _, line := range []string{c.launchLine(t), c.mpirunLine(t)} {
			reports, err := c.start(t, line)
			check.NoError(t, err)
			check.Equal(t, strings.Join(c.defects(reports), ", "), "start directory")
		}
	}
}

func TestBindsThatARuntimeRefusesAreLeftOutWithAFix(t *testing.T) {
	c := newCluster(t, abi.Sarus)
	c.job.HostMPI = &hostmpi.Replacement{Binds: []runtimes.Bind{{Source: c.root, Target: "/etc/libibverbs.d"}}}
	c.run(t, c.launchLine(t))
	check.Contains(t, runtimes.Of(c.job.Site).CheckBind(c.job.HostMPI.Binds[0]).Fix, "have /etc/libibverbs.d mounted")

	c = newCluster(t, abi.Shifter)
	c.job.Site.Binds = []string{"/scratch"}
	c.run(t, c.launchLine(t))
	check.Contains(t, runtimes.Of(c.job.Site).CheckBind(c.job.Binds()[0]).Fix, "take /scratch out of the site's binds")
}

func TestARuntimeWithItsOwnDevicesGetsTheFabrics(t *testing.T) {
	for _, name := range []string{abi.Sarus, abi.PodmanHPC} {
		c := newCluster(t, name)
		c.job.Site.Fabric = abi.InfiniBand
		devices := c.makeDir(t, "infiniband")
		for _, device := range []string{"uverbs0", "uverbs1", "umad0"} {
			check.NoError(t, os.Symlink(os.DevNull, filepath.Join(devices, device)))
		}

		line := strings.NewReplacer("/dev/infiniband", devices, "/dev/gdrdrv", devices+"/gdrdrv").Replace(c.launchLine(t))
		got := slices.Sorted(slices.Values(c.run(t, line).Devices))
		check.Equal(t, strings.Join(got, " "), devices+"/uverbs0 "+devices+"/uverbs1")
	}
}

func TestAModulesCommandSaysHowToUseTheContainerEngine(t *testing.T) {
	c := newCluster(t, abi.ContainerEngine)
	load, _, _ := strings.Cut(c.moduleLine(t), "\n")
	_, err := c.start(t, load+"\npython train.py")
	check.Contains(t, fmt.Sprint(err), "exit status 2", "run: srun --environment=$STACKBUILD_EDF python train.py")
}
