package rules

import (
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// A torchBuild is a row of tables/torch-builds.json: a build that PyTorch's own index has of some releases, for an
// older CUDA than the default index has. The rows are sorted newest first.
type torchBuild struct {
	CUDA     string             `json:"cuda"`
	Releases version.Constraint `json:"releases"`
	GPUs     []int              `json:"gpus"`
	Source   string             `json:"source"`
}

var torchBuilds = mustLoadTable[torchBuild]("torch-builds.json")

// BuildForOlderCUDA returns a build of the same release as a wheel, such as 2.5.1+cu118, that is for an older CUDA
// and suits the sites. It returns false if none is known.
func BuildForOlderCUDA(wheel abi.Wheel, sites []abi.Site) (abi.Framework, bool) {
	if wheel.Name != frameworks.PyTorch || wheel.CUDA == "" {
		return abi.Framework{}, false
	}
	public := version.Public(wheel.Version)
	for _, row := range torchBuilds {
		build := abi.Wheel{CUDA: row.CUDA, GPUCode: abi.GPUCode{Architectures: row.GPUs}}
		if before(row.CUDA, wheel.CUDA) && row.Releases.Allows(public) && SuitsSites(build, sites) {
			labelled := public + "+cu" + strings.ReplaceAll(row.CUDA, ".", "")
			return abi.Framework{Name: wheel.Name, Package: wheel.Package, Version: labelled}, true
		}
	}
	return abi.Framework{}, false
}
