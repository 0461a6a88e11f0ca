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

// A TritonRelease is a row of tables/triton-releases.json, which is sorted by release.
type TritonRelease struct {
	// Triton is a series of releases, and Torch the first series of PyTorch that requires it.
	Triton string `json:"triton"`
	Torch  string `json:"torch"`
	// Ptxas is the CUDA release of the assembler that it bundles.
	Ptxas string `json:"ptxas"`
	// OlderDriversWork is set if drivers for CUDA 11 are reported to load that assembler's output, although NVIDIA
	// does not support it: https://github.com/triton-lang/triton/issues/2971.
	OlderDriversWork bool `json:"older_drivers_work,omitempty"`
	// LaterPtxas is a second assembler, for the GPUs from LaterFromGPU on.
	// LaterVariable selects another in its place. It is empty if the name is not one that a shell can set.
	LaterPtxas    string `json:"later_ptxas,omitempty"`
	LaterFromGPU  int    `json:"later_from_gpu,omitempty"`
	LaterVariable string `json:"later_variable,omitempty"`
	// FindsDriver is set if it links against libcuda.so, which not every container runtime supplies.
	FindsDriver DriverSearch `json:"finds_driver,omitempty"`
	MeasuredIn  string       `json:"measured_in"`
}

// A DriverSearch is how a release of triton looks for libcuda.so.
type DriverSearch string

// The ways to look, oldest first.
const (
	// ByWhereis runs `whereis libcuda.so`.
	ByWhereis DriverSearch = "whereis"
	// ByLdconfig runs `ldconfig -p`, and looks nowhere else.
	ByLdconfig DriverSearch = "ldconfig"
	// ByVariable takes the directory from TRITON_LIBCUDA_PATH if that is set.
	ByVariable DriverSearch = "variable"
)

var tritonReleases = mustLoadTable[TritonRelease]("triton-releases.json")

// TritonPackages are the names under which triton is published for NVIDIA's GPUs.
var TritonPackages = []string{"triton", "pytorch-triton"}

// PtxasVariable selects the assembler that triton runs.
const PtxasVariable = "TRITON_PTXAS_PATH"

// LookUpTriton returns the row for a release of triton, and whether there is one.
func LookUpTriton(release string) (TritonRelease, bool) {
	for _, row := range tritonReleases {
		if row.Triton == version.Truncate(release, 2) {
			return row, true
		}
	}
	return TritonRelease{}, false
}

// TritonOf returns the series of triton that a framework's wheel requires, or "".
func TritonOf(wheel abi.Wheel) string {
	if wheel.Name != frameworks.PyTorch || wheel.CUDA == "" || wheel.Version == "" {
		return ""
	}
	for _, row := range slices.Backward(tritonReleases) {
		if version.Compare(version.Truncate(wheel.Version, 2), row.Torch) >= 0 {
			return row.Triton
		}
	}
	return ""
}

// Variables lists the variables that replace the release's assemblers.
func (t TritonRelease) Variables() []string {
	if t.LaterVariable == "" {
		return []string{PtxasVariable}
	}
	return []string{PtxasVariable, t.LaterVariable}
}

// assemblerFor returns the bundled assembler for a GPU, and the variable that replaces it, if there is one.
func (t TritonRelease) assemblerFor(gpu int) (ptxas, variable string) {
	if t.LaterPtxas != "" && gpu >= t.LaterFromGPU {
		return t.LaterPtxas, t.LaterVariable
	}
	return t.Ptxas, PtxasVariable
}

// Triton describes the compiler that torch.compile uses for GPUs.
type Triton struct {
	// Version is empty if there is no triton.
	Version string
	// Assemblers gives the CUDA release of each ptxas that replaces a bundled one, by the variable that names it.
	// The release is empty if it is not known.
	Assemblers map[string]string
}

// A PtxasWheel is a row of tables/ptxas-wheels.json: the last release of one of NVIDIA's wheels that hold a ptxas.
type PtxasWheel struct {
	Package string `json:"package"`
	Ptxas   string `json:"ptxas"`
	// OldestTriton is the first series that can write PTX for it.
	OldestTriton string `json:"oldest_triton"`
	MeasuredIn   string `json:"measured_in"`
}

var ptxasWheels = mustLoadTable[PtxasWheel]("ptxas-wheels.json")

// PtxasWheels lists the wheels that hold a ptxas, oldest CUDA first.
func PtxasWheels() []PtxasWheel { return slices.Clone(ptxasWheels) }

// PtxasWheelDir is where such a wheel puts bin/ptxas and nvvm/libdevice, relative to site-packages.
const PtxasWheelDir = "nvidia/cuda_nvcc"

// Requirement asks for the wheel's last series.
func (w PtxasWheel) Requirement() string {
	return w.Package + "==" + w.Ptxas + ".*"
}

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

	var reported []string
	add := func(severity abi.Severity, fix, format string, args ...any) {
		if message := fmt.Sprintf(format, args...); !slices.Contains(reported, message) {
			reported = append(reported, message)
			r.add(severity, fix, "%s", message)
		}
	}
	for _, target := range f.tritonTargets() {
		site := target.site
		ptxas, variable := release.assemblerFor(target.gpu)
		replacement, isReplaced := f.Triton.Assemblers[variable]
		assembler := fmt.Sprintf("triton %s assembles its kernels with its own ptxas %s", release.Triton, ptxas)
		if isReplaced {
			ptxas = replacement
			assembler = fmt.Sprintf("triton %s assembles its kernels with the ptxas %s of %s",
				release.Triton, ptxas, variable)
		}

		switch {
		case target.isTooOld():
			add(abi.Note, "", "%s has sm_%d GPUs, on which torch.compile does not work, as triton needs sm_%d",
				site.Name, target.gpu, oldestTritonGPU)
		case ptxas == "":
		case !target.isKnownTo(ptxas):
			add(abi.Warning, f.ptxasFix(release, variable, site),
				"%s has sm_%d GPUs, and %s, which does not know them, so torch.compile fails",
				site.Name, target.gpu, assembler)
		case !target.loadsOutputOf(ptxas) && release.OlderDriversWork && !isReplaced:
			add(abi.Note, f.ptxasFix(release, variable, site),
				"%s has driver %s, and %s, which NVIDIA supports only from driver %s; it is reported to work",
				site.Name, site.Driver, assembler, MinDriver(ptxas))
		case !target.loadsOutputOf(ptxas):
			add(abi.Warning, f.ptxasFix(release, variable, site),
				"%s has driver %s, and %s, whose output needs driver %s, so torch.compile fails",
				site.Name, site.Driver, assembler, MinDriver(ptxas))
		case isReplaced && f.Installer == nil:
			add(abi.Note, "", "%s, which suits %s", assembler, site.Name)
		}
	}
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
