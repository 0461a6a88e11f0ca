package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// An mpiFabrics is a row of tables/mpi-fabrics.json. The rows of one MPI are sorted newest first.
type mpiFabrics struct {
	MPI string `json:"mpi"`
	// From is the first release that the row covers, or "" if it covers all the remaining ones.
	From    string   `json:"from,omitempty"`
	Fabrics []string `json:"fabrics"`
	Source  string   `json:"source"`
}

var packagedFabrics = mustLoadTable[mpiFabrics]("mpi-fabrics.json")

// PackagedFabrics returns the networks that conda-forge's build of an MPI can use,
// given the libraries that a recipe adds.
func PackagedFabrics(name, release string) []string {
	for _, row := range packagedFabrics {
		if row.MPI != name {
			continue
		}
		if row.From == "" || version.Compare(release, row.From) >= 0 {
			return slices.Clone(row.Fabrics)
		}
	}
	return nil
}

// SiteFabric checks that the image's MPI can use each site's fast network.
var SiteFabric = &Rule{
	ID:    "site-fabric",
	Title: "The image's MPI would fall back to TCP",
	Explanation: "An MPI reaches a fast network through UCX, libfabric or verbs. If it was built without them, if " +
		"their libraries are not in the image, or if its settings turn them off, it silently uses TCP between " +
		"nodes. This is a warning, because the job gives correct results, only slowly.",
	Fix: "Name the site in the stack and leave mpi out, build an mpi block for the fabric, " +
		"or bind the host's MPI.",
	Source:           "https://docs.open-mpi.org/en/v5.0.x/tuning-apps/networking/ib-and-roce.html",
	Waivable:         true,
	topic:            OnMPI,
	appliesToForeign: true,
	check:            checkSiteFabric,
}

func checkSiteFabric(f *Facts, r *report) {
	if f.MPI == nil {
		return
	}
	for _, site := range f.Sites {
		if !site.HasFastFabric() || site.RunsOwnMPI() || slices.Contains(f.MPI.Fabrics, site.Fabric) {
			continue
		}
		fix := f.chooseFixOnHost("name the site in the stack and leave mpi out, or bind the host's MPI",
			siteMPIFix(site))
		r.add(abi.Warning, fix, "%s has %s, and %s %s can use %s, so it would fall back to TCP in silence",
			site.Name, site.Fabric, f.owner(), describeMPI(f.MPI.Name, f.MPI.Version), describeFabrics(f.MPI.Fabrics))
	}
}

func describeFabrics(fabrics []string) string {
	if len(fabrics) == 0 {
		return "no fabric"
	}
	return "only " + strings.Join(fabrics, ", ")
}

// SiteNCCLFabric checks that the image's NCCL can use each site's fast network.
var SiteNCCLFabric = &Rule{
	ID:    "site-nccl-fabric",
	Title: "The image's NCCL would fall back to TCP",
	Explanation: "NCCL opens libibverbs.so.1 for InfiniBand, RoCE and Omni-Path. For EFA and Slingshot it needs a " +
		"plugin, whose libfabric must have the provider for that fabric. Without them it silently uses sockets. " +
		"This is a warning.",
	Fix: "Name the site in the stack, which adds rdma-core. For EFA and Slingshot, set nccl_plugin in the site, " +
		"or build aws-ofi-nccl with a library block.",
	Source:           "https://github.com/NVIDIA/nccl/blob/master/src/misc/ibvsymbols.cc",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkSiteNCCLFabric,
}

func checkSiteNCCLFabric(f *Facts, r *report) {
	for _, site := range f.Sites {
		switch {
		case site.NoGPUs || !site.HasFastFabric():
		case site.NeedsNCCLPlugin():
			checkPluginFabric(f, r, site)
		case f.NCCL != nil && !slices.Contains(f.NCCL.Fabrics, site.Fabric) && site.NCCLPlugin == "":
			fix := f.chooseFix("name the site in the stack, which adds them", "install rdma-core in the image")
			r.add(abi.Warning, fix,
				"%s has %s, and NCCL %s lacks libibverbs and its drivers, so it would fall back to TCP in silence",
				site.Name, site.Fabric, f.NCCL.Version)
		}
	}
}

// checkPluginFabric is the part of [SiteNCCLFabric] that is about a site on EFA or Slingshot.
func checkPluginFabric(f *Facts, r *report, site abi.Site) {
	libraries := f.NCCLLibraries()
	// A manifest of release 0.1.0 has no description of its plugin, only the fabrics.
	isCredited := f.NCCLNetwork == nil && f.NCCL != nil && slices.Contains(f.NCCL.Fabrics, site.Fabric)
	if len(libraries) == 0 || isCredited {
		return
	}

	route, plugin := f.pluginOn(site)
	if route == NoPlugin {
		reportMissingPlugin(f, r, site, libraries[0])
		return
	}
	// SiteNCCLPlugin reports a plugin that does not load.
	loads := plugin != nil && len(plugin.Lacks) == 0 && len(plugin.Interfaces) > 0
	if !loads || slices.Contains(plugin.Fabrics, site.Fabric) {
		return
	}

	fix := "set libfabric_library in the site to the path of a libfabric that has the provider " +
		libfabricProviders[site.Fabric] + f.chooseFixOnHost("", ", and keep any other out of the environment")
	if !plugin.UsesLibfabric {
		fix = "set nccl_plugin to the libnccl-net.so of aws-ofi-nccl"
	}
	finding := r.add(abi.Warning, fix, "%s has %s, and NCCL's plugin %s can use %s, so it may fall back to TCP",
		site.Name, site.Fabric, plugin.Path, describeFabrics(plugin.Fabrics))
	finding.Source = ofiPluginSource
}

// reportMissingPlugin warns that NCCL has no plugin on a site, unless an audit may yet find one.
func reportMissingPlugin(f *Facts, r *report, site abi.Site, nccl abi.NCCLLibrary) {
	mayComeFromSite := !f.HasSiteSettings && MayBindPlugin(site)
	if f.MayAddPlugin || mayComeFromSite {
		return
	}
	fix := "set nccl_plugin in the site to the path of the host's libnccl-net.so" +
		f.chooseFixOnHost(", or build aws-ofi-nccl into the image with a library block", "")
	finding := r.add(abi.Warning, fix, "%s has %s, and %s lacks a plugin for libfabric, "+
		"so it would fall back to TCP in silence", site.Name, site.Fabric, DescribeNCCL(nccl))
	finding.Source = ofiPluginSource
}

// libfabricProviders maps a fabric to libfabric's name for it.
var libfabricProviders = map[string]string{abi.EFA: "efa", abi.Slingshot: "cxi"}

const ofiPluginSource = "https://github.com/aws/aws-ofi-nccl"
