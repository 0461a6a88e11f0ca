package abi

import (
	"slices"
	"strings"

	"stackbuild/internal/abi/platform"
)

// A Site is a cluster, or one partition of it. An empty field is unknown.
type Site struct {
	// Name is SITE.PARTITION for a partition.
	Name string
	// Partition is the scheduler's name for a partition, or "".
	Partition string
	// Arch is the architecture of its processors, as `uname -m` prints it.
	Arch string
	// PageSize is the size in bytes of its kernel's memory pages.
	PageSize int
	GLIBC    string
	// CPU lists the flags of its processors, as /proc/cpuinfo names them.
	CPU []string
	// Driver is the version of NVIDIA's driver.
	Driver string
	// GPUs lists the compute capabilities of its GPUs if they are NVIDIA's.
	GPUs []int
	// AMDGPUs lists their targets if they are AMD's.
	AMDGPUs AMDTargets
	// NoGPUs is set if the site says that it has none, which differs from not saying.
	NoGPUs      bool
	GPUsPerNode int
	// Fabric is one of [Fabrics].
	Fabric string
	// Runtime is one of [Runtimes].
	Runtime string
	// Scheduler is [Slurm] or [PBS]. [Site.UsesPBS] supplies the default.
	Scheduler string
	// Launcher is one of [Launchers].
	Launcher string
	// PMI lists the plugins of its srun.
	PMI []string
	// MPI and MPIVersion describe the host's own MPI.
	MPI, MPIVersion string
	// MPILibrary is the path of the host's libmpi.
	MPILibrary string
	// MPIMode is [Hybrid], [Bind] or [Wi4MPI].
	MPIMode string
	// Wi4MPI is the version of its Wi4MPI, and Wi4MPIRoot the directory where that is installed.
	Wi4MPI, Wi4MPIRoot string
	// NCCLPlugin is the path of the host's network plugin for NCCL, or [RuntimeHook].
	NCCLPlugin string
	// Libfabric is the version of the host's libfabric, and LibfabricLibrary is its path.
	Libfabric, LibfabricLibrary string
	// Sbatch and Qsub hold extra options for the job scripts of Slurm and of PBS.
	Sbatch, Qsub []string
	// Binds lists the paths to mount in containers.
	Binds []string
	// Env holds the variables to set for jobs.
	Env map[string]string
}

// RuntimeHook is the NCCLPlugin of a site whose container runtime brings the plugin in.
const RuntimeHook = "hook"

// The schedulers.
const (
	Slurm = "slurm"
	PBS   = "pbs"
)

// The programs that start ranks.
const (
	Srun    = "srun"
	Mpirun  = "mpirun"
	Mpiexec = "mpiexec"
)

// Launchers lists the values that a site's launcher setting accepts.
var Launchers = []string{Srun, Mpirun, Mpiexec}

// UsesPBS reports whether the site's scheduler is PBS. Where the site does not name one, its other settings tell.
func (s Site) UsesPBS() bool {
	if s.Scheduler != "" {
		return s.Scheduler == PBS
	}
	if s.NeedsSrun() {
		return false
	}
	return len(s.Qsub) > 0 || s.Launcher == Mpiexec && len(s.Sbatch) == 0
}

// NeedsSrun reports whether the site's launcher or runtime works only under Slurm. Its Qsub is then unused.
func (s Site) NeedsSrun() bool { return s.Launcher == Srun || s.Runtime == ContainerEngine }

// UsesMPILauncher reports whether the site says that ranks are started by its MPI's own launcher.
func (s Site) UsesMPILauncher() bool { return s.Launcher == Mpirun || s.Launcher == Mpiexec }

// impliedBy maps a CPU flag to the later ones that no CPU has without it.
var impliedBy = map[string][]string{
	"sse4_2": {"avx", "avx2", "avx512f"},
	"avx":    {"avx2", "avx512f"},
	"f16c":   {"avx2", "avx512f"},
	"fma":    {"avx2", "avx512f"},
	"avx2":   {"avx512f"},
}

// IsX86Flag reports whether a CPU flag is one of the vector instruction sets that only x86 processors have.
func IsX86Flag(flag string) bool {
	return strings.HasPrefix(flag, "sse") || strings.HasPrefix(flag, "avx")
}

// Platform returns the site's platform, and whether it is known. If Arch is not given, the CPU flags may tell,
// or pages larger than any that x86-64 has.
func (s Site) Platform() (platform.Platform, bool) {
	switch {
	case s.Arch != "":
		return platform.Parse(s.Arch)
	case slices.ContainsFunc(s.CPU, IsX86Flag):
		return platform.AMD64, true
	case slices.Contains(s.CPU, "asimd") || s.PageSize > 4096:
		return platform.ARM64, true
	}
	return platform.Platform{}, false
}

// HasCPUFlag reports whether the site's CPUs have an instruction set of x86, or may have it because they are unknown.
// People rarely list every flag, so a later instruction set implies the earlier ones.
func (s Site) HasCPUFlag(flag string) bool {
	if known, ok := s.Platform(); ok && known != platform.AMD64 {
		return false
	}
	for _, listed := range s.CPU {
		if listed == flag || slices.Contains(impliedBy[flag], listed) {
			return true
		}
	}
	return len(s.CPU) == 0
}

// HasAMDGPUs reports whether the site's GPUs are known to be AMD's.
func (s Site) HasAMDGPUs() bool { return len(s.AMDGPUs) > 0 }

// HasNVIDIAGPUs reports whether the site's GPUs are known to be NVIDIA's.
func (s Site) HasNVIDIAGPUs() bool { return len(s.GPUs) > 0 }

// LacksNVIDIAGPUs reports whether the site is known to have none of NVIDIA's GPUs, and so no driver for them.
func (s Site) LacksNVIDIAGPUs() bool { return s.NoGPUs || s.HasAMDGPUs() }

// LacksAMDGPUs reports whether the site is known to have none of AMD's GPUs.
func (s Site) LacksAMDGPUs() bool { return s.NoGPUs || s.HasNVIDIAGPUs() }

// RunsOwnMPI reports whether jobs use the host's MPI library instead of the image's.
func (s Site) RunsOwnMPI() bool { return s.MPIMode == Bind || s.MPIMode == Wi4MPI }

// HasPartition reports whether other is a partition of s. It compares names, because the stack file
// inside an image lists partitions as sites of their own.
func (s Site) HasPartition(other Site) bool { return strings.HasPrefix(other.Name, s.Name+".") }

// HasFastFabric reports whether the site has a network that is faster than TCP over Ethernet.
func (s Site) HasFastFabric() bool { return s.Fabric != "" && s.Fabric != Ethernet }

// The kinds of network between nodes.
const (
	InfiniBand = "infiniband"
	RoCE       = "roce"
	OmniPath   = "omnipath"
	Slingshot  = "slingshot"
	EFA        = "efa"
	Ethernet   = "ethernet"
)

// Fabrics lists the values that a site's fabric setting accepts.
var Fabrics = []string{InfiniBand, RoCE, OmniPath, Slingshot, EFA, Ethernet}

// VerbsFabrics are the fabrics that libibverbs can use without any other library.
var VerbsFabrics = []string{InfiniBand, OmniPath, RoCE}

// The ways in which a site can run an image's MPI programs.
const (
	// Hybrid uses the image's own MPI under the host's launcher.
	Hybrid = "hybrid"
	// Bind puts the host's MPI in place of the image's.
	Bind = "bind"
	// Wi4MPI translates calls for the host's MPI.
	Wi4MPI = "wi4mpi"
)

// The families of MPI. Libraries of one family share an ABI.
const (
	OpenMPI = "openmpi"
	MPICH   = "mpich"
)

// MPIFamily returns the family of an MPI by its name.
func MPIFamily(name string) string {
	if name == OpenMPI || name == "hpcx" || name == "spectrum" {
		return OpenMPI
	}
	return MPICH
}
