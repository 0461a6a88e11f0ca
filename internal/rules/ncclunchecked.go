package rules

import (
	"fmt"

	"stackbuild/internal/abi"
)

// UncheckedPlugin returns notes on what cannot be checked about a site's plugin, even with the host's files.
func (f Facts) UncheckedPlugin(site abi.Site) []abi.Finding {
	var findings []abi.Finding
	route, plugin := f.pluginOn(site)
	if route == HookPlugin && site.HasNCCLHook() {
		message := fmt.Sprintf("%s brings in NCCL's plugin on %s as the job starts, so the plugin's interface, "+
			"libraries and glibc were not checked", site.Runtime, site.Name)
		const fix = "run the job script that `stackbuild check` prints, which fails unless NCCL uses the plugin"
		findings = append(findings, NotChecked(abi.Note, message, fix))
	}
	if plugin == nil {
		return findings
	}

	for _, library := range f.NCCLLibraries() {
		if len(acceptedInterfaces(library)) == 0 {
			message := fmt.Sprintf("it is not known which plugins %s accepts, so %s was not checked against it",
				DescribeNCCL(library), plugin.Path)
			findings = append(findings, NotChecked(abi.Note, message, ""))
		}
	}
	if reason := f.whyPluginIsOptional(site, plugin); reason != "" {
		message := fmt.Sprintf("%s, so if the plugin fails to start on %s, NCCL uses TCP with no error",
			reason, site.Name)
		const fix = "run a job with NCCL_DEBUG=INFO, and see which network it names"
		findings = append(findings, NotChecked(abi.Note, message, fix))
	}
	return findings
}

// whyPluginIsOptional says why NCCL_NET cannot make a job fail without the plugin that a site needs, or returns "".
func (f *Facts) whyPluginIsOptional(site abi.Site, plugin *abi.NCCLPlugin) string {
	_, isSetBySite := site.Env[abi.NCCLNetworkVariable]
	switch {
	case !site.NeedsNCCLPlugin() || len(plugin.Interfaces) == 0:
		return ""
	case anyBefore(f.NCCLLibraries(), ncclWithNetworkChoice):
		return "NCCL reads " + abi.NCCLNetworkVariable + " only from release " + ncclWithNetworkChoice
	case plugin.Network == "" && !isSetBySite:
		return "the name of the network of " + plugin.Path + " is not known"
	}
	return ""
}
