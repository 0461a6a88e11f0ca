package rules

import (
	"slices"

	"stackbuild/internal/abi"
)

// A PluginRoute is the way in which a job on a site gets NCCL's network plugin.
type PluginRoute int

// The routes.
const (
	// NoPlugin means that the job needs none, or that there is none to be had.
	NoPlugin PluginRoute = iota
	// OwnPlugin is the one that the loader finds by itself. It uses the host's libfabric if the site names that.
	OwnPlugin
	// HostPlugin is the one at the site's nccl_plugin.
	HostPlugin
	// HookPlugin is the one that the container runtime brings in.
	HookPlugin
)

// PluginRouteOn chooses the route for an image on a site.
func PluginRouteOn(site abi.Site, manifest abi.Manifest) PluginRoute {
	switch {
	case len(manifest.NCCLLibraries()) == 0 || site.NoGPUs || site.Fabric == abi.Ethernet:
		return NoPlugin
	case site.NamesNCCLPlugin():
		return HostPlugin
	case site.NCCLPlugin == abi.RuntimeHook:
		return HookPlugin
	case !site.NeedsNCCLPlugin():
		return NoPlugin
	}

	plugin := manifest.NCCLPlugin()
	hasPlugin := plugin != nil && plugin.UsesLibfabric
	switch {
	case hasPlugin && (site.LibfabricLibrary != "" || slices.Contains(plugin.Fabrics, site.Fabric)):
		return OwnPlugin
	case site.Fabric == abi.Slingshot && site.HasNCCLHook():
		return HookPlugin
	case hasPlugin:
		return OwnPlugin
	}
	return NoPlugin
}

// UsesHostFiles reports whether the route takes the plugin or its libfabric from paths that the site gives.
func (r PluginRoute) UsesHostFiles(site abi.Site) bool {
	return r == HostPlugin || r == OwnPlugin && site.LibfabricLibrary != ""
}

// MayBindPlugin reports whether a site's own binds and env could lead NCCL to a plugin.
func MayBindPlugin(site abi.Site) bool {
	return len(site.Binds) > 0 && (site.Env["LD_LIBRARY_PATH"] != "" || site.Env[abi.NCCLPluginVariable] != "")
}

// pluginOn returns a site's route, and what is known of the plugin that its jobs open, which may be nil.
func (f *Facts) pluginOn(site abi.Site) (PluginRoute, *abi.NCCLPlugin) {
	route := PluginRouteOn(site, f.Manifest)
	switch {
	case f.SitePlugin != nil:
		return route, f.SitePlugin
	case route != OwnPlugin:
		return route, nil
	case !route.UsesHostFiles(site):
		return route, f.NCCLPlugin()
	}

	// The host's libfabric has not been read, so only what does not depend on libfabric holds.
	plugin := *f.NCCLPlugin()
	plugin.Fabrics = abi.PluginFabrics
	plugin.Lacks = slices.DeleteFunc(slices.Clone(plugin.Lacks), func(lack abi.Lack) bool {
		return lack.By != plugin.Path || lack.Library == "" || lack.Library == abi.Libfabric
	})
	return route, &plugin
}
