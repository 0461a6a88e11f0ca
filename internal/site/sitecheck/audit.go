package sitecheck

import (
	"context"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/set"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/hostmpi"
	"stackbuild/internal/site/hostplugin"
	"stackbuild/internal/site/launch"
)

// A Result is an audit whose findings include those about each site.
type Result struct {
	targets.Result

	sites map[string]siteResult
}

// A siteResult is a target as it would run on one site.
type siteResult struct {
	job launch.Job
	// targetFindings are those of the audit, which the site's env may change, and siteFindings are about the site.
	targetFindings, siteFindings []abi.Finding
}

// FindingsOn returns the target's own findings, and those about one of the sites that it was audited for.
func (r Result) FindingsOn(site string) []abi.Finding {
	return slices.Concat(r.sites[site].targetFindings, r.sites[site].siteFindings)
}

// Audit audits the named target and checks it against the sites, if there are any.
func Audit(ctx context.Context, name string, sites []abi.Site, options targets.Options) (Result, error) {
	options.Access = PreferringSites(options.Access, sites)
	audited, err := targets.Audit(ctx, name, options)
	if err != nil {
		return Result{}, err
	}

	result := Result{Result: audited, sites: map[string]siteResult{}}
	if len(sites) == 0 {
		return result, nil
	}

	var siteFindings []abi.Finding
	result.Findings = []abi.Finding{}
	audits := platformAudits{name: name, options: options, first: audited}
	for _, site := range sites {
		onPlatform, err := audits.on(ctx, site)
		if err != nil {
			return Result{}, err
		}
		checked, err := checkSite(ctx, onPlatform, site, sites, options)
		if err != nil {
			return Result{}, err
		}
		result.sites[site.Name] = checked

		for _, finding := range checked.targetFindings {
			if !slices.Contains(result.Findings, finding) {
				result.Findings = append(result.Findings, finding)
			}
		}
		siteFindings = append(siteFindings, checked.siteFindings...)
	}
	result.Findings = append(result.Findings, siteFindings...)
	return result, nil
}

// checkSite works out a target's job on one of the sites, and applies the site rules.
// It reads the host's MPI and the host's plugin for NCCL, if the job uses them and they are on this machine.
func checkSite(
	ctx context.Context, audited targets.Result, site abi.Site, all []abi.Site, options targets.Options,
) (siteResult, error) {
	onSite, err := withSiteSettings(ctx, audited, newJob(site, audited, options.Variables))
	if err != nil {
		return siteResult{}, err
	}
	onSite.Facts.AllSites = all
	onSite.Facts.HasSiteSettings = true
	unknown := onSite.Facts.UnknownAbout(site, all)
	if onSite.Facts.OnHost {
		site = withoutContainer(site, onSite)
		onSite.Facts = withHostVerbs(onSite.Facts)
	}

	hostMPI := hostmpi.Inspect(site, onSite)
	corrected := hostMPI.CorrectSite(site)
	plan := hostlibs.NewPlan(onSite.Linkage)
	plugin := hostplugin.Prepare(site, onSite, plan)
	replacement, mpiFindings := hostMPI.Replace(corrected, plan)

	job := newJob(site, onSite, options.Variables)
	if site.MPI == "" || abi.MPIFamily(site.MPI) != abi.MPIFamily(corrected.MPI) {
		// Within a family the site's name is kept, as it may tell the vendor, and with that the launcher.
		job.Site.MPI = corrected.MPI
	}
	job.NCCL = plugin.Launch
	job.HostMPI = replacement

	var broken []abi.Finding
	if plugin.NeedsAudit {
		inJob, err := auditJob(ctx, audited, job)
		if err != nil {
			return siteResult{}, err
		}
		onSite.Facts.SitePlugin = plugin.Measure(inJob)
		broken, err = brokenByPlugin(ctx, job, onSite, inJob)
		if err != nil {
			return siteResult{}, err
		}
	}

	findings := slices.Concat(applySiteRules(onSite, corrected, options.AcceptWaivers),
		mpiFindings, plugin.Findings, broken, onSite.Facts.UncheckedPlugin(site), checkBinds(job, onSite), unknown)
	return siteResult{job: job, targetFindings: onSite.Findings, siteFindings: findings}, nil
}

// withoutContainer returns a site as it is for a job that runs straight from an environment.
func withoutContainer(site abi.Site, audited targets.Result) abi.Site {
	// There is nothing to bind into, so the job loads the MPI that the audit found.
	if site.MPIMode == abi.Bind {
		site.MPIMode = abi.Hybrid
	}
	// Nor is there a runtime whose hook could bring in a plugin.
	site.Runtime = ""
	if site.NCCLPlugin == abi.RuntimeHook {
		site.NCCLPlugin = ""
	}
	// An MPI that is installed in the environment comes with an mpirun, so the host's plays no part.
	mpi := audited.Linkage.MPI
	if mpi != nil && site.MPIMode != abi.Wi4MPI && strings.HasPrefix(mpi.Real, audited.Environment.Python.Prefix+"/") {
		site.MPI, site.MPIVersion = "", ""
	}
	return site
}

// withHostVerbs lets NCCL use the verbs libraries, which a site with such a fabric has even if this machine does not.
func withHostVerbs(facts rules.Facts) rules.Facts {
	if facts.NCCL != nil {
		nccl := *facts.NCCL
		nccl.Fabrics = set.Sorted(nccl.Fabrics, abi.VerbsFabrics)
		facts.NCCL = &nccl
	}
	return facts
}

// applySiteRules honours only those of the image's waivers that the user accepts, and mentions the others.
func applySiteRules(audited targets.Result, site abi.Site, acceptWaivers []string) []abi.Finding {
	accepted := audit.AcceptedWaivers(audited.Manifest.Waivers, acceptWaivers)
	findings := audited.Facts.CheckSites([]abi.Site{site}, accepted)
	return audit.MentionWaivers(findings, audited.Manifest.Waivers, acceptWaivers)
}
