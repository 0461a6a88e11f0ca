package recipe

import (
	"cmp"
	"path"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/stack"
)

// backendSettings tell scripts/source_backend.py how to call a source's build backend.
type backendSettings struct {
	Dir         string   `json:"directory"`
	Backend     string   `json:"backend"`
	BackendPath []string `json:"backend_path"`
	// Version is given to the tools that would ask git for one, because a step's source has no .git.
	Version string `json:"version"`
}

// newBackendSettings describes the package in a subdirectory of [stack.ExtensionSource].
func newBackendSettings(metadata sdist.Metadata, subdirectory string) backendSettings {
	return backendSettings{
		Dir:         path.Join(stack.ExtensionSource, subdirectory),
		Backend:     cmp.Or(metadata.Backend, sdist.LegacyBackend),
		BackendPath: metadata.BackendPath,
		Version:     cmp.Or(metadata.Version, "0.0.0"),
	}
}
