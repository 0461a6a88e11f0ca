package probe

import (
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/site/runtimes"
)

// libfabric returns a library whose fi_version reports 1.MINOR.
func libfabric(minor byte, needed ...string) string {
	return string(elftest.Library{
		Soname:  "libfabric.so.1",
		Needed:  needed,
		Exports: []string{"fi_version"},
		Code:    map[string]string{"fi_version": string([]byte{0xb8, minor, 0, 1, 0, 0xc3})},
	}.Bytes())
}

func ncclPlugin(needed, runPath string) string {
	return string(elftest.Library{Soname: "libnccl-net.so", Needed: []string{needed}, RunPath: runPath}.Bytes())
}

func TestNCCLsNetwork(t *testing.T) {
	const (
		newestOnCray = "/opt/cray/libfabric/1.22.0/lib64/libfabric.so.1"
		olderOnCray  = "/opt/cray/libfabric/1.9.1/lib64/libfabric.so.1"
		onAWS        = "/opt/amazon/efa/lib/libfabric.so.1"
	)
	plugin := ncclPlugin("libfabric.so.1", "")
	cray := files{
		"sys/class/cxi/cxi0/name": "",
		newestOnCray:              libfabric(22, "libcxi.so.1"),
		olderOnCray:               libfabric(9, "libcxi.so.1"),
	}
	efa := files{
		"sys/class/infiniband/rdmap0/device/driver": "-> drivers/efa",
		"sys/class/infiniband/rdmap0/ports/1/state": "4: ACTIVE",
		"drivers/efa/bind":                          "",
		onAWS:                                       libfabric(18, "libefa.so.1"),
	}
	awsPlugin := files{"opt/amazon/ofi-nccl/lib/x86_64-linux-gnu/libnccl-net-ofi.so": plugin}

	for name, test := range map[string]struct {
		tree files
		env  []string

		plugin, version, library, note string
	}{
		"AWS's installer": {
			tree:   mergeFiles(efa, awsPlugin),
			plugin: "/opt/amazon/ofi-nccl/lib/x86_64-linux-gnu/libnccl-net-ofi.so", version: "1.18", library: onAWS,
		},
		"EFA without a plugin":       {tree: efa, version: "1.18", note: "library block"},
		"Slingshot without a plugin": {tree: cray, version: "1.22", library: newestOnCray, note: "library block"},
		"a plugin on Ethernet":       {tree: mergeFiles(awsPlugin, files{"sys/class/net/lo": "", onAWS: efa[onAWS]})},
		"a login node":               {tree: files{"usr/lib64/libfabric.so.1": libfabric(11)}},
		"modules, after conda and HPC-X": {
			tree: mergeFiles(cray, files{
				"conda/libfabric.so.1": libfabric(30, "libefa.so.1"),
				"hpcx/libnccl-net.so":  ncclPlugin("libucp.so.0", ""),
				"ofi/libnccl-net.so":   plugin,
			}),
			env:    []string{"LD_LIBRARY_PATH=ROOT/conda:ROOT/hpcx:ROOT/ofi:ROOT/opt/cray/libfabric/1.9.1/lib64"},
			plugin: "/ofi/libnccl-net.so", version: "1.9", library: olderOnCray,
		},
		"a module's prefix, and a RUNPATH": {
			tree: mergeFiles(cray, files{
				"nccl/plugin/lib/libnccl-net.so":  ncclPlugin("libfabric.so.1", "$ORIGIN/../deps"),
				"nccl/plugin/deps/libfabric.so.1": libfabric(20, "libcxi.so.1"),
			}),
			env:    []string{"NCCL_DIR=ROOT/nccl"},
			plugin: "/nccl/plugin/lib/libnccl-net.so", version: "1.20", library: "/nccl/plugin/deps/libfabric.so.1",
		},
		"chosen by name": {
			tree:   mergeFiles(cray, files{"a/libnccl-net.so": plugin, "b/libnccl-net-mine.so": plugin}),
			env:    []string{"LD_LIBRARY_PATH=ROOT/a:ROOT/b", "NCCL_NET_PLUGIN=mine"},
			plugin: "/b/libnccl-net-mine.so", version: "1.22", library: newestOnCray,
		},
		"Shifter's module": {
			tree: mergeFiles(cray, awsPlugin, files{
				"bin/shifter":              script(""),
				"etc/shifter/udiRoot.conf": "module_gpu_siteFs=/a\nmodule_nccl-plugin_siteEnv=A=1\n",
			}),
			plugin: "hook", version: "1.22",
		},
		"podman-hpc's module": {
			tree:   mergeFiles(cray, files{"bin/podman-hpc": script(""), "modules/n.yaml": "cli_arg: nccl\n"}),
			env:    []string{"PODMANHPC_MODULES_DIR=ROOT/modules"},
			plugin: "hook", version: "1.22",
		},
		"podman-hpc without it": {
			tree: mergeFiles(cray, files{
				"bin/podman-hpc":                  script(""),
				"etc/podman_hpc/modules.d/n.yaml": "cli_arg: nccl-cu12\n",
			}),
			version: "1.22", library: newestOnCray, note: "library block",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, test.tree, test.env...)
			block, site := describe(t, m)

			plugin := strings.TrimPrefix(site.NCCLPlugin, m.Root)
			library := strings.TrimPrefix(site.LibfabricLibrary, m.Root)
			if plugin != test.plugin || site.Libfabric != test.version || library != test.library {
				t.Errorf("got\n%s", block.HCL())
			}
			expectNote(t, block, "nccl_plugin", test.note)
		})
	}
}

func TestEveryRuntimeWithAHookSaysWhereItIsSetUp(t *testing.T) {
	for _, runtime := range runtimes.All() {
		if _, isKnown := hookSettings[runtime.Name]; isKnown != (abi.Site{Runtime: runtime.Name}).HasNCCLHook() {
			t.Errorf("hookSettings is wrong about %s", runtime.Name)
		}
	}
}

func TestTheContainerEngineIsToldFromPlainPyxis(t *testing.T) {
	const pyxis = "      --container-env=NAME    [pyxis] names of environment variables\n"
	for help, want := range map[string][2]string{
		pyxis: {abi.Enroot, ""},
		pyxis + "      --environment=PATH      [pyxis] the EDF\n": {abi.ContainerEngine, abi.RuntimeHook},
	} {
		_, site := describe(t, newMachine(t, files{
			"bin/enroot": script(""),
			"bin/srun":   script("echo 'srun: pmi2\n" + help + "'"),

			"etc/enroot/hooks.d/90-aws-ofi-nccl.sh": "",
		}))
		if got := [2]string{site.Runtime, site.NCCLPlugin}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
