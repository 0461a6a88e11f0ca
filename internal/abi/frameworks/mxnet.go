package frameworks

import (
	"regexp"

	"stackbuild/internal/base/version"
)

// MXNet is the name of Apache MXNet.
const MXNet = "mxnet"

func init() {
	register(Spec{
		Name:           MXNet,
		Title:          "MXNet",
		ImportName:     "mxnet",
		Packages:       regexp.MustCompile(`^mxnet(-native|-mkl|-cu\d+(mkl)?)?$`),
		PlainPackage:   "mxnet",
		CommonPackages: []string{"mxnet", "mxnet-cu102"},
		OldestRelease:  "1.4",
		// MXNet 2 never left beta.
		HasUsedPrereleases: true,
		BuildMinutes:       1,
		Native: Native{
			Libraries:   regexp.MustCompile(`^libmxnet\.so`),
			Symbols:     regexp.MustCompile(`^_Z(T[VIS])?NK?(5mxnet|4nnvm)`),
			LibraryDir:  "mxnet",
			HeaderDirs:  []string{"mxnet/include"},
			BuildScript: regexp.MustCompile(`\b(mx|mxnet)\.libinfo\b|(?i:find_package\s*\(\s*MXNet)\b`),
			LinkFlag:    func(string) string { return "-lmxnet" },
			LinkCheck: `#include <mxnet/c_api.h>
int main() {
  int version = 0;
  return MXGetVersion(&version) != 0 || version < 10000;
}
`,
		},
		CUDA: CUDA{LinksDriver: true, IncludesMathHeaders: true},
		Horovod: &HorovodBinding{
			CMakeModule:      "FindMxnet",
			CompilerMemoryKB: 1_500_000,
			AlwaysUsesCUDA:   true,
			OldestRelease: func(horovod string) string {
				if version.Compare(horovod, "0.25") < 0 {
					return "1.4.0"
				}
				return "1.4.1"
			},
		},
	})
}
