package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// An interfaceRange is a row of tables/nccl-interfaces.json or tables/nccl-plugins.json: the versions of NCCL's
// plugin interface that some releases of NCCL accept, or that some of aws-ofi-nccl provide. Rows are in order.
type interfaceRange struct {
	// From and To are the first and the last release. To stands for all that start with it.
	From   string `json:"from"`
	To     string `json:"to"`
	Oldest int    `json:"oldest"`
	Newest int    `json:"newest"`
	Source string `json:"source"`
}

var (
	ncclInterfaces   = mustLoadTable[interfaceRange]("nccl-interfaces.json")
	pluginInterfaces = mustLoadTable[interfaceRange]("nccl-plugins.json")
)

func (r interfaceRange) versions() []int {
	var versions []int
	for number := r.Oldest; number <= r.Newest; number++ {
		versions = append(versions, number)
	}
	return versions
}

// acceptedInterfaces returns what was measured in a copy of NCCL, or else what its release is known to accept.
// It returns nil if neither is known.
func acceptedInterfaces(library abi.NCCLLibrary) []int {
	if len(library.Interfaces) > 0 || library.Version == "" {
		return library.Interfaces
	}
	series := version.Truncate(library.Version, 2)
	for _, row := range ncclInterfaces {
		if !before(series, row.From) && !before(row.To, series) {
			return row.versions()
		}
	}
	return nil
}

// rejects reports whether a copy of NCCL is known to accept none of a plugin's interfaces.
func rejects(library abi.NCCLLibrary, provided []int) bool {
	accepted := acceptedInterfaces(library)
	return len(accepted) > 0 && !overlap(accepted, provided)
}

func anyRejects(libraries []abi.NCCLLibrary, provided []int) bool {
	return slices.ContainsFunc(libraries, func(library abi.NCCLLibrary) bool { return rejects(library, provided) })
}

func overlap(a, b []int) bool {
	return slices.ContainsFunc(a, func(number int) bool { return slices.Contains(b, number) })
}

// releasesWhere names the releases in those rows of a table that pass a test, as in "1.9.0 to 1.21.1", or returns "".
// The rows that overlap a range are adjacent, since both ends of the tables' ranges only grow.
func releasesWhere(table []interfaceRange, passes func(versions []int) bool) string {
	rows := slices.DeleteFunc(slices.Clone(table), func(row interfaceRange) bool { return !passes(row.versions()) })
	if len(rows) == 0 {
		return ""
	}
	return rows[0].From + " to " + rows[len(rows)-1].To
}

// DescribeInterfaces words some versions of NCCL's plugin interface, as in "v6 to v10" or "v2, v4".
func DescribeInterfaces(versions []int) string {
	if len(versions) == 0 {
		return "none"
	}
	first, last := versions[0], versions[len(versions)-1]
	if len(versions) > 2 && last-first == len(versions)-1 {
		return fmt.Sprintf("v%d to v%d", first, last)
	}
	names := make([]string, len(versions))
	for i, number := range versions {
		names[i] = fmt.Sprintf("v%d", number)
	}
	return strings.Join(names, ", ")
}

// NCCLPluginWorks reports whether a network's plugin loads, and no copy of NCCL is known to reject it.
func NCCLPluginWorks(network *abi.NCCLNetwork) bool {
	if network == nil || network.Plugin == nil {
		return false
	}
	plugin := network.Plugin
	return len(plugin.Lacks) == 0 && len(plugin.Interfaces) > 0 && !anyRejects(network.Libraries, plugin.Interfaces)
}

// The releases of NCCL that changed the meaning of NCCL_NET_PLUGIN. See openPluginLib in
// https://github.com/NVIDIA/nccl/blob/master/src/plugin/plugin_open.cc, and its history.
const (
	// From this release, the value X selects libnccl-net-X.so. Earlier ones ignore the variable.
	ncclWithPluginSuffix = "2.11"
	// From this one, the value is first tried as a file name.
	ncclWithPluginFile = "2.21"
	// From this one, it is a list, which may be empty.
	ncclWithPluginList = "2.27"
)

// ncclWithNetworkChoice is the first release of NCCL that reads NCCL_NET.
// See initNet in https://github.com/NVIDIA/nccl/blob/v2.10.3-1/src/init.cc.
const ncclWithNetworkChoice = "2.10"

const pluginPrefix = "libnccl-net-"

func anyBefore(libraries []abi.NCCLLibrary, release string) bool {
	isOlder := func(library abi.NCCLLibrary) bool { return before(library.Version, release) }
	return slices.ContainsFunc(libraries, isOlder)
}

// NCCLPluginFiles returns the names that the oldest of some copies of NCCL passes to dlopen, in order,
// in a process with the given variables.
func NCCLPluginFiles(libraries []abi.NCCLLibrary, variables map[string]string) []string {
	value, isSet := variables[abi.NCCLPluginVariable]
	takesList := !anyBefore(libraries, ncclWithPluginList)
	isIgnored := anyBefore(libraries, ncclWithPluginSuffix) || (value == "" && !takesList)
	if !isSet || isIgnored {
		return []string{abi.DefaultNCCLPlugin}
	}

	entries := []string{value}
	if takesList {
		entries = strings.FieldsFunc(value, func(char rune) bool { return char == ',' })
	}
	var names []string
	for _, entry := range entries {
		if !anyBefore(libraries, ncclWithPluginFile) {
			names = append(names, entry)
		}
		names = append(names, pluginPrefix+entry+".so")
	}
	return names
}

// NCCLPluginSelector returns the value of NCCL_NET_PLUGIN with which all the copies of NCCL open a library
// by its name, or "" if there is none.
func NCCLPluginSelector(libraries []abi.NCCLLibrary, name string) string {
	suffix, hasPrefix := strings.CutPrefix(name, pluginPrefix)
	suffix, hasExtension := strings.CutSuffix(suffix, ".so")
	switch {
	case hasPrefix && hasExtension && !anyBefore(libraries, ncclWithPluginSuffix):
		return suffix
	case !anyBefore(libraries, ncclWithPluginFile):
		return name
	}
	return ""
}

// A libfabricABI is a row of tables/libfabric-abis.json.
type libfabricABI struct {
	// Name is a symbol version, and Since the first release that defines it.
	Name   string `json:"name"`
	Since  string `json:"since"`
	Source string `json:"source"`
}

var libfabricABIs = mustLoadTable[libfabricABI]("libfabric-abis.json")

// libfabricSince returns the release of libfabric that added a symbol version, or "" if that is old or unknown.
func libfabricSince(name string) string {
	for _, row := range libfabricABIs {
		if row.Name == name {
			return row.Since
		}
	}
	return ""
}
