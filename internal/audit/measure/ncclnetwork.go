package measure

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/imports"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

// describeNCCLNetwork describes the copies of NCCL among some loaded objects, and the plugin that they would open.
// It returns nil if there is no copy.
func describeNCCLNetwork(m *imports.Model, loaded []*loader.Mapping) *abi.NCCLNetwork {
	var network abi.NCCLNetwork
	var caller *loader.Mapping
	for _, object := range loaded {
		library, isNCCL := describeNCCLLibrary(m, object)
		if !isNCCL {
			continue
		}
		if caller == nil || library.Inside == "" {
			caller = object
		}
		isKnown := slices.ContainsFunc(network.Libraries, func(other abi.NCCLLibrary) bool {
			return other.Version == library.Version && other.Inside == library.Inside
		})
		if !isKnown {
			network.Libraries = append(network.Libraries, library)
		}
	}
	if caller == nil {
		return nil
	}

	network.Plugin = findNCCLPlugin(m, caller, network.Libraries)
	network.FindsCUDART = m.Combined.Locate(abi.UnversionedCUDART) != ""
	return &network
}

// describeNCCLLibrary reports false unless an object is NCCL, or has a copy of it linked in.
func describeNCCLLibrary(m *imports.Model, object *loader.Mapping) (abi.NCCLLibrary, bool) {
	library := abi.NCCLLibrary{Version: object.Banner(elffile.NCCL).Version, Interfaces: object.NCCLNet.Accepts}
	if elffile.IsNCCL(object.Soname) {
		return library, true
	}
	if library.Version == "" && len(library.Interfaces) == 0 {
		return library, false
	}

	library.Inside = path.Base(object.Real)
	if owner := m.Owner(object.Real); owner != nil {
		library.Inside = owner.Name
	}
	return library, true
}

// findNCCLPlugin returns the plugin that NCCL opens with the job's variables. If that is none, or not one
// for libfabric, it prefers one for libfabric that NCCL_NET_PLUGIN could select. It returns nil if there is neither.
func findNCCLPlugin(m *imports.Model, caller *loader.Mapping, libraries []abi.NCCLLibrary) *abi.NCCLPlugin {
	var opened *abi.NCCLPlugin
	for _, name := range rules.NCCLPluginFiles(libraries, m.Variables) {
		opened = openNCCLPlugin(m, caller, name)
		if opened != nil {
			break
		}
	}
	if opened != nil && opened.UsesLibfabric {
		return opened
	}

	for _, name := range abi.NCCLPluginNames {
		selector := rules.NCCLPluginSelector(libraries, name)
		if plugin := openNCCLPlugin(m, caller, name); plugin != nil && plugin.UsesLibfabric && selector != "" {
			plugin.Selector = selector
			return plugin
		}
	}
	return opened
}

// openNCCLPlugin describes the library that dlopen finds for a name, in a process that has imported every package.
// It returns nil if there is none.
func openNCCLPlugin(m *imports.Model, caller *loader.Mapping, name string) *abi.NCCLPlugin {
	process := m.Combined.Clone()
	load := process.OpenByName(name, caller, nil)
	if len(load.Scope) == 0 {
		return nil
	}

	library := load.Scope[0]
	plugin := &abi.NCCLPlugin{
		Path:          library.Path,
		Interfaces:    library.NCCLNet.Provides,
		UsesLibfabric: slices.ContainsFunc(library.Needed, isLibfabric),
		LibfabricABI:  neededLibfabricABI(library.Object),
		Lacks:         lacksOf(m.CheckLoad(load)),
	}
	if library.NCCLNet.IsOFI {
		plugin.Network = abi.OFINetwork
	}
	if library.NCCLNet.OpensCUDART && len(process.Clone().OpenByName(abi.UnversionedCUDART, library, nil).Scope) == 0 {
		plugin.Lacks = append(plugin.Lacks, abi.Lack{By: library.Path, Library: abi.UnversionedCUDART})
	}
	if libfabric := findLibrary(load.Scope, "libfabric"); libfabric != nil {
		p := prober{root: m.Root, process: process}
		plugin.Fabrics = set.Sorted(providerFabrics(p, p.loadLibfabric(libfabric)))
	}
	return plugin
}

func isLibfabric(soname string) bool {
	return strings.HasPrefix(soname, "libfabric.so")
}

// neededLibfabricABI returns the newest of libfabric's symbol versions that an object needs, or "".
func neededLibfabricABI(object *elffile.Object) string {
	const prefix = "FABRIC_"
	newest := ""
	for _, need := range object.Versions {
		number, isFabric := strings.CutPrefix(need.Name, prefix)
		if isFabric && isLibfabric(need.File) && version.Compare(number, newest) > 0 {
			newest = number
		}
	}
	if newest == "" {
		return ""
	}
	return prefix + newest
}

// lacksOf lists why a load fails. One missing symbol stands for all, of which there may be thousands.
func lacksOf(outcome imports.Outcome) []abi.Lack {
	var lacks []abi.Lack
	for _, missing := range outcome.Missing {
		lacks = append(lacks, abi.Lack{By: missing.By.Path, Library: missing.Name})
	}
	for _, missing := range outcome.MissingVersions {
		lacks = append(lacks, abi.Lack{By: missing.By.Path, Library: missing.From.Name(), Symbol: missing.Name})
	}
	if len(outcome.Unresolved) > 0 {
		symbol := outcome.Unresolved[0]
		lacks = append(lacks, abi.Lack{By: symbol.By.Path, Library: symbol.Version.File, Symbol: symbol.Name})
	}
	return lacks
}
