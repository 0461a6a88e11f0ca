package measure

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/imports"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/rules"
)

// findCompat returns the image's forward-compatibility driver, or nil if it has none or nothing would select it.
func findCompat(m *imports.Model) *abi.CompatDriver {
	isSelector := func(library *loader.Mapping) bool { return library.Path == abi.CompatSelector }
	if abi.DisablesCompat(m.Variables) || !slices.ContainsFunc(m.Startup.Process.Mappings, isSelector) {
		return nil
	}
	for _, release := range rules.CompatReleases {
		if m.Root.Object(abi.CompatDir + "/libcuda.so." + release.Version).Usable() {
			return &release.CompatDriver
		}
	}
	return nil
}
