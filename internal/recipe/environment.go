package recipe

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/plan"
)

// defaultEnv returns an image's variables, before the stack and its conda packages set any.
// base is the user's base image, or nil.
func defaultEnv(build plan.Build, base *abi.Image) []string {
	env := map[string]string{"PATH": defaultPATH, "LANG": "C.UTF-8"}
	if base != nil {
		for name, value := range environ.Parse(withoutPythonPaths(base.Env)) {
			if name == "PATH" {
				value = stackPrefix + "/bin:" + value
			}
			env[name] = value
		}
	}

	// Packages in a mounted home directory must not shadow those that were tested.
	env["PYTHONNOUSERSITE"] = "1"
	env["PIP_CONSTRAINT"] = constraintsPath
	env["UV_CONSTRAINT"] = constraintsPath
	if build.MPI != nil && build.MPI.Name == abi.OpenMPI {
		// Docker and Podman run as root by default.
		env["OMPI_ALLOW_RUN_AS_ROOT"] = "1"
		env["OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"] = "1"
	}
	if build.CUDA != nil {
		env["NVIDIA_VISIBLE_DEVICES"] = "all"
		env["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
		env["LD_LIBRARY_PATH"] = withGKEDriver(env["LD_LIBRARY_PATH"])
	}
	maps.Copy(env, tritonEnv(build))
	if enablesUCX(build) {
		// This replaces conda-forge's setting of ^ucx. "ucx,ob1" would not do: Open MPI then tries only UCX,
		// and fails on a node with no fabric.
		env["OMPI_MCA_pml"] = "^monitoring"
	}
	return setVariables(nil, env)
}

// gkeDriverDir is where Google Kubernetes Engine mounts the GPU driver. It does not update the linker cache.
const gkeDriverDir = "/usr/local/nvidia/lib64"

// withGKEDriver puts gkeDriverDir at the end of a library path that lacks it.
func withGKEDriver(libraryPath string) string {
	switch {
	case libraryPath == "":
		return gkeDriverDir
	case slices.Contains(strings.Split(libraryPath, ":"), gkeDriverDir):
		return libraryPath
	default:
		return libraryPath + ":" + gkeDriverDir
	}
}

// setVariables returns a list of NAME=VALUE with some variables added or replaced, sorted by name.
func setVariables(list []string, values map[string]string) []string {
	env := environ.Parse(list)
	maps.Copy(env, values)

	var sorted []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		sorted = append(sorted, name+"="+env[name])
	}
	return sorted
}

// withoutPythonPaths drops PYTHONPATH and PYTHONHOME from the variables of a user's image.
// They would make the stack's Python load the modules of that image's Python.
func withoutPythonPaths(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		return strings.HasPrefix(variable, "PYTHONPATH=") || strings.HasPrefix(variable, "PYTHONHOME=")
	})
}
