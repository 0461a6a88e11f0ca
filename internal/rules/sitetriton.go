package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// oldestTritonGPU is the oldest that torch.compile accepts.
const oldestTritonGPU = 70

// A tritonTarget is one GPU of a site. The GPU is 0 if the site gives only its driver.
type tritonTarget struct {
	site abi.Site
	gpu  int
}

// tritonTargets lists the GPUs on which the framework itself runs.
func (f *Facts) tritonTargets() []tritonTarget {
	cuda := f.Wheel.CUDA
	for _, pkg := range f.otherKernels() {
		if frameworks.OfPackage(pkg.Package) == frameworks.PyTorch {
			cuda = pkg.CUDA
		}
	}

	var targets []tritonTarget
	for _, site := range f.sitesWithCompat() {
		if certainlyBefore(site.Driver, MinDriver(cuda)) {
			continue
		}
		if len(site.GPUs) == 0 && site.Driver != "" {
			targets = append(targets, tritonTarget{site: site})
		}
		for _, gpu := range site.GPUs {
			if f.frameworkRunsOn(gpu) {
				targets = append(targets, tritonTarget{site: site, gpu: gpu})
			}
		}
	}
	return targets
}

func (t tritonTarget) isTooOld() bool {
	return t.gpu != 0 && t.gpu < oldestTritonGPU
}

func (t tritonTarget) loadsOutputOf(ptxas string) bool {
	return !certainlyBefore(t.site.Driver, MinDriver(ptxas))
}

func (t tritonTarget) isKnownTo(ptxas string) bool {
	// For Hopper, triton asks for sm_90a, which came with CUDA 12.
	lacksHopper := t.gpu >= 90 && version.Major(ptxas) < 12
	return t.gpu == 0 || CompilesFor(ptxas, t.gpu) && !lacksHopper
}

func (t tritonTarget) accepts(ptxas string) bool {
	return t.isTooOld() || t.loadsOutputOf(ptxas) && t.isKnownTo(ptxas)
}

// PtxasVariablesToSet lists the variables of those of triton's bundled assemblers that do not suit some site.
func (f *Facts) PtxasVariablesToSet() []string {
	release, known := LookUpTriton(f.Triton.Version)
	if !known {
		return nil
	}
	var variables []string
	for _, target := range f.tritonTargets() {
		if ptxas, variable := release.assemblerFor(target.gpu); variable != "" && !target.accepts(ptxas) {
			variables = append(variables, variable)
		}
	}
	return set.Sorted(variables)
}

// SiteTriton checks that the kernels which triton assembles can run on each site.
var SiteTriton = &Rule{
	ID:    "site-triton",
	Title: "triton's own ptxas does not suit the site",
	Explanation: "torch.compile makes its GPU kernels with triton, which brings its own ptxas whatever CUDA the " +
		"framework is for. A driver for an earlier major release of CUDA rejects the result with \"device kernel " +
		"image is invalid\", and a ptxas cannot assemble for a GPU that is newer than itself. The rest of PyTorch " +
		"works, so this is a warning. If a stack's packages include one of NVIDIA's wheels that hold a ptxas, the " +
		"image makes triton use it where its own would fail. A GPU before sm_70, which triton does not support, " +
		"gets a note.",
	Fix:              "Add the wheel that the finding names, or set TRITON_PTXAS_PATH to a ptxas that suits the site.",
	Source:           "https://github.com/pytorch/pytorch/issues/119054",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteTriton,
}

func checkSiteTriton(f *Facts, r *report) {
	release, known := LookUpTriton(f.Triton.Version)
	// A CPU build of PyTorch never runs triton.
	if !known || f.Framework.Name == frameworks.PyTorch && f.Wheel.CUDA == "" {
		return
	}

	// Several GPUs of one site often have the same problem.
	var reported []string
	for _, target := range f.tritonTargets() {
		severity, message, fix := f.checkTritonTarget(release, target)
		if message != "" && !slices.Contains(reported, message) {
			reported = append(reported, message)
			r.add(severity, fix, "%s", message)
		}
	}
}

// checkTritonTarget says how triton fares on one GPU of a site. The message is "" if there is nothing to say.
func (f *Facts) checkTritonTarget(
	release TritonRelease, target tritonTarget,
) (severity abi.Severity, message, fix string) {
	site := target.site
	if target.isTooOld() {
		message = fmt.Sprintf("%s has sm_%d GPUs, on which torch.compile does not work, as triton needs sm_%d",
			site.Name, target.gpu, oldestTritonGPU)
		return abi.Note, message, ""
	}

	ptxas, variable := release.assemblerFor(target.gpu)
	assembler := fmt.Sprintf("triton %s assembles its kernels with its own ptxas %s", release.Triton, ptxas)
	replacement, isReplaced := f.Triton.Assemblers[variable]
	if isReplaced {
		ptxas = replacement
		assembler = fmt.Sprintf("triton %s assembles its kernels with the ptxas %s of %s",
			release.Triton, ptxas, variable)
	}

	switch {
	case ptxas == "":
		// The release of the replacement is not known.
	case !target.isKnownTo(ptxas):
		message = fmt.Sprintf("%s has sm_%d GPUs, and %s, which does not know them, so torch.compile fails",
			site.Name, target.gpu, assembler)
		return abi.Warning, message, f.ptxasFix(release, variable, site)
	case !target.loadsOutputOf(ptxas) && release.OlderDriversWork && !isReplaced:
		message = fmt.Sprintf("%s has driver %s, and %s, which NVIDIA supports only from driver %s; "+
			"it is reported to work", site.Name, site.Driver, assembler, MinDriver(ptxas))
		return abi.Note, message, f.ptxasFix(release, variable, site)
	case !target.loadsOutputOf(ptxas):
		message = fmt.Sprintf("%s has driver %s, and %s, whose output needs driver %s, so torch.compile fails",
			site.Name, site.Driver, assembler, MinDriver(ptxas))
		return abi.Warning, message, f.ptxasFix(release, variable, site)
	case isReplaced && f.Installer == nil:
		message = assembler + ", which suits " + site.Name
	}
	return abi.Note, message, ""
}

// findPtxasWheel returns the first wheel whose ptxas suits all of the targets that a variable's assembler is used for.
func findPtxasWheel(release TritonRelease, variable string, targets []tritonTarget) (PtxasWheel, bool) {
	for _, wheel := range ptxasWheels {
		isRejected := slices.ContainsFunc(targets, func(target tritonTarget) bool {
			_, used := release.assemblerFor(target.gpu)
			return used == variable && !target.accepts(wheel.Ptxas)
		})
		if !isRejected {
			return wheel, true
		}
	}
	return PtxasWheel{}, false
}

// ptxasFix says how to replace one of triton's assemblers, which does not suit a site.
func (f *Facts) ptxasFix(release TritonRelease, variable string, site abi.Site) string {
	targets := f.tritonTargets()
	wheel, suitsAll := findPtxasWheel(release, variable, targets)
	suitsSite := suitsAll
	if !suitsAll && f.Installer == nil {
		isElsewhere := func(target tritonTarget) bool { return target.site.Name != site.Name }
		wheel, suitsSite = findPtxasWheel(release, variable, slices.DeleteFunc(targets, isElsewhere))
	}

	switch {
	case variable == "" || suitsSite && before(release.Triton, wheel.OldestTriton):
		return "choose a later release of torch, whose triton has a later ptxas"
	case !suitsSite:
		return "set " + variable + " in each site's jobs to the ptxas of a CUDA toolkit that suits that site"
	case f.Installer == nil && !suitsAll:
		return fmt.Sprintf("set per_site = true, with %q in packages", wheel.Requirement())
	case f.Installer == nil:
		return fmt.Sprintf("add %q to packages, and the image will use its ptxas", wheel.Requirement())
	}
	return strings.Join([]string{
		f.Installer.Install(wheel.Requirement()),
		f.Installer.SetVariable(variable, f.GPUTools.SitePackages+"/"+PtxasWheelDir+"/bin/ptxas"),
	}, ", then ")
}
