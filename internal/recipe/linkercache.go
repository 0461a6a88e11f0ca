package recipe

import (
	"slices"

	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// addLinkerCache adds the image's last layer. root is the finished filesystem without it, and the result has it too.
func (b *builder) addLinkerCache(root []Name) []Name {
	b.addImageStep(b.onFinishedImage(newLinkerCacheStep(b.build), root, librariesOnly))
	return append(slices.Clone(root), linkerCacheStep)
}

// newLinkerCacheStep runs ldconfig. The caller gives it a root.
func newLinkerCacheStep(build plan.Build) Step {
	env := stepEnv()
	hasCUDALibrary := slices.ContainsFunc(build.Declared.Libraries, stack.Library.NeedsCUDA)
	// A vendor image has its own settings for the linker.
	if build.CUDA != nil && build.Vendor == nil && (frameworkOf(build).CUDA.OpensBySoname || hasCUDALibrary) {
		// Some releases of TensorFlow, for example, leave NVIDIA's wheels off their RUNPATH.
		// They then run on the CPU unless the cache lists the wheels' libraries. A library block finds them only there.
		env = append(env, "NVIDIA_WHEELS="+nvidiaWheelsDir(build))
	}

	return Step{
		Name:    linkerCacheStep,
		Title:   "make the linker cache",
		Scripts: scripts("linker-cache.sh"),
		Command: []string{"/bin/sh", "/recipe/linker-cache.sh"},
		Env:     env,
	}
}
