package sitecheck

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostplugin/plugintest"
	"stackbuild/internal/site/launch"
	"stackbuild/test/check"
)

const imageLibs = plugintest.LibraryDir

type fileSet = plugintest.Files

var (
	ncclAccepting = plugintest.NCCLAccepting
	torchPackage  = plugintest.TorchPackage
	ofiPlugin     = plugintest.OFIPlugin
	libfabricIn   = plugintest.LibfabricIn
)

func writeTorchImage(t *testing.T, more ...fileSet) string {
	t.Helper()
	return writeTree(t, plugintest.TorchImage(more...))
}

func pluginOpeningCUDART() elftest.Library {
	plugin := ofiPlugin(4, 11)
	plugin.Imports = append(plugin.Imports, "dlopen")
	plugin.Sections[".rodata"] += "libcudart.so\x00"
	return plugin
}

func libraryAt(name string, library elftest.Library) fileSet {
	return fileSet{name: library.Bytes()}
}

// writeHostPlugin installs a plugin and a libfabric for Slingshot under one prefix, and returns that.
func writeHostPlugin(t *testing.T, plugin elftest.Library) string {
	t.Helper()
	files := libfabricIn("lib", "FABRIC_1.7", "libcxi.so.1")
	files["lib/libnccl-net-ofi.so"] = plugin.Bytes()
	return writeTree(t, files)
}

// slingshotSite returns a site that leaves nothing unknown.
func slingshotSite() abi.Site {
	return abi.Site{Name: "s", Fabric: abi.Slingshot, Launcher: abi.Srun, Driver: "580", GPUs: []int{80}}
}

// checkPlugin checks a target against a site. It returns the findings about NCCL's network, as text, and the job.
func checkPlugin(t *testing.T, target string, site abi.Site) ([]string, launch.Job) {
	t.Helper()
	result := check.Must(Audit(t.Context(), target, []abi.Site{site}, targets.Options{}))
	var findings []string
	for _, finding := range result.FindingsOn(site.Name) {
		isAboutNetwork := finding.Rule != rules.NCCLCopies.ID && strings.Contains(finding.Message, "NCCL")
		if finding.Severity == abi.Error || isAboutNetwork {
			findings = append(findings,
				fmt.Sprintf("%s %s: %s. Fix: %s", finding.Severity, finding.Rule, finding.Message, finding.Fix))
		}
	}
	return findings, result.Job(site)
}

// expectFinding requires exactly one finding, which holds all the texts, or none if there are no texts.
func expectFinding(t *testing.T, findings []string, texts ...string) {
	t.Helper()
	if len(findings) != min(len(texts), 1) {
		t.Fatalf("want a finding that says %q, got %q", texts, findings)
	}
	check.Contains(t, strings.Join(findings, ""), texts...)
}

func TestAnImagesOwnPluginIsChecked(t *testing.T) {
	const byDefaultName = imageLibs + "/libnccl-net.so"
	cxi := libfabricIn(imageLibs, "FABRIC_1.7", "libcxi.so.1")
	staticNCCL := ncclAccepting("2.10.3", 4, 4)
	staticNCCL.Soname = ""
	unnamed := ofiPlugin(6, 12)
	unnamed.Sections = nil

	for name, test := range map[string]struct {
		files []fileSet
		want  []string
	}{
		"fits": {files: []fileSet{cxi, libraryAt(byDefaultName, ofiPlugin(4, 6))}},
		"absent": {
			want: []string{"warning site-nccl-fabric", "NCCL 2.26.2 lacks a plugin", "set nccl_plugin in the site"},
		},
		"too old": {
			files: []fileSet{cxi, libraryAt(byDefaultName, ofiPlugin(2, 5))},
			want: []string{
				"error site-nccl-plugin", "accepts v6 to v10", "has v2 to v5, for NCCL 2.4 to 2.25",
				"aws-ofi-nccl 1.5.0 to 1.21.1",
			},
		},
		"too new for a static NCCL": {
			files: []fileSet{torchPackage(staticNCCL), cxi, libraryAt(byDefaultName, ofiPlugin(6, 12))},
			want: []string{
				"error site-nccl-plugin", "NCCL 2.10.3 inside torch", "accepts v4 of", "aws-ofi-nccl 1.5.0 to 1.18.0",
			},
		},
		"NCCL ignores NCCL_NET": {
			files: []fileSet{torchPackage(ncclAccepting("2.8.4", 4, 4)), cxi, libraryAt(byDefaultName, ofiPlugin(2, 6))},
			want:  []string{"note", "reads NCCL_NET only from release 2.10", "uses TCP with no error"},
		},
		"the network has another name": {
			files: []fileSet{cxi, libraryAt(byDefaultName, unnamed)},
			want:  []string{"note", "the name of the network of /usr/lib64/libnccl-net.so is not known"},
		},
		"NCCL is newer than the tables": {
			files: []fileSet{torchPackage(ncclAccepting("2.99.1", 12, 20)), cxi, libraryAt(byDefaultName, ofiPlugin(20, 20))},
		},
		"NCCL does not show what it accepts": {
			files: []fileSet{torchPackage(ncclAccepting("2.99.1", 1, 0)), cxi, libraryAt(byDefaultName, ofiPlugin(2, 2))},
			want:  []string{"note", "it is not known which plugins NCCL 2.99.1 accepts"},
		},
		"libfabric is for another fabric": {
			files: []fileSet{libfabricIn(imageLibs, "FABRIC_1.7", "libefa.so.1"), libraryAt(byDefaultName, ofiPlugin(4, 11))},
			want:  []string{"warning site-nccl-fabric", "can use only efa", "has the provider cxi"},
		},
		"libfabric is too old": {
			files: []fileSet{libfabricIn(imageLibs, "FABRIC_1.6", "libcxi.so.1"), libraryAt(byDefaultName, ofiPlugin(4, 11))},
			want:  []string{"error site-nccl-plugin", "needs FABRIC_1.7 of libfabric.so.1"},
		},
		"no libfabric": {
			files: []fileSet{libraryAt(byDefaultName, ofiPlugin(4, 11))},
			want:  []string{"error site-nccl-plugin", "needs libfabric.so.1", "set libfabric_library"},
		},
		"no libcudart.so": {
			files: []fileSet{cxi, libraryAt(byDefaultName, pluginOpeningCUDART())},
			want:  []string{"error site-nccl-plugin", "needs libcudart.so"},
		},
		"libcudart.so": {
			files: []fileSet{
				cxi, libraryAt(byDefaultName, pluginOpeningCUDART()),
				libraryAt(imageLibs+"/libcudart.so", elftest.Library{Soname: "libcudart.so.12"}),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			findings, _ := checkPlugin(t, writeTorchImage(t, test.files...), slingshotSite())
			expectFinding(t, findings, test.want...)
		})
	}
}

func TestAPluginWithASuffixIsSelectedUnlessTheSiteSaysOtherwise(t *testing.T) {
	image := writeTorchImage(t, libfabricIn(imageLibs, "FABRIC_1.7", "libcxi.so.1"),
		libraryAt(imageLibs+"/libnccl-net-ofi.so", ofiPlugin(4, 11)))
	site := slingshotSite()
	site.Env = map[string]string{"FI_MR_CACHE_MONITOR": "memhooks"}

	findings, job := checkPlugin(t, image, site)
	expectFinding(t, findings)
	check.Equal(t, job.Settings(), []string{
		"STACKBUILD_SITE=s", "NCCL_NET_PLUGIN=ofi", "NCCL_NET=AWS Libfabric",
		"FI_CXI_DISABLE_HOST_REGISTER=1", "NCCL_NET_GDR_LEVEL=PHB", "FI_MR_CACHE_MONITOR=memhooks",
	})

	site.Env = map[string]string{"NCCL_NET_PLUGIN": "other,ofi"}
	findings, _ = checkPlugin(t, image, site)
	expectFinding(t, findings, "error", "take NCCL_NET_PLUGIN out of the site's env")

	site.Env = map[string]string{"NCCL_NET_PLUGIN": "none"}
	findings, job = checkPlugin(t, image, site)
	expectFinding(t, findings, "warning site-nccl-fabric", "would not use it")
	check.Equal(t, job.NCCL.Network, "")

	site.NoGPUs = true
	findings, job = checkPlugin(t, image, site)
	expectFinding(t, findings)
	check.Equal(t, job.NCCL, nil)
}

func TestTheHostsPluginIsBoundAndChecked(t *testing.T) {
	newerGLIBC := ofiPlugin(4, 11)
	newerGLIBC.Imports = append(newerGLIBC.Imports, "dlopen@GLIBC_2.34@libc.so.6")
	needsDriver := ofiPlugin(4, 11)
	needsDriver.Needed = append(needsDriver.Needed, "libcuda.so.1")
	needsDriver.Imports = append(needsDriver.Imports, "cuInit")
	lacksHwloc := ofiPlugin(4, 11)
	lacksHwloc.Needed = append(lacksHwloc.Needed, "libhwloc.so.99")

	for name, test := range map[string]struct {
		plugin elftest.Library
		want   []string
	}{
		"fits":         {plugin: ofiPlugin(4, 11)},
		"needs driver": {plugin: needsDriver},
		"too old":      {plugin: ofiPlugin(2, 4), want: []string{"error site-nccl-plugin", "set nccl_plugin to"}},
		"not a plugin": {plugin: ofiPlugin(1, 0), want: []string{"error site-nccl-plugin", "is not a network plugin"}},
		"newer glibc": {
			plugin: newerGLIBC,
			want:   []string{"error site-glibc", "libnccl-net-ofi.so on s needs GLIBC_2.34", "glibc 2.34 or later"},
		},
		"missing dependency": {plugin: lacksHwloc, want: []string{"error", "load the module that provides libhwloc.so.99"}},
		"no libcudart.so":    {plugin: pluginOpeningCUDART(), want: []string{"error", "needs libcudart.so"}},
	} {
		t.Run(name, func(t *testing.T) {
			site := slingshotSite()
			site.NCCLPlugin = writeHostPlugin(t, test.plugin)
			// The image's own plugin and libfabric would not do, and must not be the ones that are checked.
			image := writeTorchImage(t, libfabricIn(imageLibs, "FABRIC_1.6", "libefa.so.1"),
				libraryAt(imageLibs+"/libnccl-net.so", ofiPlugin(2, 2)))

			findings, job := checkPlugin(t, image, site)
			expectFinding(t, findings, test.want...)
			if test.want == nil {
				check.Contains(t, launch.Line(job.ContainerCommand()),
					site.NCCLPlugin+"/lib/libnccl-net-ofi.so:/opt/host-mpi/libnccl-net-host.so:ro",
					site.NCCLPlugin+"/lib/libcxi.so.1:/opt/host-mpi/libcxi.so.1:ro",
					"LD_LIBRARY_PATH=/opt/host-mpi", "NCCL_NET_PLUGIN=host", "NCCL_NET=AWS Libfabric")
			}
		})
	}
}

func TestAPluginThatIsNotOnThisMachineIsReported(t *testing.T) {
	site := slingshotSite()
	site.NCCLPlugin = "/no/such/ofi/lib/libnccl-net.so"

	findings, job := checkPlugin(t, writeTorchImage(t), site)
	expectFinding(t, findings, "warning site-nccl-plugin", "was not checked", "run `stackbuild check` on s")
	check.Contains(t, launch.Line(job.ContainerCommand()), "--bind /no/such/ofi ", "NCCL_NET_PLUGIN=host")
}

func TestTheImagesPluginCanUseTheHostsLibfabric(t *testing.T) {
	image := writeTorchImage(t, libraryAt(imageLibs+"/libnccl-net.so", ofiPlugin(4, 11)))
	siteWith := func(symbolVersion string) abi.Site {
		site := slingshotSite()
		site.LibfabricLibrary = writeTree(t, libfabricIn("lib", symbolVersion, "libcxi.so.1")) + "/lib/libfabric.so.1"
		return site
	}

	findings, job := checkPlugin(t, image, siteWith("FABRIC_1.7"))
	expectFinding(t, findings)
	check.Contains(t, launch.Line(job.ContainerCommand()), "/opt/host-mpi/libfabric.so.1:ro")

	findings, _ = checkPlugin(t, image, siteWith("FABRIC_1.6"))
	expectFinding(t, findings, "error", "needs FABRIC_1.7", "build the plugin against libfabric")

	afar := slingshotSite()
	afar.LibfabricLibrary, afar.Libfabric = "/no/such/libfabric.so.1", "1.15.2"
	findings, _ = checkPlugin(t, image, afar)
	expectFinding(t, findings[:1], "error", "has libfabric 1.15.2", "came with libfabric 1.20")
}

func TestAHostLibfabricThatBreaksAnImportIsRefused(t *testing.T) {
	const mpi = "libmpi.so.12"
	image := writeTorchImage(t,
		torchPackage(ncclAccepting("2.26.2", 6, 10), mpi),
		libfabricIn(imageLibs, "FABRIC_1.8", "libefa.so.1"),
		libraryAt(imageLibs+"/"+mpi, elftest.Library{
			Soname:  mpi,
			Needed:  []string{abi.Libfabric},
			Imports: []string{"fi_getinfo@FABRIC_1.8@" + abi.Libfabric},
			Exports: []string{"MPI_Init"},
		}))
	site := slingshotSite()
	site.NCCLPlugin = writeHostPlugin(t, ofiPlugin(4, 11))

	findings, _ := checkPlugin(t, image, site)
	expectFinding(t, findings, "error site-nccl-plugin", "FABRIC_1.8", `mpi_mode = "bind"`)

	// The host's MPI shares the host's libfabric with the plugin.
	site.MPIMode, site.MPILibrary = abi.Bind, site.NCCLPlugin+"/lib/"+mpi
	hostMPI := elftest.Library{Soname: mpi, Needed: []string{abi.Libfabric}, Exports: []string{"MPI_Init"}}
	check.NoError(t, os.WriteFile(site.MPILibrary, hostMPI.Bytes(), 0o755))

	findings, job := checkPlugin(t, image, site)
	expectFinding(t, findings)
	check.Contains(t, launch.Line(job.ContainerCommand()), "/opt/host-mpi/"+mpi, "/opt/host-mpi/libnccl-net-host.so")
}

func TestTheRuntimesHook(t *testing.T) {
	image := writeTorchImage(t)
	for _, test := range []struct {
		runtime, plugin string
		usesHook        bool
		want            []string
	}{
		{runtime: abi.PodmanHPC, usesHook: true, want: []string{"note", "were not checked"}},
		{runtime: abi.Apptainer, plugin: abi.RuntimeHook, usesHook: true, want: []string{"error", "apptainer has no hook"}},
		{runtime: abi.Shifter, plugin: "/ofi/libnccl-net.so", want: []string{"error", `set nccl_plugin = "hook"`}},
	} {
		site := slingshotSite()
		site.Runtime, site.NCCLPlugin = test.runtime, test.plugin
		findings, job := checkPlugin(t, image, site)
		expectFinding(t, findings, test.want...)
		check.Equal(t, job.NCCL.UsesHook, test.usesHook)
	}

	site := slingshotSite()
	site.Runtime = abi.ContainerEngine
	findings, _ := checkPlugin(t, image, site)
	expectFinding(t, findings[:1], "error", "opens libcudart.so, which the image lacks")
}

func TestTheAuditSeesASitesBindsAndLibraryPath(t *testing.T) {
	site := slingshotSite()
	site.Binds = []string{writeHostPlugin(t, ofiPlugin(4, 11)) + ":/ofi"}
	site.Env = map[string]string{"LD_LIBRARY_PATH": "/ofi/lib:"}

	findings, job := checkPlugin(t, writeTorchImage(t), site)
	expectFinding(t, findings)
	if settings := job.Settings(); !slices.Contains(settings, "LD_LIBRARY_PATH=/ofi/lib") {
		t.Errorf("got %q", settings)
	}

	// A library on that path hides the one that PyTorch was installed with.
	broken := elftest.Library{Soname: "libnccl.so.2", Needed: []string{"libgone.so.1"}}
	site.Fabric = abi.Ethernet
	site.Binds = []string{writeTree(t, libraryAt("lib/libnccl.so.2", broken)) + ":/ofi"}
	findings, _ = checkPlugin(t, writeTorchImage(t), site)
	expectFinding(t, findings[:1], "error", "with the env of s,", "libgone.so.1")
}

func TestAnEnvironmentGetsTheHostsPluginOnItsLibraryPath(t *testing.T) {
	environment := writeTree(t, torchPackage(ncclAccepting("2.26.2", 6, 10))) + "/opt/env"
	site := slingshotSite()
	site.Fabric, site.Runtime = abi.Slingshot, abi.PodmanHPC
	site.Env = map[string]string{"FI_LOG_LEVEL": "warn"}

	findings, _ := checkPlugin(t, environment, site)
	expectFinding(t, findings, "warning site-nccl-fabric", "set nccl_plugin")

	site.NCCLPlugin = writeHostPlugin(t, ofiPlugin(4, 11))
	findings, job := checkPlugin(t, environment, site)
	expectFinding(t, findings)
	check.Contains(t, launch.Line(job.ContainerCommand()),
		"LD_LIBRARY_PATH="+site.NCCLPlugin+"/lib", "NCCL_NET_PLUGIN=ofi", "FI_LOG_LEVEL=warn")
}

func TestTheHostsMPIDoesNotHideAnotherImportThatItsLibfabricBreaks(t *testing.T) {
	const mpi, user = "libmpi.so.12", "libuser.so.1"
	libmpi := elftest.Library{Soname: mpi, Exports: []string{"MPI_Init"}}
	image := writeTorchImage(t,
		torchPackage(ncclAccepting("2.26.2", 6, 10), mpi, user),
		libfabricIn(imageLibs, "FABRIC_1.8", "libefa.so.1"),
		libraryAt(imageLibs+"/"+mpi, libmpi),
		libraryAt(imageLibs+"/"+user, elftest.Library{
			Soname:  user,
			Needed:  []string{abi.Libfabric},
			Imports: []string{"fi_getinfo@FABRIC_1.8@" + abi.Libfabric},
		}))
	site := slingshotSite()
	site.NCCLPlugin = writeHostPlugin(t, ofiPlugin(4, 11))
	site.MPILibrary = site.NCCLPlugin + "/lib/" + mpi
	check.NoError(t, os.WriteFile(site.MPILibrary, libmpi.Bytes(), 0o755))

	for _, site.MPIMode = range []string{abi.Hybrid, abi.Bind} {
		findings, _ := checkPlugin(t, image, site)
		expectFinding(t, findings, "error site-nccl-plugin", "FABRIC_1.8")
		check.NotContains(t, findings[0], "mpi_mode")
	}
}
