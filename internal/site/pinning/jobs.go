package pinning

import (
	"context"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/site/sitecheck"
)

// jobsFor returns how to start an installed image on each site, as `check` would.
// If that takes an audit, it also returns the findings, which show more than the recorded manifest can.
func (in *installer) jobsFor(
	ctx context.Context, entry pins.Entry, sites []abi.Site,
) ([]launch.Job, []abi.Finding, error) {
	var jobs []launch.Job
	// The image is read only if a job depends on its files. One audit covers all the sites.
	var audited *sitecheck.Result
	for _, site := range sites {
		form, err := installForm(site)
		if err != nil {
			return nil, nil, err
		}
		installed := in.dir.Image(entry.Digest, form)

		job := launch.Job{Site: site, Manifest: entry.Manifest}
		if sitecheck.JobNeedsAudit(site, entry.Manifest) {
			if audited == nil {
				result, err := in.request.audit(ctx, installed, sites, in.request.acceptedWaivers(entry))
				if err != nil {
					return nil, nil, err
				}
				audited = &result
			}
			job = audited.Job(site)
		}
		if job.HostMPI != nil && job.HostMPI.Err != nil {
			return nil, nil, job.HostMPI.Err
		}
		job.Image = installed.Location
		jobs = append(jobs, job)
	}

	if audited == nil {
		return jobs, nil, nil
	}
	return jobs, audited.Findings, nil
}

// withoutRepeats joins two lists of findings, and leaves out those of the second that the first has.
func withoutRepeats(first, second []abi.Finding) []abi.Finding {
	added := slices.DeleteFunc(slices.Clone(second), func(finding abi.Finding) bool {
		return slices.Contains(first, finding)
	})
	return slices.Concat(first, added)
}
