package textfmt

import (
	"cmp"

	"stackbuild/internal/abi"
)

// addHardwareRows adds a manifest's rows about AMD's GPUs and about page sizes.
func addHardwareRows(m abi.Manifest, row rowWriter) {
	if m.ROCm != nil {
		row("rocm", "HIP %s", orUnknown(m.ROCm.Runtime))
		for _, part := range m.ROCm.Parts {
			var unread string
			if part.Incomplete {
				unread = "; others could not be read"
			}
			row("gpus", "%s: kernels for %s%s", part.Title(), cmp.Or(part.Targets.String(), "none"), unread)
		}
	}
	for _, file := range m.SmallPageFiles {
		row("pages", "%s is linked for pages of %d KiB", file.Path, file.Limits.Declared>>10)
	}
}
