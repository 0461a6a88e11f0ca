package compare

import (
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func TestAPluginThatNCCLRejectsBreaksTheFabric(t *testing.T) {
	withPlugin := func(interfaces ...int) Contents {
		contents := gpuImage()
		contents.Manifest.NCCLNetwork = &abi.NCCLNetwork{
			Libraries: []abi.NCCLLibrary{{Version: "2.14.3"}},
			Plugin:    &abi.NCCLPlugin{Path: "/lib/libnccl-net.so", Interfaces: interfaces, Fabrics: []string{abi.EFA}},
		}
		return contents
	}

	const broken = "nccl_network.plugin.fabrics " + string(Breaking)
	if got := effects(Images(withPlugin(6), withPlugin(7))); !strings.Contains(got, broken) {
		t.Error(got)
	}
	if got := effects(Images(withPlugin(6), withPlugin(6, 7))); strings.Contains(got, string(Breaking)) {
		t.Error(got)
	}
}
