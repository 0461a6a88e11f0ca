package recipe

import (
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/plan"
	"stackbuild/test/check"
)

func TestOnlyCUDAImagesLookForGKEsDriver(t *testing.T) {
	libraryPath := func(cuda *plan.CUDA, baseEnv ...string) string {
		build := plan.Build{CUDA: cuda}
		build.Wheel.Name = frameworks.MXNet
		return environ.Parse(defaultEnv(build, &abi.Image{Env: baseEnv}))["LD_LIBRARY_PATH"]
	}
	check.Equal(t, libraryPath(nil), "")
	check.Equal(t, libraryPath(&plan.CUDA{}), "/usr/local/nvidia/lib64")
	check.Equal(t, libraryPath(&plan.CUDA{}, "LD_LIBRARY_PATH=/base"), "/base:/usr/local/nvidia/lib64")

	const ofNVIDIAsImages = "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
	check.Equal(t, libraryPath(&plan.CUDA{}, "LD_LIBRARY_PATH="+ofNVIDIAsImages), ofNVIDIAsImages)
}
