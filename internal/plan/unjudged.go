package plan

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// unjudgedSites says what the planner could not judge about the sites of an image with the given manifest.
func unjudgedSites(declared stack.Cell, manifest abi.Manifest) []abi.Finding {
	facts := rules.Facts{Manifest: manifest}
	var findings []abi.Finding
	for _, site := range declared.Sites {
		findings = append(findings, facts.UnknownAbout(site, declared.Sites)...)
		if manifest.MPI != nil && site.MPIMode == abi.Bind {
			message := fmt.Sprintf("%s binds its own MPI, whose symbols cannot be checked before there is an image",
				site.Name)
			fix := "run `stackbuild check` with the image on " + site.Name
			findings = append(findings, rules.NotChecked(abi.Note, message, fix))
		}
		findings = slices.Concat(findings, facts.UncheckedPlugin(site), uncheckedPluginFiles(declared, manifest, site))
	}

	for i, finding := range findings {
		if finding.Severity != abi.Note {
			findings[i].Location = declared.Location("sites")
		}
	}
	return findings
}

// uncheckedPluginFiles returns a note if NCCL's plugin on a site depends on files that a plan cannot read.
func uncheckedPluginFiles(declared stack.Cell, manifest abi.Manifest, site abi.Site) []abi.Finding {
	route := rules.PluginRouteOn(site, manifest)
	needsPlugin := site.NeedsNCCLPlugin() && !site.NoGPUs && len(manifest.NCCLLibraries()) > 0
	if route.UsesHostFiles(site) || route == rules.NoPlugin && needsPlugin && rules.MayBindPlugin(site) {
		message := site.Name + " binds its own libraries for NCCL, which cannot be checked before there is an image"
		fix := "run `stackbuild check` with the image on " + site.Name
		return []abi.Finding{rules.NotChecked(abi.Note, message, fix)}
	}

	isPinned := declared.From.Text != ""
	if route == rules.NoPlugin && needsPlugin && !isPinned && mayAddPlugin(declared.Settings) {
		message := fmt.Sprintf("%s has %s, and whether the image has a plugin for NCCL is not known until it is built",
			site.Name, site.Fabric)
		return []abi.Finding{rules.NotChecked(abi.Note, message, "build it; the audit checks the plugin")}
	}
	return nil
}

// outline returns a manifest that says only which parts the image of a build will have, and what CPU it needs.
func (b *Build) outline() abi.Manifest {
	var manifest abi.Manifest
	manifest.Requires.CPU = set.Sorted(b.CPU, frameworks.Get(b.Wheel.Name).Native.CPUFlags)
	if b.CUDA != nil {
		manifest.CUDA = &abi.CUDA{}
	}
	if b.MPI != nil {
		manifest.MPI = &abi.MPI{}
	}
	if b.NCCL != nil || ownNCCL(b.Wheel) != nil {
		manifest.NCCL = &abi.NCCL{}
	}
	return manifest
}
