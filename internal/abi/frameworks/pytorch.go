package frameworks

import (
	"regexp"

	"stackbuild/internal/base/version"
)

// PyTorch is the name of PyTorch.
const PyTorch = "pytorch"

func init() {
	register(Spec{
		Name:           PyTorch,
		Title:          "PyTorch",
		ImportName:     "torch",
		Packages:       regexp.MustCompile(`^torch$`),
		PlainPackage:   "torch",
		CommonPackages: []string{"torch"},
		Requires:       []string{"cffi"},
		OldestRelease:  "1.2",
		BuildMinutes:   3,
		Native: Native{
			Libraries: regexp.MustCompile(`^lib(c10|torch)(_cpu|_cuda\w*|_hip|_python)?\.so`),
			Symbols:   regexp.MustCompile(`^(aoti_torch_|_Z(T[VIS])?NK?(3c10|2at|5torch|6caffe2))`),
			// The other modules are larger, and optional.
			MainModulePrefix: "_C.",
			LibraryDir:       "torch/lib",
			HeaderDirs:       []string{"torch/include", "torch/include/torch/csrc/api/include"},
			BuildInfoFiles: []string{
				"torch/include/ATen/ATen.h",
				"torch/include/c10/util/C++17.h",
				"torch/version.py",
			},
			BuildScript: regexp.MustCompile(
				`torch\.utils(\.| import .*)cpp_extension|torch\.utils\.cmake_prefix_path|` +
					`(?i:find_package)\s*\(\s*Torch\b`),
			LinkFlag: func(string) string { return "-lc10" },
			LinkCheck: `#include <c10/core/Device.h>
int main() { return c10::DeviceTypeName(c10::DeviceType::CPU) != "CPU"; }
`,
		},
		CUDA: CUDA{BringsLibraries: true, IncludesMathHeaders: true},
		Horovod: &HorovodBinding{
			CMakeModule:      "FindPytorch",
			CompilerMemoryKB: 2_500_000,
			OldestRelease: func(horovod string) string {
				// The CMake files of 0.24 still accept PyTorch 1.2, but its source calls floor_divide_, from 1.5.
				if version.Compare(horovod, "0.24") < 0 {
					return "1.2"
				}
				return "1.5"
			},
		},
	})
}

// HasTorchrun reports whether a release of a framework comes with the torchrun launcher.
func HasTorchrun(framework, release string) bool {
	return framework == PyTorch && version.Compare(release, "1.10") >= 0
}
