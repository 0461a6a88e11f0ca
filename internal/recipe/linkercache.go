package recipe

import (
	"slices"
	"strings"

	"stackbuild/internal/plan"
)

func linkerCacheOf(_ plan.Build, root []string) Step {
	return Step{
		Name: linkerCacheStep, Title: "make the linker cache",
		// These hold no library that it lists.
		Root: slices.DeleteFunc(slices.Clone(root), func(name string) bool {
			return strings.HasSuffix(name, "-bytecode") || slices.Contains([]string{horovodStep, "selftest", constraintsLayer, "cuda-wheels", "toolchain", "jit"}, name)
		}),
		Scripts: scripts("linker-cache.sh"), Command: []string{"/bin/sh", "/recipe/linker-cache.sh"}, Env: stepEnv(),
	}
}
