package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/shlex"

	"stackbuild/internal/abi"
)

// pbs is the scheduler of a site that has OpenPBS or PBS Professional. It has no launcher of its own,
// so the launcher of the site's MPI starts all ranks, even those that use no MPI.
type pbs struct {
	job Job
}

// nodeFile is shell text for the file that lists the job's hosts, each once for every rank that it is to run.
const nodeFile = `"${PBS_NODEFILE:?run this inside a PBS job}"`

func (p pbs) names() schedulerNames {
	return schedulerNames{product: "PBS", submit: "qsub", partitionVariable: "PBS_QUEUE"}
}

func (p pbs) isKnown() bool {
	return true
}

// siteOptions returns the site's options for qsub, with its queue, and those for the launcher.
// They are easy to tell apart, because qsub has no long options.
func (p pbs) siteOptions() (qsub, launcher []option) {
	site := p.job.Site
	for i, each := range parseOptions(site.Qsub) {
		if strings.HasPrefix(each.name, "--") {
			// A launcher's option may take several values, as in "--mca btl ^openib".
			if words, err := shlex.Split(site.Qsub[i]); err == nil {
				each.args = words
			}
			launcher = append(launcher, each)
		} else {
			qsub = append(qsub, each)
		}
	}
	if site.Partition != "" && !hasOption(qsub, "-q") {
		qsub = append(parseOptions([]string{"-q " + site.Partition}), qsub...)
	}
	return qsub, launcher
}

func (p pbs) partitions() []string {
	options, _ := p.siteOptions()
	destination, _ := lastOption(options, "-q")
	queue, _, _ := strings.Cut(destination.value, "@")
	if queue == "" {
		return nil
	}
	return []string{queue}
}

func (p pbs) launch(ranks int, step step) invocation {
	// Without GPUs, the job that the line runs in decides how many ranks each node takes.
	perNode := ""
	if p.job.UsesGPUs() {
		perNode = strconv.Itoa(p.job.spread(ranks, step).perNode)
	}
	return p.start(strconv.Itoa(ranks), perNode, step)
}

func (p pbs) whereToLaunch(ranks int, step step) string {
	size := layout{nodes: 1, perNode: ranks}
	if p.job.UsesGPUs() {
		size = p.job.spread(ranks, step)
	}
	// An interactive job can be no array and has no output files, and qsub cannot be made to wait for it.
	_, options := selectOptions(p.request(size), "-J", "-o", "-e", "-j", "-k", "-r", "-I")
	options = slices.DeleteFunc(options, func(each option) bool {
		return each.is("-W") && strings.Contains(each.value, "block=")
	})
	return "run the line inside a job, such as `" + Line(append([]string{"qsub", "-I"}, argsOf(options)...)) + "`"
}

func (p pbs) placesRanks(step) bool {
	return true
}

// start returns the command that starts a step in a job. The numbers of ranks are shell text.
func (p pbs) start(ranks, perNode string, step step) invocation {
	args := slices.Concat(p.job.ContainerCommand(), step.inContainer(ranks, p.rankCommand(step)))
	if !step.spansNodes() {
		return invocation{args: args}
	}
	return invocation{prefix: p.launcher(ranks, perNode, step), args: args}
}

// launcher returns the shell text that comes before the container.
func (p pbs) launcher(ranks, perNode string, step step) string {
	_, siteOptions := p.siteOptions()
	// All launchers know -n and -hostfile. One that was built without support for PBS does not find the file itself.
	text := joinText(Line(p.job.mpiLauncherProgram(abi.Mpiexec)), "-n", ranks, "-hostfile", nodeFile,
		p.job.placementOptions(perNode, siteOptions), Line(argsOf(siteOptions)))
	switch {
	case step.setsRankVariables:
		text += " " + worldVariables(ranks, `$(head -n 1 "$PBS_NODEFILE")`)
	case isSelfTest(step.command):
		// The self-test checks the size of its world, and PALS does not tell a rank what to expect.
		text += " env WORLD_SIZE=" + ranks
	}
	return text
}

func (p pbs) directives(size layout, _ []step, isTest bool) []string {
	options := p.request(size)
	var own []string
	if !hasOption(options, "-N") {
		own = append(own, "-N stackbuild-check")
	}
	if !hasOption(options, "-j") {
		// The output must hold the launcher's errors too, so that pin can see them.
		own = append(own, "-j oe")
	}
	if !hasOption(options, "-V", "-v") {
		// As under Slurm, the job then finds the container runtime and the launcher of the modules that are loaded.
		// Some sites discourage this option, and name the variables with -v instead.
		own = append(own, "-V")
	}
	if _, hasLimit := p.siteResource("walltime"); isTest && !hasLimit {
		own = append(own, "-l walltime=00:15:00")
	}

	var lines []string
	for _, each := range append(parseOptions(own), options...) {
		lines = append(lines, pbsDirective(each))
	}
	return lines
}

// pbsDirective returns the #PBS line for an option. For qsub a backslash escapes a character, except inside quotes.
func pbsDirective(option option) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, " ", `\ `)
	line := "#PBS"
	for _, arg := range option.args {
		line += " " + escaper.Replace(arg)
	}
	return line
}

func (p pbs) setup() []string {
	// PBS starts a job in the home directory. The hosts are counted, as qsub's own options can overrule the script's.
	return []string{`cd "$PBS_O_WORKDIR"`, `nodes=$(sort -u "$PBS_NODEFILE" | wc -l)`}
}

func (p pbs) run(size layout, step step) invocation {
	perNode := strconv.Itoa(size.perNode)
	if !step.spansNodes() {
		return p.start(perNode, perNode, step)
	}
	return p.start(fmt.Sprintf(`"$((nodes * %d))"`, size.perNode), perNode, step)
}

func (p pbs) moduleLauncher(step step) string {
	return p.launcher("N", "PER_NODE", step)
}

func (p pbs) rankCommand(step) []string {
	return p.job.mpiRankCommand()
}
