//go:build gpu

package gpu

import (
	"os"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/base/set"
	"stackbuild/internal/site/probe"
	"stackbuild/test/check"
)

func probeThisMachine(t *testing.T) probe.Block {
	t.Helper()
	site, err := probe.Run(t.Context(), "here", probe.Jobs{Wait: time.Minute})
	check.NoError(t, err)
	return site
}

func TestProbeAgreesWithNvidiaSMI(t *testing.T) {
	listed := capabilities(t)
	site := probeThisMachine(t)
	t.Logf("probe wrote:\n%s", site.HCL())

	check.Equal(t, site.Driver, askNvidiaSMI(t, "driver_version")[0])
	check.Equal(t, site.GPUs, set.Sorted(listed))

	// In a job or a container, the kernel may list GPUs that nvidia-smi does not. A sandbox may have no such list.
	ofKernel, _ := os.ReadDir("/proc/driver/nvidia/gpus")
	check.Equal(t, site.GPUsPerNode, max(len(listed), len(ofKernel)))

	if note := site.Notes["gpus"]; strings.Contains(note, "by name alone") {
		t.Errorf("nvidia-smi gives the capabilities, and probe says: %s", note)
	}
}
