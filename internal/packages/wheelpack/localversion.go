package wheelpack

import (
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// LocalVersion returns a PEP 440 local version that names what a package of an image was compiled against,
// such as torch2.7.1.cu126.cxx11abi1.
func LocalVersion(manifest abi.Manifest, pkg string) string {
	release := version.Public(manifest.Framework.Version)
	// The package's name is used, such as "torch" for PyTorch, as in the names of other projects' wheels.
	framework := frameworks.Get(manifest.Framework.Name).PlainPackage + release

	device := "cpu"
	if manifest.CUDA != nil {
		device = "cu" + strings.ReplaceAll(manifest.CUDA.Runtime, ".", "")
	}

	parts := []string{framework, device, "cxx11abi" + manifest.Framework.StringABI.Define()}
	if manifest.MPI != nil && usesMPI(manifest, pkg) {
		parts = append(parts, manifest.MPI.Name+version.Truncate(manifest.MPI.Version, 1))
	}
	return notAlphanumeric.ReplaceAllString(strings.ToLower(strings.Join(parts, ".")), ".")
}

func usesMPI(manifest abi.Manifest, pkg string) bool {
	return slices.ContainsFunc(manifest.Extensions, func(extension abi.Extension) bool {
		return extension.Name == pkg && slices.Contains(extension.Features, "mpi")
	})
}
