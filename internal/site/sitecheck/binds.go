package sitecheck

import (
	"fmt"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/runtimes"
)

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
		if problem := runtimes.Of(job.Site).CheckBind(bind); problem != nil {
			message := "on " + job.Site.Name + ", " + problem.Message
			findings = append(findings, rules.SiteBind.Finding(problem.Severity, message, problem.Fix))
		}
	}
	return findings
}
