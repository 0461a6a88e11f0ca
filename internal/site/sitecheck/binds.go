package sitecheck

import (
	"fmt"
	"os"
	"regexp"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/runtimes"
)

// notOnePath matches a path that was written for a shell, or is a list such as Apptainer's --bind takes.
var notOnePath = regexp.MustCompile(`\$\{?[A-Z_]{2}|,/`)

// checkBinds reports the binds of a job that its runtime would refuse, or that would hide the image's Python.
func checkBinds(job launch.Job, audited targets.Result) []abi.Finding {
	if audited.Kind != targets.Image {
		return nil
	}

	var findings []abi.Finding
	for _, bind := range job.Binds() {
		if audited.Environment != nil && bind.Covers(audited.Environment.Python.Executable) {
			message := fmt.Sprintf("%s binds %s, which would hide the image's %s",
				job.Site.Name, bind.Target, audited.Environment.Python.Executable)
			fix := "bind only those directories under " + bind.Source + " that jobs need"
			findings = append(findings, rules.SiteBind.Finding(abi.Error, message, fix))
		}
		if _, err := os.Stat(bind.Source); err != nil && bind.FromSite && notOnePath.MatchString(bind.Source) {
			message := fmt.Sprintf("%s binds %s, which is taken as one literal path", job.Site.Name, bind.Source)
			const fix = "write each path in full, as an entry of its own; for /scratch/$USER, bind /scratch"
			findings = append(findings, rules.SiteBind.Finding(abi.Error, message, fix))
		}
		if problem := runtimes.Of(job.Site).CheckBind(bind); problem != nil {
			message := "on " + job.Site.Name + ", " + problem.Message
			findings = append(findings, rules.SiteBind.Finding(problem.Severity, message, problem.Fix))
		}
	}
	return findings
}
