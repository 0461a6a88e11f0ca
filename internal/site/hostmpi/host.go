package hostmpi

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/site/hostlibs"
)

// A Host is what this machine shows of the MPI that a site runs in place of a target's.
type Host struct {
	target targets.Result
	// isUsed is false if the target runs its own MPI, or has none.
	isUsed bool
	// library is nil if it is not on this machine.
	library *Library
}

// Inspect looks on this machine for the MPI that a site runs in place of a target's.
func Inspect(site abi.Site, target targets.Result) Host {
	host := Host{target: target, isUsed: site.MPIMode == abi.Bind && target.Linkage.MPI != nil}
	if host.isUsed {
		host.library = Find(site)
	}
	return host
}

// CorrectSite returns the site with what was measured in place of what the site file says.
// The site rules are to be applied to the result.
func (h Host) CorrectSite(site abi.Site) abi.Site {
	if h.library == nil {
		return site
	}
	return h.library.CorrectSite(site)
}

// Replace works out how the MPI of a corrected site takes the place of the target's, and checks that it can.
// The replacement is nil if the job runs the target's own MPI, or leaves the matter to a runtime's hook.
// It has all of the plan's binds, so a job's other libraries are added to the plan first.
func (h Host) Replace(site abi.Site, plan *hostlibs.Plan) (*Replacement, []abi.Finding) {
	if !h.isUsed {
		return nil, nil
	}

	family := h.target.Manifest.MPI.Family
	switch {
	case site.MPI != "" && abi.MPIFamily(site.MPI) != family:
		// The rules have reported that an MPI of the other family cannot replace the image's.
		return nil, nil
	case h.library == nil:
		return Assume(site, plan.Image, family)
	default:
		return h.library.replace(site, plan)
	}
}
