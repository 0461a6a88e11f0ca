package sitecheck

import (
	"context"
	"maps"
	"os"
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/launch"
)

// Job returns the job that starts the target on one of the sites that it was audited for.
// The caller sets the job's Image, unless the target is an environment.
func (r Result) Job(site abi.Site) launch.Job {
	return r.sites[site.Name].job
}

// JobNeedsAudit reports whether an image's job on a site, or its verdict, depends on the image's files or the host's.
// If it does not, a [launch.Job] with only the site, the image and the manifest is complete.
func JobNeedsAudit(site abi.Site, manifest abi.Manifest) bool {
	// A manifest of release 0.1.0 does not show a copy of NCCL inside the framework.
	mayUseNCCL := manifest.CUDA != nil || manifest.NCCL != nil
	mayUsePlugin := mayUseNCCL && (site.NeedsNCCLPlugin() || site.NCCLPlugin != "")
	usesHostMPI := site.RunsOwnMPI() && manifest.MPI != nil
	return usesHostMPI || mayUsePlugin || len(site.Binds) > 0 || setsAuditedVariables(site)
}

// newJob returns the job of a target on a site, without the host's MPI or a plugin for NCCL.
// variables are those of the audit's options.
func newJob(site abi.Site, audited targets.Result, variables map[string]string) launch.Job {
	job := launch.Job{Site: site, Manifest: audited.Manifest, LibraryPath: audited.Linkage.LibraryPath}
	if audited.Kind == targets.Environment {
		job.Prefix = audited.Environment.Python.Prefix
		job.Python = path.Base(audited.Environment.Python.Executable)
		job.Variables = auditedVariables(variables)
	}
	return job
}

// auditJob audits a target again, with the binds and variables of a job.
func auditJob(ctx context.Context, audited targets.Result, job launch.Job) (targets.Result, error) {
	var mounts []rootfs.Mount
	for _, bind := range job.Binds() {
		mounts = append(mounts, rootfs.Mount{Source: bind.Source, Target: bind.Target})
	}
	return audited.InJob(ctx, mounts, environ.Parse(job.Settings()))
}

// setsAuditedVariables reports whether a site's env can change what an audit finds.
func setsAuditedVariables(site abi.Site) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(site.Env)), func(name string) bool {
		return slices.Contains(jobenv.Audited, name)
	})
}

// withSiteSettings returns the audit of a target as far as the site's env and binds change it.
//
// An environment is what the env makes it. An image keeps its manifest, because the host's MPI is fitted to
// the image's own. Only its findings change, and the plugin that its NCCL finds.
func withSiteSettings(ctx context.Context, audited targets.Result, job launch.Job) (targets.Result, error) {
	site := job.Site
	bindsMayHavePlugin := len(job.Binds()) > 0 && site.NeedsNCCLPlugin() && audited.Manifest.NCCLNetwork != nil
	if audited.Kind == targets.Wheel || !setsAuditedVariables(site) && !bindsMayHavePlugin {
		return audited, nil
	}
	onSite, err := auditJob(ctx, audited, job)
	if err != nil {
		return targets.Result{}, err
	}

	for i, finding := range onSite.Findings {
		if !slices.Contains(audited.Findings, finding) {
			onSite.Findings[i].Message = "with the env of " + site.Name + ", " + finding.Message
		}
	}
	if audited.Kind == targets.Environment {
		return onSite, nil
	}
	if setsAuditedVariables(site) {
		audited.Findings = onSite.Findings
	}
	audited.Manifest.NCCLNetwork = onSite.Manifest.NCCLNetwork
	audited.Facts.NCCLNetwork = onSite.Facts.NCCLNetwork
	return audited, nil
}

// loadRules are those that report an import which fails.
var loadRules = []string{rules.MissingLibrary.ID, rules.SymbolVersion.ID, rules.UnresolvedSymbol.ID}

// loadFailures returns the errors about imports that fail.
func loadFailures(audited targets.Result) []abi.Finding {
	return slices.DeleteFunc(abi.Select(audited.Findings, abi.Error), func(finding abi.Finding) bool {
		return !slices.Contains(loadRules, finding.Rule)
	})
}

// brokenByPlugin reports the imports that fail only once the libraries of the host's plugin replace the target's own,
// as when an MPI needs a later libfabric than the host's. before and inJob are the audits without and with those.
func brokenByPlugin(ctx context.Context, job launch.Job, before, inJob targets.Result) ([]abi.Finding, error) {
	if abi.VerdictOf(before.Findings) == abi.Refused {
		return nil, nil
	}

	failures := loadFailures(inJob)
	if job.HostMPI != nil && len(failures) > 0 {
		// Package hostmpi checks the host's MPI, so a failure counts here only if it occurs without that too.
		job.HostMPI = nil
		withOwnMPI, err := auditJob(ctx, before, job)
		if err != nil {
			return nil, err
		}
		failures = slices.DeleteFunc(failures, func(failure abi.Finding) bool {
			return !slices.Contains(withOwnMPI.Findings, failure)
		})
	}

	var findings []abi.Finding
	for _, failure := range failures {
		message := "with the libraries that NCCL's plugin takes from " + job.Site.Name + ", " + failure.Message
		findings = append(findings, rules.SiteNCCLPlugin.Finding(abi.Error, message, fixForBroken(failure, before)))
	}
	return findings, nil
}

// fixForBroken returns the fix for an import that the host's libfabric breaks.
func fixForBroken(failure abi.Finding, audited targets.Result) string {
	ownPlugin := audited.Facts.OwnPluginFix()
	if mpi := audited.Linkage.MPI; mpi == nil || failure.Location != mpi.Real {
		return ownPlugin
	}
	fix := "use an MPI that works with the host's libfabric, such as the host's own"
	if !audited.Facts.OnHost {
		fix += ` with mpi_mode = "bind"`
	}
	return fix + "; or " + ownPlugin
}

// auditedVariables returns those of a job's variables that the verdict rests on, as NAME=VALUE.
func auditedVariables(job map[string]string) []string {
	values := jobenv.Apply(job, nil)
	var variables []string
	for _, name := range jobenv.Audited {
		value, isSet := values[name]
		// The job inherits these from where it is started.
		isInherited := name == "PWD" || name == "HOME" ||
			name == "PATH" && (value == os.Getenv(name) || !jobenv.Replaces(job, name))
		if isSet && !isInherited {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}
