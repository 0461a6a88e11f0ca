package hostmpi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/runtimes"
)

// replace works out how to put the library in place of an image's MPI, and checks that the image's code can use it.
func (l *hostMPI) replace(site abi.Site, plan *hostlibs.Plan) (*Replacement, []abi.Finding) {
	image := plan.Image
	findings := l.checkSymbols(site, image)
	if runtimes.Of(site).MountsOnlyDirectories {
		// No bind can replace a file, so the runtime's own hook has to.
		return nil, append(findings, checkHookSoname(site, image, l.measured.Family)...)
	}

	findings = append(findings, checkDependencies(l.libmpi)...)
	if image.MPI.Soname != l.libmpi.Soname {
		message := fmt.Sprintf("the MPI of %s is named %s, and is bound under the image's name for it, %s",
			site.Name, l.libmpi.Soname, image.MPI.Soname)
		findings = append(findings, rules.SiteMPI.Finding(abi.Note, message, ""))
	}

	findings = append(findings, reportProblems(plan.Add(l.libmpi, image.MPI.Soname), site, image)...)
	replacement := &Replacement{
		Binds:       plan.Binds(),
		LibraryPath: plan.LibraryPath(),
		Family:      l.measured.Family,
		PMI:         l.protocols(site),
	}
	return replacement, append(findings, l.checkCapabilities(site)...)
}

// checkSymbols reports each file of the image that imports MPI symbols which the host's library lacks.
func (l *hostMPI) checkSymbols(site abi.Site, image audit.Linkage) []abi.Finding {
	isMissing := func(symbol string) bool { return defines(image.MPI, symbol) && !l.libmpi.Provides(symbol) }

	var findings []abi.Finding
	for _, user := range image.Users {
		if missing := importsWhere(user, isMissing); len(missing) > 0 {
			const fix = "build with an MPI that is no newer than the host's"
			message := describeMissing(user, missing, l.libmpi.Real, site)
			findings = append(findings, rules.SiteMPI.Finding(abi.Error, message, fix))
		}
	}
	return findings
}

// importsWhere returns those of a file's imports that meet a condition, sorted.
func importsWhere(user *loader.Mapping, condition func(symbol string) bool) []string {
	var symbols []string
	for _, symbol := range user.Imports {
		if condition(symbol.Name) {
			symbols = append(symbols, symbol.Name)
		}
	}
	slices.Sort(symbols)
	return symbols
}

// describeMissing says that a file imports symbols which one of a site's libraries lacks.
func describeMissing(user *loader.Mapping, missing []string, library string, site abi.Site) string {
	const maxExamples = 3
	examples := strings.Join(missing[:min(len(missing), maxExamples)], ", ")
	return fmt.Sprintf("%s imports %d symbols that %s on %s lacks, such as %s",
		user.Real, len(missing), library, site.Name, examples)
}

// checkDependencies reports the dependencies of a library that this machine lacks.
func checkDependencies(library *hostlibs.Library) []abi.Finding {
	var findings []abi.Finding
	for _, missing := range library.Missing() {
		message := fmt.Sprintf("%s needs %s, which is not found here, so the launch line does not bind it",
			missing.By.Real, missing.Name)
		findings = append(findings, rules.SiteMPI.Finding(abi.Warning, message, "load its module, and check again"))
	}
	return findings
}

// protocols returns the versions of PMI that the library supports, or nil if its files do not show them.
func (l *hostMPI) protocols(site abi.Site) []string {
	if !l.showsCapabilities(site) {
		return nil
	}
	return l.measured.PMI
}

// checkCapabilities checks the library against the site's srun and fabric, as far as its files allow.
func (l *hostMPI) checkCapabilities(site abi.Site) []abi.Finding {
	if !l.showsCapabilities(site) {
		return nil
	}
	return slices.Concat(l.checkPMI(site), l.checkFabric(site))
}

// showsCapabilities reports whether the library's files tell which PMI and fabrics it supports.
// A vendor's build finds those at run time, and so does one that links against an external libpmi.
func (l *hostMPI) showsCapabilities(site abi.Site) bool {
	isOpenSource := slices.Contains([]string{abi.OpenMPI, abi.MPICH, "mvapich"}, site.MPI)
	usesExternalPMI := slices.ContainsFunc(l.libmpi.Scope(), func(library *loader.Mapping) bool {
		return strings.HasPrefix(library.Soname, "libpmi.so")
	})
	return isOpenSource && !usesExternalPMI
}

// checkPMI reports a library that has no PMI protocol in common with the site's srun.
func (l *hostMPI) checkPMI(site abi.Site) []abi.Finding {
	if site.NeverUsesSrun() || len(site.PMI) == 0 || len(l.measured.PMI) == 0 {
		return nil
	}
	for _, protocol := range l.measured.PMI {
		if slices.Contains(site.PMI, protocol) {
			return nil
		}
	}
	message := fmt.Sprintf("srun on %s has %s, and %s needs %s, so its ranks would not find each other",
		site.Name, strings.Join(site.PMI, ", "), l.libmpi.Real, strings.Join(l.measured.PMI, ", "))
	return []abi.Finding{rules.SitePMI.Finding(abi.Error, message, "bind an MPI that was built for this Slurm")}
}

// checkFabric reports a library that shows no support for the site's fabric.
func (l *hostMPI) checkFabric(site abi.Site) []abi.Finding {
	if !site.HasFastFabric() || slices.Contains(l.measured.Fabrics, site.Fabric) {
		return nil
	}
	message := fmt.Sprintf("%s has %s, and its own %s shows no support for it here, "+
		"so it may silently fall back to TCP", site.Name, site.Fabric, l.libmpi.Real)
	const fix = "load its module and check again, or bind another"
	return []abi.Finding{rules.SiteFabric.Finding(abi.Warning, message, fix)}
}

// essentialPlugin matches the plugins without which Open MPI does not start, or falls back to TCP.
var essentialPlugin = regexp.MustCompile(`/mca_(pml|mtl|pmix)_`)

// reportProblems words what binding one of the site's MPI libraries has shown.
func reportProblems(problems hostlibs.Problems, site abi.Site, image audit.Linkage) []abi.Finding {
	var findings []abi.Finding
	if need := problems.OldGLIBC; need != nil {
		message := fmt.Sprintf("%s on %s needs %s, and the image has glibc %s",
			need.File, site.Name, need.Version, image.GLIBC)
		const fix = "use a newer base, or run the image's own MPI"
		findings = append(findings, rules.SiteGLIBC.Finding(abi.Error, message, fix))
	}
	for _, plugin := range problems.BrokenPlugins {
		if essentialPlugin.MatchString(plugin.File) {
			message := fmt.Sprintf("%s needs %s, which is not found here", plugin.File, plugin.Needs)
			const fix = "if jobs need it, load its module and check again"
			findings = append(findings, rules.SiteMPI.Finding(abi.Note, message, fix))
		}
	}
	return findings
}
