package launch

import (
	"slices"
	"strconv"
	"strings"

	"stackbuild/internal/abi"
)

// slurm is the scheduler of every site that does not use PBS.
type slurm struct {
	job Job
}

func (s slurm) names() schedulerNames {
	return schedulerNames{product: "Slurm", submit: "sbatch", partitionVariable: "SLURM_JOB_PARTITION"}
}

func (s slurm) isKnown() bool {
	site := s.job.Site
	return s.job.usesSrun() || site.Scheduler == abi.Slurm || len(site.Sbatch) > 0 || len(site.PMI) > 0
}

// usesMpirun reports whether a step is started by an MPI's launcher. Ranks that need no MPI always get srun.
func (s slurm) usesMpirun(step step) bool {
	return step.rendezvous == overMPI && !s.job.usesSrun()
}

func (s slurm) launch(ranks int, step step) invocation {
	count := strconv.Itoa(ranks)
	inContainer := step.inContainer(count, s.rankCommand(step))
	switch {
	case s.usesMpirun(step) && step.setsRankVariables:
		return s.mpirun(count, step)
	case s.usesMpirun(step):
		mpirun := s.job.mpiLauncherProgram(abi.Mpirun)
		return invocation{args: slices.Concat(mpirun, []string{"-np", count}, s.job.ContainerCommand(), inContainer)}
	case !s.isKnown():
		return invocation{args: slices.Concat(s.job.ContainerCommand(), inContainer)}
	default:
		srun := slices.Concat(s.srun(step), s.sizeOptions(ranks, step), s.requestOptions(ranks, step))
		return invocation{args: slices.Concat(s.job.beforeSrun(), srun, s.job.containerUnderSrun(), inContainer)}
	}
}

func (s slurm) whereToLaunch(int, step) string {
	return ""
}

func (s slurm) placesRanks(step step) bool {
	return !s.usesMpirun(step)
}

// srun returns srun, with the options that let a step's ranks meet.
func (s slurm) srun(step step) []string {
	args := []string{"srun", "--mpi=none"}
	if step.rendezvous == overMPI {
		args = []string{"srun", "--mpi=" + s.job.pmiPlugin()}
	}
	if step.setsRankVariables {
		// Otherwise the other ranks would wait for one that has failed.
		args = append(args, "--kill-on-bad-exit")
	}
	return args
}

// mpirun starts some ranks, whose number is shell text, under an MPI's launcher.
func (s slurm) mpirun(ranks string, step step) invocation {
	return invocation{
		prefix: s.mpirunPrefix(ranks, step),
		args:   slices.Concat(s.job.ContainerCommand(), step.inContainer(ranks, s.rankCommand(step))),
	}
}

func (s slurm) mpirunPrefix(ranks string, step step) string {
	prefix := Line(s.job.mpiLauncherProgram(abi.Mpirun)) + " -np " + ranks
	if step.setsRankVariables {
		prefix += " " + worldVariables(ranks, firstHostOfMpirun)
	}
	return prefix
}

// firstHostOfMpirun is shell text for the host of rank 0. Under salloc, mpirun itself runs on the login node.
const firstHostOfMpirun = `$(if [ -n "${SLURM_JOB_NODELIST-}" ]; then scontrol show hostnames | head -n 1; ` +
	`else uname -n; fi)`

func (s slurm) directives(size layout, steps []step, isTest bool) []string {
	own := []string{
		"--job-name=stackbuild-check",
		"--nodes=" + strconv.Itoa(size.nodes),
		"--ntasks-per-node=" + strconv.Itoa(size.perNode),
	}
	if isTest {
		own = append(own, "--time=15")
	}
	ofSite := s.withGPURequest(size.perNode, steps...)
	if isTest && s.gpuRanksPerNode() > 0 && s.job.UsesGPUs() {
		// The test fails if two ranks share a GPU.
		_, ofSite = selectOptions(ofSite, "--ntasks", "-n", "--ntasks-per-node", "--tasks-per-node")
	}
	// The site's options come last, so that they win over those above.
	_, options := selectOptions(append(parseOptions(own), ofSite...), onlySrunHas...)

	var lines []string
	for _, each := range options {
		lines = append(lines, sbatchDirective(each))
	}
	return lines
}

// sbatchDirective returns the #SBATCH line for an option. Its quoting is sbatch's, which differs from a shell's.
func sbatchDirective(option option) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	line := "#SBATCH"
	for _, arg := range option.args {
		if strings.ContainsAny(arg, ` "'#\`) {
			arg = `"` + escaper.Replace(arg) + `"`
		}
		line += " " + arg
	}
	return line
}

func (s slurm) setup() []string {
	return nil
}

func (s slurm) run(size layout, step step) invocation {
	if s.usesMpirun(step) {
		return s.mpirun(`"$((SLURM_JOB_NUM_NODES * SLURM_NTASKS_PER_NODE))"`, step)
	}

	srun := s.srun(step)
	if !step.spansNodes() {
		srun = append(srun, s.oneTask(size.perNode)...)
	}
	if hasOption(s.siteOptions(), "--export") {
		// The option is meant for the job. Its steps would inherit it, and lose the variables of the script.
		srun = append(srun, "--export=ALL")
	}
	inContainer := step.inContainer(strconv.Itoa(size.perNode), s.rankCommand(step))
	srun = slices.Concat(s.job.beforeSrun(), srun, s.stepOptions())
	return invocation{args: slices.Concat(srun, s.job.containerUnderSrun(), inContainer)}
}

func (s slurm) moduleLauncher(step step) string {
	switch {
	case !s.usesMpirun(step):
		return Line(append(s.srun(step), s.stepOptions()...))
	case step.setsRankVariables:
		return s.mpirunPrefix("N", step)
	default:
		return Line(s.job.mpiLauncherProgram(abi.Mpirun))
	}
}

func (s slurm) rankCommand(step step) []string {
	if s.usesMpirun(step) {
		return s.job.mpiRankCommand()
	}
	return s.job.srunRankCommand()
}

// srunRankScript sets a rank's variables from srun's, and fails if those have not reached the container.
// There is no scontrol in a container, so it takes the first host from a list such as "gpu[07-09,12],cpu1" itself.
// Consecutive jobs and steps get different ports.
var srunRankScript = `n=${SLURM_STEP_NODELIST:?}; n=${n%%,*}; h=${n%%\[*}; n=${n#"$h"}; n=${n#?}; ` +
	`export RANK="${SLURM_PROCID:?}" LOCAL_RANK="$SLURM_LOCALID" WORLD_SIZE="$SLURM_STEP_NUM_TASKS" ` +
	`LOCAL_WORLD_SIZE="$(IFS=,; set -- $SLURM_GTIDS; echo $#)" MASTER_ADDR="${MASTER_ADDR:-$h${n%%[!0-9]*}}" ` +
	`MASTER_PORT="` + masterPort("SLURM_JOB_ID + 1009 * SLURM_STEP_ID") + `"`
