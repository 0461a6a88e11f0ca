package elffile

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"

	"stackbuild/internal/abi"
)

// NCCLNet is the part that an object plays between NCCL and the network.
type NCCLNet struct {
	// Accepts lists the versions of the plugin interface that it looks up, if it is or holds an NCCL.
	Accepts []int `json:",omitempty"`
	// Provides lists those that it exports, if it is a plugin.
	Provides []int `json:",omitempty"`
	// IsOFI is set for a plugin that holds the name [abi.OFINetwork].
	IsOFI bool `json:",omitempty"`
	// OpensCUDART is set for a plugin that holds the name [abi.UnversionedCUDART], and calls dlopen.
	OpensCUDART bool `json:",omitempty"`
}

const (
	// netPluginSymbol is followed by the version of the interface.
	netPluginSymbol = "ncclNetPlugin_v"
	// maxNetInterface is far above any version so far. Exports can only be looked up, not listed.
	maxNetInterface = 64
)

var netPluginName = regexp.MustCompile(`^` + netPluginSymbol + `(\d{1,2})\x00`)

// providedNetInterfaces returns the versions of NCCL's plugin interface that an object exports.
func (o *Object) providedNetInterfaces() []int {
	var versions []int
	for version := range maxNetInterface {
		if o.Defines(KeyOf(netPluginSymbol+strconv.Itoa(version)), "") {
			versions = append(versions, version)
		}
	}
	return versions
}

// ncclNetSearches returns the searches that complete o.NCCLNet, whose Provides must be set.
func (o *Object) ncclNetSearches() []textSearch {
	switch {
	case len(o.NCCLNet.Provides) > 0:
		return []textSearch{o.searchPluginTexts}
	case o.importsSymbol("dlsym"):
		return []textSearch{o.searchAcceptedInterfaces}
	}
	return nil
}

func (o *Object) searchAcceptedInterfaces(window []byte, unique int) {
	for digits := range matchesAt(window, unique, netPluginSymbol, netPluginName) {
		version, _ := strconv.Atoi(digits)
		if index, isKnown := slices.BinarySearch(o.NCCLNet.Accepts, version); !isKnown {
			o.NCCLNet.Accepts = slices.Insert(o.NCCLNet.Accepts, index, version)
		}
	}
}

func (o *Object) searchPluginTexts(window []byte, _ int) {
	holds := func(text string) bool { return bytes.Contains(window, []byte(text+"\x00")) }
	if holds(abi.OFINetwork) {
		o.NCCLNet.IsOFI = true
	}
	if holds(abi.UnversionedCUDART) && o.importsSymbol("dlopen") {
		o.NCCLNet.OpensCUDART = true
	}
}

func (o *Object) importsSymbol(name string) bool {
	return slices.ContainsFunc(o.Imports, func(symbol Import) bool { return symbol.Name == name })
}
