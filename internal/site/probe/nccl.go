package probe

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
)

// detectNCCLNetwork finds NCCL's network plugin, and the libfabric below it. NCCL needs them on Slingshot and EFA.
// On another fabric they are left out even if they are installed, as jobs would then be made to use them.
func (m Machine) detectNCCLNetwork(ctx context.Context) Block {
	var block Block
	fabric := m.detectFabric(ctx).Fabric
	if fabric != "" && providerLibraries[fabric] == "" {
		return block
	}

	var plugin hostLibrary
	if m.hasNCCLHook(m.detectRuntime(ctx).Runtime) {
		block.NCCLPlugin = abi.RuntimeHook
	} else {
		plugin = m.findNCCLPlugin()
		block.describeNCCLPlugin(plugin, fabric)
	}
	block.describeLibfabric(m.findLibfabric(fabric, plugin), fabric)
	return block
}

// describeNCCLPlugin records the plugin that was found, or else that a known fabric lacks one.
func (b *Block) describeNCCLPlugin(plugin hostLibrary, fabric string) {
	if plugin.Object != nil {
		b.setPath("nccl_plugin", plugin.path)
	} else if fabric != "" {
		b.note("nccl_plugin", "no libnccl-net.so for libfabric was found; "+
			"load the module of aws-ofi-nccl and probe again, or build it in the image with a library block")
	}
}

// A hookSetting is the place where a container runtime is set up to bring the plugin in.
type hookSetting struct {
	// dirs may hold the runtime's settings. So may the directory in variable, if there is one.
	dirs     []string
	variable string
	// pattern matches the name or the content of a file that sets up the hook.
	pattern *regexp.Regexp
}

// hookSettings has an entry for each runtime that can have such a hook. Not every installation does.
var hookSettings = map[string]hookSetting{
	abi.ContainerEngine: {
		dirs:    []string{"/etc/enroot/hooks.d"},
		pattern: regexp.MustCompile(`aws[_-]ofi[_-]nccl`),
	},
	abi.PodmanHPC: {
		dirs:     []string{"/etc/podman_hpc/modules.d"},
		variable: "PODMANHPC_MODULES_DIR",
		pattern:  regexp.MustCompile(`(?m)^cli_arg:\s*["']?nccl["']?\s*$`),
	},
	abi.Shifter: {
		dirs:    []string{"/etc/shifter"},
		pattern: regexp.MustCompile(`(?m)^\s*module_nccl-plugin_`),
	},
}

func (m Machine) hasNCCLHook(runtime string) bool {
	setting := hookSettings[runtime]
	dirs := m.searchPath(setting.variable)
	for _, dir := range setting.dirs {
		dirs = append(dirs, m.path(dir))
	}
	for _, dir := range dirs {
		for _, file := range listDir(dir) {
			if setting.pattern.MatchString(filepath.Base(file)) || setting.pattern.MatchString(readText(file)) {
				return true
			}
		}
	}
	return false
}

// pluginPrefixVariable matches the variables in which modules give the prefix of the plugin or of NCCL,
// such as AWS_OFI_NCCL_ROOT, NCCL_HOME and EasyBuild's EBROOTAWSMINOFIMINNCCL.
var pluginPrefixVariable = regexp.MustCompile(`^(EBROOT\w*NCCL|\w*NCCL\w*_(ROOT|HOME|DIR|PATH|PREFIX))$`)

// usualPluginPrefixes are where AWS's installer and its guides put the plugin. Cray has no place for it.
var usualPluginPrefixes = []string{
	"/opt/amazon/ofi-nccl", "/opt/aws-ofi-nccl/install", "/opt/aws-ofi-nccl", "/usr/local",
}

// findNCCLPlugin returns the first plugin that uses libfabric. The one that NCCL itself would open comes first.
func (m Machine) findNCCLPlugin() hostLibrary {
	dirs := m.libraryPath()
	for _, entry := range slices.Sorted(slices.Values(m.Env)) {
		name, prefix, _ := strings.Cut(entry, "=")
		if pluginPrefixVariable.MatchString(name) && filepath.IsAbs(prefix) {
			dirs = slices.Concat(dirs, []string{prefix}, m.libraryDirsUnder(prefix, filepath.Join(prefix, "plugin")))
		}
	}
	for _, prefix := range usualPluginPrefixes {
		dirs = append(dirs, m.libraryDirsUnder(m.path(prefix))...)
	}
	dirs = append(dirs, m.systemLibraryDirs()...)

	var paths []string
	for chosen := range strings.SplitSeq(m.getenv("NCCL_NET_PLUGIN"), ",") {
		if filepath.IsAbs(chosen) {
			paths = append(paths, chosen)
		} else if chosen != "" {
			paths = append(paths, pathsIn(dirs, chosen, "libnccl-net-"+chosen+".so")...)
		}
	}
	paths = append(paths, pathsIn(dirs, "libnccl-net.so", "libnccl-net-ofi.so")...)

	// HPC-X has a plugin of the same name, which is for InfiniBand.
	return firstLibrary(paths, func(plugin hostLibrary) bool { return plugin.needs("libfabric") })
}
