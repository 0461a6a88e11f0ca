package sitecheck

import (
	"path/filepath"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/stack"
)

// A Request is one use of `stackbuild check`.
type Request struct {
	// Target is anything that an audit takes, and Options say how to audit it.
	Target string
	targets.Options
	// SiteFiles are each FILE or FILE#NAME.
	SiteFiles []string
	// FirstSiteOnly skips all the sites after the first.
	FirstSiteOnly bool
	// Strict makes a warning fail the check.
	Strict bool

	// Command is what the launch line and the job script run. If it is nil, they test the image.
	Command []string
	// Ranks is the number of ranks that the launch line starts.
	Ranks int
	// Sbatch and Qsub ask for a job script for each site that runs Slurm, or PBS.
	Sbatch, Qsub bool
	// Nodes is the number of nodes that a job script runs on.
	Nodes int
}

// WantsScript reports whether the request asks for any job script.
func (r Request) WantsScript() bool {
	return r.Sbatch || r.Qsub
}

// wantsScriptFor reports whether the request asks for the script of a site's scheduler.
func (r Request) wantsScriptFor(site abi.Site) bool {
	if site.UsesPBS() {
		return r.Qsub
	}
	return r.Sbatch
}

// readSites returns the sites to check, and the names of those to skip. It reads each file once, as one may be a pipe.
func (r Request) readSites() (sites []abi.Site, skipped []string, err error) {
	if !r.FirstSiteOnly {
		sites, err = stack.ReadSites(r.SiteFiles)
		return sites, nil, err
	}

	sites, err = stack.ReadSitesInOrder(r.SiteFiles)
	if err != nil || len(sites) == 0 {
		return nil, nil, err
	}
	for _, site := range sites[1:] {
		skipped = append(skipped, site.Name)
	}
	return sites[:1], skipped, nil
}

// launchers are programs that start ranks.
var launchers = append([]string{"torchrun", "horovodrun", "deepspeed"}, abi.Launchers...)

// checkCommand refuses a command that would start a world of its own in each of several ranks.
func (r Request) checkCommand() error {
	if len(r.Command) == 0 || r.Ranks == 1 && !r.WantsScript() {
		return nil
	}
	if program := filepath.Base(r.Command[0]); slices.Contains(launchers, program) {
		return errkind.Usage("the command runs once for each rank, so each %s would start a world of its own; "+
			"give only what one rank runs, as in `-- python train.py`", program)
	}
	return nil
}

// wrongScheduler is the error for asking for the job script of a scheduler that a site does not run.
func wrongScheduler(site abi.Site) error {
	if site.UsesPBS() || site.Scheduler != "" || site.Launcher == abi.Srun || len(site.Sbatch) > 0 {
		return errkind.Usage("%s runs %s; ask for its job script with %s",
			site.Name, launch.SchedulerName(site), launch.ScriptFlag(site))
	}
	return errkind.Usage(`%s names no scheduler, so it is taken to run Slurm; add scheduler = "pbs" to the site, `+
		"or ask for its job script with --sbatch", site.Name)
}
