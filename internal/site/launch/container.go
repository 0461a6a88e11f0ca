package launch

import (
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/site/runtimes"
)

// ContainerCommand returns the command line that enters the image or the environment, with no launcher.
// The caller appends the program to run.
func (j Job) ContainerCommand() []string {
	if j.Prefix == "" {
		return slices.Concat(runtimes.Of(j.Site).Command(j.container()), j.oneNodeGuard())
	}

	settings := j.Settings()
	if j.HostMPI != nil && len(j.HostMPI.Preload) > 0 {
		settings = append(settings, "LD_PRELOAD="+strings.Join(j.HostMPI.Preload, ":"))
	}
	return slices.Concat(j.enterEnvironment(), envCommand(settings), j.oneNodeGuard())
}

// enterEnvironment returns the command line that runs a program of the environment, as it was audited.
func (j Job) enterEnvironment() []string {
	return append(envCommand(j.Variables), "sh", "-c", `PATH=$0:$PATH exec "$@"`, path.Join(j.Prefix, "bin"))
}

// envCommand returns the command that sets some variables for another, or nil if there are none.
func envCommand(variables []string) []string {
	if len(variables) == 0 {
		return nil
	}
	return append([]string{"env"}, variables...)
}

// containerUnderSrun returns what takes the place of ContainerCommand after srun's options.
func (j Job) containerUnderSrun() []string {
	if j.Prefix != "" {
		return j.ContainerCommand()
	}
	return slices.Concat(runtimes.Of(j.Site).SrunArgs(j.container()), j.oneNodeGuard())
}

// container describes what the job needs of the site's runtime.
func (j Job) container() runtimes.Container {
	container := runtimes.Container{
		Image:         j.Image,
		Binds:         j.Binds(),
		Variables:     j.variables(),
		LibraryPath:   environ.JoinPath(j.addedLibraryPaths()...),
		NeedsGPUs:     j.mayUseCUDA(),
		NeedsAMDGPUs:  j.mayUseROCm(),
		HasNoGPUs:     j.Site.LacksNVIDIAGPUs(),
		UsesHostMPI:   j.HostMPI != nil,
		NeedsMPIHook:  j.usesMPIHook(),
		NeedsNCCLHook: j.NCCL != nil && j.NCCL.UsesHook,
		HasNCCLPlugin: j.NCCL != nil && !j.NCCL.UsesHook,
	}
	if j.HostMPI != nil {
		container.Preload = j.HostMPI.Preload
	}
	if j.Site.HasFastFabric() {
		container.Fabric = j.Site.Fabric
	}
	return container
}

// mayUseCUDA reports whether the image can use NVIDIA's GPUs, and the site may have some.
func (j Job) mayUseCUDA() bool {
	return j.Manifest.CUDA != nil && !j.Site.LacksNVIDIAGPUs()
}

// mayUseROCm reports whether the image can use AMD's GPUs, and the site may have some.
func (j Job) mayUseROCm() bool {
	return j.Manifest.ROCm != nil && !j.Site.LacksAMDGPUs()
}

// usesMPIHook reports whether the runtime is to bring in the host's MPI, which it does only where the binds do not.
func (j Job) usesMPIHook() bool {
	return j.hasMPI() && j.Site.MPIMode == abi.Bind && j.HostMPI == nil &&
		runtimes.Of(j.Site).HasMPIHook(j.Manifest.MPI.Family)
}

// Binds returns the site's binds, and then those of the launcher, the host's MPI and NCCL's plugin.
// Where two have one target, the first wins. An environment has none.
func (j Job) Binds() []runtimes.Bind {
	if j.Prefix != "" {
		return nil
	}

	var binds []runtimes.Bind
	for _, text := range j.Site.Binds {
		binds = append(binds, runtimes.ParseBind(text))
	}
	var added []runtimes.Bind
	if dir := j.LauncherDir(); dir != "" {
		added = append(added, runtimes.InPlace(dir))
	}
	if j.HostMPI != nil {
		added = slices.Concat(added, j.HostMPI.Binds)
	}
	if j.NCCL != nil {
		added = slices.Concat(added, j.NCCL.Binds)
	}
	for _, bind := range added {
		binds = runtimes.AddBind(binds, bind)
	}
	return binds
}
