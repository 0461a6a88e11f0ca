package rules

import (
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/test/check"
)

func TestEachReleaseOfNCCLReadsThePluginVariableInItsOwnWay(t *testing.T) {
	for _, test := range []struct {
		release, value string
		want           []string
	}{
		{release: "2.10.3", value: "ofi", want: []string{"libnccl-net.so"}},
		{release: "2.14.3", value: "ofi", want: []string{"libnccl-net-ofi.so"}},
		{release: "2.14.3", value: "", want: []string{"libnccl-net.so"}},
		{release: "2.21.5", value: "ofi", want: []string{"ofi", "libnccl-net-ofi.so"}},
		{release: "2.27.7", value: "a,b", want: []string{"a", "libnccl-net-a.so", "b", "libnccl-net-b.so"}},
		{release: "2.27.7", value: ""},
	} {
		libraries := []abi.NCCLLibrary{{Version: test.release}}
		check.Equal(t, NCCLPluginFiles(libraries, map[string]string{abi.NCCLPluginVariable: test.value}), test.want)
	}
}

func TestASelectorSuitsEveryCopyOfNCCL(t *testing.T) {
	recent := []abi.NCCLLibrary{{Version: "2.26.2"}}
	check.Equal(t, NCCLPluginSelector(recent, "libnccl-net-ofi.so"), "ofi")
	check.Equal(t, NCCLPluginSelector(recent, "plugin.so"), "plugin.so")

	withOld := append(recent, abi.NCCLLibrary{Version: "2.10.3", Inside: "torch"})
	check.Equal(t, NCCLPluginSelector(withOld, "libnccl-net-ofi.so"), "")
}

func TestAPluginMustSuitEveryCopyOfNCCL(t *testing.T) {
	network := &abi.NCCLNetwork{
		Libraries: []abi.NCCLLibrary{{Version: "2.14.3"}},
		Plugin:    &abi.NCCLPlugin{Interfaces: []int{6, 7}},
	}
	check.Equal(t, NCCLPluginWorks(network), true)

	network.Libraries = append(network.Libraries, abi.NCCLLibrary{Version: "2.10.3", Inside: "torch"})
	check.Equal(t, NCCLPluginWorks(network), false)
}
