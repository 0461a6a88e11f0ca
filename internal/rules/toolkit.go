package rules

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A ToolkitNeed says what a CUDA toolkit of the user's would have to suit.
type ToolkitNeed struct {
	// Runtime is the CUDA release of the framework's wheel.
	Runtime string
	Sites   []abi.Site
	// GPUs are those to compile for besides the sites'.
	GPUs []int
	// SameMajor is set if a toolkit of a later major release than Runtime would be rejected.
	SameMajor bool
}

// Fix returns the advice to give a toolkit. It names the wheel's own release if that suits, and the newest release
// that suits if that is of a later major release, which is easier to come by.
func (n ToolkitNeed) Fix() string {
	var newest string
	for _, release := range cudaReleases {
		isLater := version.Compare(release.Version, n.Runtime) > 0
		isAllowed := !n.SameMajor || version.Major(release.Version) == version.Major(n.Runtime)
		// A later nvcc that is packaged needs no toolkit.
		isUnpackaged := version.Major(release.Version) <= max(11, version.Major(n.Runtime))
		if isLater && isAllowed && isUnpackaged && n.isMetBy(release.Version) {
			newest = release.Version
		}
	}

	releases := n.Runtime
	switch {
	case newest == "":
	case !n.isMetBy(n.Runtime):
		releases = newest
	case version.Major(newest) > version.Major(n.Runtime):
		releases += " or " + newest
	}
	return "give a CUDA " + releases + " toolkit in cuda.toolkit (a directory, an image, or NVIDIA's archives or " +
		".run file), with no cuda.nvcc"
}

// isMetBy reports whether every driver runs what an nvcc compiles, and every GPU can get compiled kernels from it.
// PTX does not count, since an older driver cannot compile that of a newer nvcc.
func (n ToolkitNeed) isMetBy(nvcc string) bool {
	release, _ := LookUpCUDA(nvcc)
	gpus := slices.Clone(n.GPUs)
	for _, site := range n.Sites {
		if certainlyBefore(site.Driver, release.MinDriver) {
			return false
		}
		gpus = append(gpus, site.GPUs...)
	}
	compiled := abi.GPUCode{Architectures: release.GPUs}
	return !slices.ContainsFunc(gpus, func(gpu int) bool { return !compiled.RunsOn(gpu) })
}
