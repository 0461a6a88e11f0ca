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
	"stackbuild/internal/site/hostmpi"
)

// A Result is an audit whose findings include those about each site.
type Result struct {
	targets.Result
	// HostMPI says, by site name, how the host's MPI replaces the image's.
	HostMPI map[string]*hostmpi.Replacement

	// imageFindings and siteFindings divide Findings into those that hold everywhere and those about one site.
	imageFindings []abi.Finding
	siteFindings  map[string][]abi.Finding
}

// FindingsOn returns the image's own findings, and those about one site.
func (r Result) FindingsOn(site string) []abi.Finding {
	return slices.Concat(r.imageFindings, r.siteFindings[site])
}

// Audit audits the named target and checks it against the sites, if there are any.
func Audit(ctx context.Context, name string, sites []abi.Site, options targets.Options) (Result, error) {
	audited, err := targets.Audit(ctx, name, options)
	if err != nil {
		return Result{}, err
	}

	result := Result{
		Result:        audited,
		HostMPI:       map[string]*hostmpi.Replacement{},
		imageFindings: slices.Clone(audited.Findings),
		siteFindings:  map[string][]abi.Finding{},
	}
	audited.Facts.AllSites = sites
	for _, site := range sites {
		replacement, findings := checkSite(audited, site, options.AcceptWaivers)
		findings = append(findings, audited.Facts.UnknownAbout(site, sites)...)

		if replacement != nil {
			result.HostMPI[site.Name] = replacement
		}
		result.siteFindings[site.Name] = findings
		result.Findings = append(result.Findings, findings...)
	}
	return result, nil
}

// checkSite applies the site rules to an image. If the site binds its own MPI, it also works out how,
// and reads that library if it is on this machine.
func checkSite(audited targets.Result, site abi.Site, acceptWaivers []string) (*hostmpi.Replacement, []abi.Finding) {
	if audited.Facts.OnHost {
		site = withoutContainer(site, audited)
		audited.Facts = withHostVerbs(audited.Facts)
	}
	bindsHostMPI := site.MPIMode == abi.Bind && audited.Linkage.MPI != nil
	if !bindsHostMPI {
		return nil, applySiteRules(audited, site, acceptWaivers)
	}

	library := hostmpi.Find(site)
	if library != nil {
		site = library.CorrectSite(site)
	}
	findings := applySiteRules(audited, site, acceptWaivers)

	family := audited.Manifest.MPI.Family
	if site.MPI != "" && abi.MPIFamily(site.MPI) != family {
		// The rules have reported that an MPI of the other family cannot replace the image's.
		return nil, findings
	}

	var replacement *hostmpi.Replacement
	var mpiFindings []abi.Finding
	if library != nil {
		replacement, mpiFindings = library.Replace(site, audited.Linkage)
	} else {
		replacement, mpiFindings = hostmpi.Assume(site, audited.Linkage, family)
	}
	return replacement, append(findings, mpiFindings...)
}

// withoutContainer returns a site as it is for a job that runs straight from an environment.
func withoutContainer(site abi.Site, audited targets.Result) abi.Site {
	// There is nothing to bind into, so the job loads the MPI that the audit found.
	if site.MPIMode == abi.Bind {
		site.MPIMode = abi.Hybrid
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
