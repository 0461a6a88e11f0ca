package hostmpi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/runtimes"
	"stackbuild/internal/site/wi4mpi"
)

// A Host is what this machine shows of the MPI that a site runs in place of a target's.
type Host struct {
	target targets.Result
	// isUsed is false if the target runs its own MPI, or has none.
	isUsed bool
	// library is nil if it is not on this machine.
	library *hostMPI
	// installation is the zero value unless the site uses Wi4MPI and says where that is.
	installation wi4mpi.Installation
}

// Inspect looks on this machine for the MPI that a site runs in place of a target's, and for its Wi4MPI.
func Inspect(site abi.Site, target targets.Result) Host {
	host := Host{target: target, isUsed: site.RunsOwnMPI() && target.Linkage.MPI != nil}
	if !host.isUsed {
		return host
	}

	if site.MPIMode == abi.Wi4MPI && site.Wi4MPIRoot != "" {
		host.installation = wi4mpi.Read(site.Wi4MPIRoot)
		if dir := configuredMPI(site, host.installation); site.MPILibrary == "" && dir != "" {
			host.library = findAmong(dir)
		}
	}
	if host.library == nil {
		host.library = findLibrary(site)
	}
	return host
}

// configuredMPI returns the directory that Wi4MPI's settings give for the site's MPI, or "".
// If the site does not say which MPI it has, they must name only one.
func configuredMPI(site abi.Site, installation wi4mpi.Installation) string {
	if site.MPI != "" {
		return installation.MPIRoots[wi4mpi.ABIOf(site.MPI)]
	}
	if dirs := slices.Collect(maps.Values(installation.MPIRoots)); len(dirs) == 1 {
		return dirs[0]
	}
	return ""
}

// CorrectSite returns the site with what was measured in place of what the site file says.
// The site rules are to be applied to the result.
func (h Host) CorrectSite(site abi.Site) abi.Site {
	site.Wi4MPI = cmp.Or(h.installation.Version, site.Wi4MPI)
	if h.library == nil {
		return site
	}

	corrected := h.library.correctSite(site)
	if h.target.Facts.OnHost {
		// An environment runs on the host's glibc.
		corrected.GLIBC = site.GLIBC
		if h.target.Linkage.MPI.Real == h.library.libmpi.Real {
			// Its packages were compiled against the site's MPI, so there is nothing to translate.
			corrected.MPIMode = abi.Hybrid
		}
	}
	return corrected
}

// Replace works out how the MPI of a corrected site takes the place of the target's, and checks that it can.
// The replacement is nil if the job runs the target's own MPI, or leaves the matter to a runtime's hook.
// It has all of the plan's binds, so a job's other libraries are added to the plan first.
func (h Host) Replace(site abi.Site, plan *hostlibs.Plan) (*Replacement, []abi.Finding) {
	if !h.isUsed || !site.RunsOwnMPI() {
		return nil, nil
	}

	family := h.target.Manifest.MPI.Family
	runtime := runtimes.Of(site)
	switch {
	case site.MPIMode == abi.Wi4MPI:
		return h.translate(site, plan)
	case site.MPI != "" && abi.MPIFamily(site.MPI) != family:
		// The rules have reported that an MPI of the other family cannot replace the image's.
		return nil, nil
	case runtime.MountsOnlyDirectories && !runtime.HasMPIHook(family):
		message := fmt.Sprintf("%s on %s cannot bind a file and has no hook for %s, so the image's own MPI would run",
			runtime.Name, site.Name, family)
		const fix = `set mpi_mode = "hybrid" in the site`
		return nil, []abi.Finding{rules.SiteMPI.Finding(abi.Error, message, fix)}
	case h.library == nil:
		return assume(site, plan.Image, family)
	default:
		return h.library.replace(site, plan)
	}
}
