package launch

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/site/runtimes"
)

// An NCCLPlugin says how a job's NCCL gets its network plugin.
type NCCLPlugin struct {
	// UsesHook is set if the runtime brings the plugin in.
	UsesHook bool
	// Binds bring in the host's files, and LibraryDirs are where the job finds them.
	Binds       []runtimes.Bind
	LibraryDirs []string
	// Selector is the value of NCCL_NET_PLUGIN that makes NCCL open the plugin, or "" if it needs none.
	Selector string
	// Network is the value of NCCL_NET that makes NCCL fail unless it uses the plugin, or "" if that is not wanted.
	Network string
}

// slingshotVariables are the settings on which HPE, CSCS, NERSC and ALCF all agree.
// See https://github.com/HewlettPackard/shs-ccl-docs/blob/main/ccl_env.sh.
var slingshotVariables = []string{
	"FI_CXI_DISABLE_HOST_REGISTER=1", "FI_MR_CACHE_MONITOR=userfaultfd", "NCCL_NET_GDR_LEVEL=PHB",
}

// ncclVariables returns the settings for NCCL's network plugin.
func (j Job) ncclVariables() []string {
	if j.NCCL == nil {
		return nil
	}
	var variables []string
	if j.NCCL.Selector != "" {
		variables = append(variables, abi.NCCLPluginVariable+"="+j.NCCL.Selector)
	}
	if j.NCCL.Network != "" {
		variables = append(variables, abi.NCCLNetworkVariable+"="+j.NCCL.Network)
	}
	if j.Site.Fabric == abi.Slingshot {
		variables = append(variables, slingshotVariables...)
	}
	return variables
}

// oneNodeGuard returns a command that runs its arguments, without NCCL_NET if the job has only one node.
// Slurm may give such a job no access to Slingshot, and HPE warns against setting the variable there.
// Each rank decides as it starts, since a module's commands do not know the size of the job.
func (j Job) oneNodeGuard() []string {
	_, isSetBySite := j.Site.Env[abi.NCCLNetworkVariable]
	if j.NCCL == nil || j.NCCL.Network == "" || isSetBySite || j.Site.Fabric != abi.Slingshot || j.Site.UsesPBS() {
		return nil
	}

	// The step in which mpirun starts its daemons may leave out the first node, so its size says nothing.
	nodes := "${SLURM_JOB_NUM_NODES:-1}"
	if !j.hasMPI() || j.usesSrun() {
		nodes = "${SLURM_STEP_NUM_NODES:-" + nodes + "}"
	}
	return []string{"sh", "-c", `[ "` + nodes + `" != 1 ] || unset NCCL_NET; exec "$@"`, "sh"}
}
