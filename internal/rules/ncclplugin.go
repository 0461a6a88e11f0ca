package rules

import (
	"cmp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// SiteNCCLPlugin checks that NCCL can load the network plugin that it gets on each site.
var SiteNCCLPlugin = &Rule{
	ID:    "site-nccl-plugin",
	Title: "NCCL cannot use its network plugin",
	Explanation: "On EFA and Slingshot, NCCL opens a plugin, which is the image's, the one at the site's " +
		"nccl_plugin, or the one that the runtime's hook brings in. It is an error if the plugin exports no " +
		"ncclNetPlugin_vN that every copy of NCCL in the image looks for, if it lacks a library or a symbol, or " +
		"if the site asks for a hook that its runtime does not have.",
	Fix: "Use a release of aws-ofi-nccl that the finding names, and build it against a libfabric that is no newer " +
		"than the one that it runs with.",
	Source:           "https://github.com/NVIDIA/nccl/blob/master/src/plugin/net.cc",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkSiteNCCLPlugin,
}

func checkSiteNCCLPlugin(f *Facts, r *report) {
	for _, site := range f.Sites {
		route, plugin := f.pluginOn(site)
		if route == HookPlugin {
			checkNCCLHook(f, r, site)
		}
		if plugin != nil {
			checkPluginInterfaces(f, r, site, route, plugin)
			checkPluginLoads(f, r, site, route, plugin)
		}
	}
}

func checkNCCLHook(f *Facts, r *report, site abi.Site) {
	if !site.HasNCCLHook() {
		r.add(abi.Error, "set nccl_plugin to the path of the host's libnccl-net.so",
			`%s has nccl_plugin = "hook", and %s has no hook for NCCL`,
			site.Name, cmp.Or(site.Runtime, abi.DefaultRuntime))
		return
	}
	if site.Runtime == abi.ContainerEngine && f.NCCLNetwork != nil && !f.NCCLNetwork.FindsCUDART {
		r.add(abi.Error, f.cudartFix(), "the plugin that the hook of %s brings in opens %s, which the image lacks",
			site.Name, abi.UnversionedCUDART)
	}
}

// checkPluginInterfaces reports the first copy of NCCL that accepts none of the plugin's interfaces.
func checkPluginInterfaces(f *Facts, r *report, site abi.Site, route PluginRoute, plugin *abi.NCCLPlugin) {
	libraries := f.NCCLLibraries()
	wanted := "a release of aws-ofi-nccl that supports that NCCL"
	isAccepted := func(interfaces []int) bool { return !anyRejects(libraries, interfaces) }
	if releases := releasesWhere(pluginInterfaces, isAccepted); releases != "" {
		wanted = "any of aws-ofi-nccl " + releases
	}
	fix := f.chooseFixOnHost("build "+wanted+" into the image, with a library block", "install "+wanted)
	if route == HostPlugin {
		fix = "set nccl_plugin to the libnccl-net.so of " + wanted
	}

	if len(plugin.Interfaces) == 0 {
		r.add(abi.Error, fix, "on %s, NCCL would open %s, which exports no ncclNetPlugin_vN and so is not a plugin",
			site.Name, plugin.Path)
		return
	}
	rejectsPlugin := func(library abi.NCCLLibrary) bool { return rejects(library, plugin.Interfaces) }
	index := slices.IndexFunc(libraries, rejectsPlugin)
	if index < 0 {
		return
	}
	nccl := libraries[index]

	suited := ""
	acceptsPlugin := func(interfaces []int) bool { return overlap(interfaces, plugin.Interfaces) }
	if releases := releasesWhere(ncclInterfaces, acceptsPlugin); releases != "" {
		suited = ", for NCCL " + releases
	}
	r.add(abi.Error, fix, "on %s, %s would open %s, and accepts %s of the plugin interface, where the plugin has %s%s",
		site.Name, DescribeNCCL(nccl), plugin.Path, DescribeInterfaces(acceptedInterfaces(nccl)),
		DescribeInterfaces(plugin.Interfaces), suited)
}

// DescribeNCCL names a copy of NCCL, as in "NCCL 2.10.3 inside torch".
func DescribeNCCL(library abi.NCCLLibrary) string {
	name := strings.TrimSpace("NCCL " + library.Version)
	if library.Inside != "" {
		name += " inside " + library.Inside
	}
	return name
}

// checkPluginLoads reports what a plugin lacks. [SiteGLIBC] reports a glibc that is too old for the host's files.
func checkPluginLoads(f *Facts, r *report, site abi.Site, route PluginRoute, plugin *abi.NCCLPlugin) {
	for _, lack := range plugin.Lacks {
		if f.SitePlugin != nil && !f.OnHost && neededGLIBC(lack) != "" {
			continue
		}
		r.add(abi.Error, f.lackFix(site, route, lack), "on %s, NCCL's plugin would not load, because %s needs %s",
			site.Name, lack.By, lack)
	}

	isUnread := route == OwnPlugin && route.UsesHostFiles(site) && f.SitePlugin == nil
	if since := libfabricSince(plugin.LibfabricABI); isUnread && certainlyBefore(site.Libfabric, since) {
		r.add(abi.Error, olderLibfabricFix(site), "%s has libfabric %s, and %s needs %s, which came with libfabric %s",
			site.Name, site.Libfabric, plugin.Path, plugin.LibfabricABI, since)
	}
}

func (f *Facts) lackFix(site abi.Site, route PluginRoute, lack abi.Lack) string {
	switch {
	case lack.Library == abi.UnversionedCUDART:
		return f.cudartFix()
	case lack.Library == abi.Libfabric && lack.Symbol == "":
		return "set libfabric_library in the site to the path of the host's " + abi.Libfabric
	case lack.Library == abi.Libfabric && route == OwnPlugin:
		return olderLibfabricFix(site)
	case lack.Library == abi.Libfabric:
		return "set libfabric_library in the site to the libfabric that the plugin was built against, or a later one"
	case route.UsesHostFiles(site) && lack.Symbol == "":
		return "load the module that provides " + lack.Library + ", and check again"
	case route == HostPlugin:
		return "set nccl_plugin to a plugin that loads on " + site.Name + "; or " + f.OwnPluginFix()
	}
	return f.chooseFixOnHost("add "+lack.String()+" to the image, or build the plugin without it",
		"add a directory that has "+lack.String()+" to LD_LIBRARY_PATH in the site's env")
}

func olderLibfabricFix(site abi.Site) string {
	if site.LibfabricLibrary == "" {
		return "build the plugin against the libfabric that it runs with"
	}
	return "build the plugin against libfabric " + cmp.Or(site.Libfabric, "of the host's release") +
		" or older, or set libfabric_library to a later one"
}

func (f *Facts) cudartFix() string {
	const link = "link " + abi.UnversionedCUDART + " to the framework's libcudart.so.N"
	return f.chooseFixOnHost(
		"build the image with this release of stackbuild, which adds it; or "+link+" in the directory of libc.so.6",
		link+" in a new directory, and add that to LD_LIBRARY_PATH in the site's env")
}

// OwnPluginFix says how to do without the host's plugin and libfabric.
func (f *Facts) OwnPluginFix() string {
	const remove = ", and take nccl_plugin and libfabric_library out of the site"
	return f.chooseFixOnHost("build libfabric and aws-ofi-nccl into the image with library blocks"+remove,
		"install libfabric and aws-ofi-nccl in the environment"+remove)
}

// neededGLIBC returns the release of glibc that would make up for a lack, or "" if the lack is of something else.
func neededGLIBC(lack abi.Lack) string {
	release, isGLIBC := strings.CutPrefix(lack.Symbol, "GLIBC_")
	if !isGLIBC || version.Major(release) == 0 {
		return ""
	}
	return release
}
