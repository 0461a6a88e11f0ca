//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/site/hostplugin/plugintest"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

func TestAModuleBindsTheHostsPluginAsCheckDoes(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	tree := layer.NewTree("")
	for name, content := range plugintest.TorchImage() {
		tree.PutBytes("/"+name, 0o755, content)
	}
	a.SaveImage(t, harness.NewImage(t, ocispec.ImageConfig{Env: []string{"PATH=/opt/env/bin"}}, tree), "images", "torch")

	for name, content := range plugintest.LibfabricIn("ofi/lib", "FABRIC_1.7", "libcxi.so.1") {
		a.Write(t, name, string(content))
	}
	const plugin = "ofi/lib/libnccl-net.so"
	a.Write(t, plugin, string(plugintest.OFIPlugin(6, 12).Bytes()))
	site := a.WriteSite(t, "topaz", `fabric = "slingshot"`, `launcher = "srun"`,
		fmt.Sprintf("nccl_plugin = %q", a.Path(plugin)), `env = { NCCL_CROSS_NIC = "1" }`)

	a.PinAs(t, "oci:images:torch", "base", "--install", "sw").Expect(0, ": pinned")
	command := harness.Glob(a.Path("sw/commands/*/python"))[0]
	installed := harness.ReadFile(command)
	for _, text := range []string{installed, a.Check(t, 0, "oci:images:torch", "--site", site).Sites[0].Launch} {
		check.Contains(t, text, a.Path(plugin)+":/opt/host-mpi/libnccl-net-host.so:ro", "LD_LIBRARY_PATH=/opt/host-mpi",
			"NCCL_NET_PLUGIN=host", "NCCL_NET=AWS Libfabric", "NCCL_CROSS_NIC=1")
	}

	// The recorded manifest cannot show that the host's plugin has changed.
	a.Write(t, plugin, string(plugintest.OFIPlugin(2, 5).Bytes()))
	const reason = "site-nccl-plugin"
	a.Start(t, "check", "oci:images:torch", "--site", site).Expect(errkind.ExitRejected, reason)
	a.Pin(t, "--install", "sw").Expect(errkind.ExitRejected, reason, "the modules of base are as they were")
	check.Equal(t, harness.ReadFile(command), installed)
}
