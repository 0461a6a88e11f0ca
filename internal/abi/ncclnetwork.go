package abi

import "slices"

// The variables with which NCCL chooses its network.
const (
	// NCCLPluginVariable selects the file that NCCL opens in place of [DefaultNCCLPlugin].
	NCCLPluginVariable = "NCCL_NET_PLUGIN"
	// NCCLNetworkVariable names the only network that NCCL may use.
	NCCLNetworkVariable = "NCCL_NET"
)

// DefaultNCCLPlugin is the library that NCCL opens unless it is told otherwise.
const DefaultNCCLPlugin = "libnccl-net.so"

// NCCLPluginNames are the names under which aws-ofi-nccl is installed, in order of preference.
var NCCLPluginNames = []string{DefaultNCCLPlugin, "libnccl-net-ofi.so", "libnccl-net-aws-ofi.so"}

// OFINetwork is the name of aws-ofi-nccl's network that all of its releases answer to.
const OFINetwork = "AWS Libfabric"

// Libfabric is the soname of the library through which that plugin reaches a fabric.
const Libfabric = "libfabric.so.1"

// UnversionedCUDART is the name by which some builds of that plugin open CUDA's runtime.
const UnversionedCUDART = "libcudart.so"

// NCCLNetwork describes what NCCL can use to reach other nodes on EFA and Slingshot.
type NCCLNetwork struct {
	// Libraries are the copies of NCCL that a job loads. Each opens the plugin by itself.
	Libraries []NCCLLibrary `json:"libraries"`
	Plugin    *NCCLPlugin   `json:"plugin,omitempty"`
	// FindsCUDART is set if the loader finds [UnversionedCUDART].
	FindsCUDART bool `json:"finds_libcudart"`
}

// An NCCLLibrary is one copy of NCCL.
type NCCLLibrary struct {
	Version string `json:"version"`
	// Inside names the package that it is statically linked into. It is empty for the shared library.
	Inside string `json:"inside,omitempty"`
	// Interfaces are the versions of the plugin interface that it accepts, in order. It is empty if unknown.
	Interfaces []int `json:"interfaces,omitempty"`
}

// An NCCLPlugin is a library through which NCCL reaches a network.
type NCCLPlugin struct {
	Path string `json:"path"`
	// Selector is the value that NCCL_NET_PLUGIN must be given, or "" if NCCL finds the plugin as it is.
	Selector string `json:"selector,omitempty"`
	// Interfaces are the versions of the plugin interface that it provides, in order.
	Interfaces []int `json:"interfaces,omitempty"`
	// Network is [OFINetwork] if the plugin answers to that name.
	Network string `json:"network,omitempty"`
	// UsesLibfabric is set if it needs libfabric, and LibfabricABI is the newest symbol version that it needs of that.
	UsesLibfabric bool   `json:"uses_libfabric,omitempty"`
	LibfabricABI  string `json:"libfabric_abi,omitempty"`
	// Fabrics are the networks for which its libfabric has a provider that loads.
	Fabrics []string `json:"fabrics,omitempty"`
	// Lacks lists what keeps it from loading.
	Lacks []Lack `json:"lacks,omitempty"`
}

// A Lack is something that a library needs and does not get.
type Lack struct {
	// By is the path of the file that needs it.
	By string `json:"by"`
	// Library is the soname that is missing, or that is found without the Symbol. It is empty if unknown.
	Library string `json:"library,omitempty"`
	// Symbol is a symbol version or a symbol. It is empty if the whole library is missing.
	Symbol string `json:"symbol,omitempty"`
}

// String names what is lacking, as in "FABRIC_1.8 of libfabric.so.1".
func (l Lack) String() string {
	if l.Symbol == "" || l.Library == "" {
		return l.Symbol + l.Library
	}
	return l.Symbol + " of " + l.Library
}

// NCCLLibraries returns the copies of NCCL that a job loads. Where a manifest is only predicted or is from
// release 0.1.0, it is the one that the manifest's NCCL describes.
func (m Manifest) NCCLLibraries() []NCCLLibrary {
	switch {
	case m.NCCLNetwork != nil:
		return m.NCCLNetwork.Libraries
	case m.NCCL != nil:
		return []NCCLLibrary{{Version: m.NCCL.Version}}
	}
	return nil
}

// NCCLPlugin returns the image's own plugin, or nil.
func (m Manifest) NCCLPlugin() *NCCLPlugin {
	if m.NCCLNetwork == nil {
		return nil
	}
	return m.NCCLNetwork.Plugin
}

// PluginFabrics are the fabrics that NCCL can use only through a plugin.
var PluginFabrics = []string{EFA, Slingshot}

// NeedsNCCLPlugin reports whether the site's fabric is one of [PluginFabrics].
func (s Site) NeedsNCCLPlugin() bool { return slices.Contains(PluginFabrics, s.Fabric) }

// NamesNCCLPlugin reports whether the site gives the path of the host's plugin.
func (s Site) NamesNCCLPlugin() bool { return s.NCCLPlugin != "" && s.NCCLPlugin != RuntimeHook }
