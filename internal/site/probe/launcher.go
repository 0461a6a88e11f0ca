package probe

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
)

var (
	// listedPlugin matches "srun: mpi/pmi2", "srun: pmi2", or in recent releases of Slurm, the name after a tab.
	listedPlugin = regexp.MustCompile(
		`(?m)^(?:srun:)?[ \t]*(?:mpi/)?(pmix|pmi2|cray_shasta|none)(?:_v\d+)?[ \t\r]*$`)
	pluginFailed = regexp.MustCompile(`(?i)invalid MPI type|can ?not load PMIx|cannot create (mpi )?context for mpi/`)
)

// userSettings are the variables of Slurm that people set. The others describe the job that a process is in.
var userSettings = []string{
	"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_ACCOUNT", "SLURM_QOS", "SLURM_RESERVATION",
}

// envOutsideJob returns an environment in which srun asks for a new job.
// With a job's variables it would start a step in that job, whatever partition it is given.
func (m Machine) envOutsideJob() []string {
	return slices.DeleteFunc(slices.Clone(m.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isSlurms := strings.HasPrefix(name, "SLURM_") || name == "SLURMD_NODENAME"
		return isSlurms && !slices.Contains(userSettings, name)
	})
}

// hasPBS reports whether the node belongs to a PBS cluster. Slurm, Torque and Grid Engine can have a qsub too,
// but not its configuration file.
func (m Machine) hasPBS() bool {
	isConfigured := exists(cmp.Or(m.getenv("PBS_CONF_FILE"), m.path("/etc/pbs.conf")))
	return isConfigured && (m.hasProgram("qsub") || m.isInPBSJob())
}

func (m Machine) isInPBSJob() bool {
	return m.getenv("PBS_ENVIRONMENT") != ""
}

// mayBeLoginNode reports whether the node has a scheduler, and that did not start this process.
// That is also true in salloc's shell, which has a job but stays on the login node.
func (m Machine) mayBeLoginNode() bool {
	isInJob := m.getenv("SLURMD_NODENAME") != "" || m.isInPBSJob()
	return (m.hasProgram("srun") || m.hasPBS()) && !isInJob
}

// detectLauncher finds the scheduler too. Where both are installed, PBS counts if this is its job or srun fails.
func (m Machine) detectLauncher(ctx context.Context) Block {
	if m.hasProgram("srun") && (!m.hasPBS() || !m.isInPBSJob()) {
		if block := m.detectSrun(ctx); block.Launcher != "" || !m.hasPBS() {
			return block
		}
	}

	var block Block
	switch {
	case m.hasPBS():
		return m.detectPBSLauncher()
	case m.hasProgram(abi.Mpirun) || m.hasProgram(abi.Mpiexec):
		block.Launcher = abi.Mpirun
	default:
		block.note("launcher", "there is no srun, mpirun or mpiexec on PATH")
	}
	return block
}

// detectPBSLauncher finds the launcher of the site's MPI, since PBS has none of its own.
func (m Machine) detectPBSLauncher() Block {
	block := Block{Fields: Fields{Scheduler: abi.PBS}}
	mpiexec := m.findProgram(abi.Mpiexec)
	switch {
	case mpiexec != "":
		block.Launcher = abi.Mpiexec
		if strings.Contains(resolveLinks(mpiexec), "/pals/") {
			block.note("launcher", `this is PALS, which is made for Cray MPICH; add mpi_mode = "bind" if jobs use MPI`)
		}
	case m.hasProgram(abi.Mpirun):
		block.Launcher = abi.Mpirun
	default:
		block.note("launcher", "there is no mpiexec or mpirun on PATH; load an MPI's module and probe again")
	}
	return block
}

// detectSrun finds out whether srun works, and which MPI plugins it has.
func (m Machine) detectSrun(ctx context.Context) Block {
	output, err := m.run(ctx, "srun", "--mpi=list")
	var plugins []string
	for _, match := range listedPlugin.FindAllStringSubmatch(output, -1) {
		plugins = append(plugins, match[1])
	}

	var block Block
	if len(plugins) == 0 && err != nil {
		block.note("launcher", "%v", err)
		return block
	}
	block.Launcher = abi.Srun
	if len(plugins) == 0 {
		block.note("pmi", "`srun --mpi=list` names no plugin that is known")
		return block
	}

	unusable := []string{"none"}
	if slices.Contains(plugins, "pmix") {
		// The list shows pmix even if its library is missing, so try it. srun loads the plugin
		// before it asks for a job, which means that a refusal of the job says nothing against the plugin.
		output, err := m.run(ctx, "srun", "--mpi=pmix", "--test-only", "true")
		if pluginFailed.MatchString(output) {
			unusable = append(unusable, "pmix")
			block.note("pmi", "srun lists pmix but cannot load it; "+
				"it needs the unversioned libpmix.so, of PMIx's development package")
		} else if errors.As(err, new(timeoutError)) {
			block.note("pmi", "pmix is listed, but whether it loads is not known: %v", err)
		}
	}

	block.PMI = slices.DeleteFunc(set.Sorted(plugins), func(name string) bool {
		return slices.Contains(unusable, name)
	})
	if len(block.PMI) == 0 {
		// An empty list would mean that the plugins are not known.
		block.PMI = []string{"none"}
	}
	return block
}
