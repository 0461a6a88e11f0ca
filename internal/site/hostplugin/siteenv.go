package hostplugin

import (
	"fmt"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
)

// turnedOffBy returns the variable with which the site's env tells NCCL to do without a plugin, or "".
func (s *Setup) turnedOffBy() string {
	network := s.site.Env[abi.NCCLNetworkVariable]
	switch {
	case strings.EqualFold(s.site.Env[abi.NCCLPluginVariable], "none"):
		return abi.NCCLPluginVariable
	case strings.EqualFold(network, "Socket") || strings.EqualFold(network, "IB"):
		return abi.NCCLNetworkVariable
	}
	return ""
}

func (s *Setup) warnIfTurnedOff() {
	name := s.turnedOffBy()
	if name == "" || !s.site.NeedsNCCLPlugin() {
		return
	}
	message := fmt.Sprintf("%s has %s, and its env sets %s to %q, so NCCL would not use it",
		s.site.Name, s.site.Fabric, name, s.site.Env[name])
	s.Findings = append(s.Findings, rules.SiteNCCLFabric.Finding(abi.Warning, message, removalFix(name)))
}

func removalFix(variable string) string {
	return "take " + variable + " out of the site's env"
}

// checkSelector reports a target's own plugin that the site's env keeps NCCL from opening.
func (s *Setup) checkSelector(plugin *abi.NCCLPlugin) {
	if _, siteSelects := s.site.Env[abi.NCCLPluginVariable]; siteSelects && plugin.Selector != "" {
		s.reportHiddenPlugin()
	}
}

// reportHiddenPlugin reports that NCCL would not open the plugin that was chosen for it.
func (s *Setup) reportHiddenPlugin() {
	value, siteSelects := s.site.Env[abi.NCCLPluginVariable]
	switch {
	case s.turnedOffBy() != "":
		// The site means to do without it.
	case siteSelects:
		s.refuse(removalFix(abi.NCCLPluginVariable), "the env of %s sets %s to %q, with which NCCL does not open the plugin",
			s.site.Name, abi.NCCLPluginVariable, value)
	default:
		s.refuse("set nccl_plugin to a link to it that is named libnccl-net-site.so, and remove any other plugin",
			"on %s, NCCL would open another file than %s, or none", s.site.Name, s.site.NCCLPlugin)
	}
}
