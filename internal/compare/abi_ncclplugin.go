package compare

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/rules"
)

// compareNCCLPlugin compares NCCL's network plugins. A predicted manifest, or one of release 0.1.0, describes none.
func (d *abiDiffer) compareNCCLPlugin() {
	if d.b.NCCLNetwork == nil {
		return
	}
	a, b := d.a.NCCLPlugin(), d.b.NCCLPlugin()
	if a == nil || b == nil {
		d.recordPresence("nccl_network.plugin", pluginPath(a), pluginPath(b))
		return
	}

	d.recordHarmless("nccl_network.plugin.path", a.Path, b.Path, "the launch line selects the plugin")
	d.recordHarmless("nccl_network.plugin.interfaces",
		rules.DescribeInterfaces(a.Interfaces), rules.DescribeInterfaces(b.Interfaces),
		"only the image's own NCCL uses them")
	d.recordHarmless("nccl_network.plugin.libfabric_abi", a.LibfabricABI, b.LibfabricABI,
		"it matters only with a site's libfabric, which is checked separately")
	d.recordSet("nccl_network.plugin.fabrics", usableFabrics(d.a.NCCLNetwork), usableFabrics(d.b.NCCLNetwork),
		breaking("NCCL can no longer use"), compatible("NCCL can now use"))
}

func pluginPath(plugin *abi.NCCLPlugin) string {
	if plugin == nil {
		return none
	}
	return plugin.Path
}

// usableFabrics returns the fabrics that NCCL reaches through an image's plugin, with no help from the host.
func usableFabrics(network *abi.NCCLNetwork) []string {
	if !rules.NCCLPluginWorks(network) {
		return []string{}
	}
	return set.Sorted(network.Plugin.Fabrics)
}
