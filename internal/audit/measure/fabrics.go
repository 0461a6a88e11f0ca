package measure

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// A prober tries loading libraries, each into its own copy of a process.
type prober struct {
	root    *rootfs.Root
	process *loader.Process
}

// load returns a library and all that it needs, or nil if it would not load.
func (p prober) load(library string) []*loader.Mapping {
	if !p.root.Object(library).Usable() {
		return nil
	}
	load := p.process.Clone().Open(library, nil)
	if len(load.Missing) > 0 {
		return nil
	}
	return load.Scope
}

// filesBeside returns the files that match any of some patterns, which are relative to a library's directory.
func (p prober) filesBeside(library *loader.Mapping, patterns ...string) []string {
	var files []string
	for _, pattern := range patterns {
		files = append(files, p.root.Glob(path.Dir(library.Real), pattern)...)
	}
	return files
}

// loadPlugins calls load for each of the files that filesBeside finds.
func (p prober) loadPlugins(library *loader.Mapping, patterns ...string) []*loader.Mapping {
	var loaded []*loader.Mapping
	for _, plugin := range p.filesBeside(library, patterns...) {
		loaded = append(loaded, p.load(plugin)...)
	}
	return loaded
}

// loadLibfabric returns all that libfabric loads, with those of its providers that are separate files.
func (p prober) loadLibfabric(libfabric *loader.Mapping) []*loader.Mapping {
	return slices.Concat(p.load(libfabric.Path), p.loadPlugins(libfabric, "libfabric/lib*-fi.so", "prov/lib*-fi.so"))
}

// hasDeviceDrivers reports whether a libibverbs, which may be nil, has any driver to find devices with.
func (p prober) hasDeviceDrivers(verbs *loader.Mapping) bool {
	return verbs != nil && len(p.filesBeside(verbs, "libibverbs/lib*-rdmav*.so", "lib*-rdmav*.so")) > 0
}

// hasWorkingVerbs reports whether there is a libibverbs with device drivers among some loaded libraries.
func (p prober) hasWorkingVerbs(loaded []*loader.Mapping) bool {
	return p.hasDeviceDrivers(findLibrary(loaded, "libibverbs"))
}

// findLibrary returns the library whose soname is name.so with any version, or nil.
func findLibrary(loaded []*loader.Mapping, name string) *loader.Mapping {
	for _, library := range loaded {
		if strings.HasPrefix(library.Soname, name+".so") {
			return library
		}
	}
	return nil
}

// mpiFabrics returns the networks that an MPI can use, by following each route to one:
// verbs, UCX, libfabric and PSM2. A route counts only if every library along it loads.
func mpiFabrics(p prober, library *loader.Mapping, mpi *abi.MPI, canUseUCX bool) []string {
	fabrics := directVerbsFabrics(p, library, mpi)

	loaded := p.load(library.Path)
	if mpi.Family == abi.OpenMPI {
		loaded = slices.Concat(loaded,
			p.loadPlugins(library, openMPIComponent("mca_pml_ucx.so")...),
			p.loadPlugins(library, openMPIComponent("mca_mtl_*.so")...))
	}

	ucx := findLibrary(loaded, "libuct")
	if ucx != nil && canUseUCX && p.hasWorkingVerbs(p.loadPlugins(ucx, "ucx/libuct_ib.so.0")) {
		fabrics = append(fabrics, abi.InfiniBand, abi.RoCE)
	}
	if ofi := findLibrary(loaded, "libfabric"); ofi != nil {
		providers := p.loadLibfabric(ofi)
		fabrics = append(fabrics, providerFabrics(p, providers)...)
		loaded = append(loaded, providers...)
	}
	if findLibrary(loaded, "libpsm2") != nil {
		fabrics = append(fabrics, abi.OmniPath)
	}
	return set.Sorted(fabrics)
}

// directVerbsFabrics returns the networks that an MPI reaches through libibverbs, without UCX or libfabric.
func directVerbsFabrics(p prober, library *loader.Mapping, mpi *abi.MPI) []string {
	if mpi.Family != abi.OpenMPI {
		if p.hasDeviceDrivers(library.Library("libibverbs.so.1")) {
			return []string{abi.InfiniBand, abi.RoCE}
		}
		return nil
	}

	if !p.hasWorkingVerbs(p.loadPlugins(library, openMPIComponent("mca_btl_openib.so")...)) {
		return nil
	}
	// From Open MPI 4, this component leaves InfiniBand to UCX.
	if version.Major(mpi.Version) >= 4 {
		return []string{abi.RoCE}
	}
	return []string{abi.InfiniBand, abi.RoCE}
}

// providerFabrics returns the networks that libfabric reaches, given what it and its providers load.
func providerFabrics(p prober, loaded []*loader.Mapping) []string {
	var fabrics []string
	if p.hasWorkingVerbs(loaded) && findLibrary(loaded, "librdmacm") != nil {
		fabrics = append(fabrics, abi.VerbsFabrics...)
	}
	if findLibrary(loaded, "libefa") != nil {
		fabrics = append(fabrics, abi.EFA)
	}
	if findLibrary(loaded, "libcxi") != nil {
		fabrics = append(fabrics, abi.Slingshot)
	}
	return fabrics
}

// ncclFabrics returns the networks that NCCL can use. It opens libibverbs by name. network may be nil.
func ncclFabrics(p prober, network *abi.NCCLNetwork) []string {
	var fabrics []string
	if p.hasWorkingVerbs(p.load(p.process.Locate("libibverbs.so.1"))) {
		fabrics = append(fabrics, abi.VerbsFabrics...)
	}
	for _, fabric := range abi.PluginFabrics {
		if rules.NCCLPluginWorks(network) && slices.Contains(network.Plugin.Fabrics, fabric) {
			fabrics = append(fabrics, fabric)
		}
	}
	return set.Sorted(fabrics)
}
