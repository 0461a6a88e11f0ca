package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A CompatRelease is a row of tables/compat-drivers.json, which is sorted by version. Its branches are those that
// the package's libcuda lists in its ELF note .note.cuda.fwd_compatibility, apart from its own.
type CompatRelease struct {
	CUDA string `json:"cuda"`
	abi.CompatDriver
	Source string `json:"source"`
}

// CompatPackage is the conda package of the forward-compatibility driver. It has the driver's version.
const CompatPackage = "cuda-compat-impl"

// CompatReleases are the known releases of NVIDIA's forward-compatibility driver.
var CompatReleases = mustLoadTable[CompatRelease]("compat-drivers.json")

// dataCentreGPUs are the compute capabilities that no GeForce, TITAN, Quadro or RTX card has.
var dataCentreGPUs = []int{80, 90, 100, 103}

// LookUpCompat returns the forward-compatibility driver of a version, or nil if it is unknown.
func LookUpCompat(driver string) *abi.CompatDriver {
	for i, release := range CompatReleases {
		if release.Version == driver {
			return &CompatReleases[i].CompatDriver
		}
	}
	return nil
}

// ChooseCompat returns the forward-compatibility driver for an image's newest CUDA, or nil if there is none for its
// major release. That is the one with which the most sites can run it, and then the first that compiles its PTX.
func ChooseCompat(cuda string, sites []abi.Site) *abi.CompatDriver {
	var best *abi.CompatDriver
	bestScore := []int{}
	for i, release := range CompatReleases {
		if version.Major(release.CUDA) != version.Major(cuda) {
			continue
		}
		var runningSites, compilesItsPTX int
		for _, site := range sites {
			if !certainlyBefore(withCompat(site, &release.CompatDriver).Driver, MinDriver(cuda)) {
				runningSites++
			}
		}
		if version.Compare(release.CUDA, cuda) >= 0 {
			compilesItsPTX = 1
		}
		if score := []int{runningSites, compilesItsPTX}; slices.Compare(score, bestScore) > 0 {
			best, bestScore = &CompatReleases[i].CompatDriver, score
		}
	}
	return best
}

// usesCompat reports whether a site's jobs load a forward-compatibility driver. compat may be nil.
func usesCompat(site abi.Site, compat *abi.CompatDriver) bool {
	return compat.Replaces(site.Driver) && !abi.DisablesCompat(site.Env)
}

// withCompat returns a site as the programs of an image with a forward-compatibility driver see it. compat may be nil.
func withCompat(site abi.Site, compat *abi.CompatDriver) abi.Site {
	if usesCompat(site, compat) {
		site.Name += " (with cuda.compat)"
		site.Driver = compat.Version
	}
	return site
}

// compat returns the image's forward-compatibility driver, or nil.
func (f *Facts) compat() *abi.CompatDriver {
	if f.CUDA == nil {
		return nil
	}
	return f.CUDA.Compat
}

// sitesWithCompat returns the sites, each with the driver that the image uses there.
func (f *Facts) sitesWithCompat() []abi.Site {
	var sites []abi.Site
	for _, site := range f.Sites {
		sites = append(sites, withCompat(site, f.compat()))
	}
	return sites
}

// fixByCompat names cuda.compat if it would give a site the needed driver, and otherwise returns "".
func (f *Facts) fixByCompat(site abi.Site, needed string) string {
	if f.Foreign || f.CUDA == nil {
		return ""
	}
	suffices := func(compat *abi.CompatDriver) bool {
		return compat.Replaces(site.Driver) && !before(compat.Version, needed)
	}
	sites := f.Sites
	if len(f.AllSites) > 0 {
		sites = f.AllSites
	}

	var steps []string
	if !suffices(f.CUDA.Compat) {
		if !suffices(ChooseCompat(version.Max(f.CUDA.Runtime, f.CUDA.NVCC), sites)) {
			return ""
		}
		build := "build the image with compat = true in its cuda block"
		if f.Advisor != nil || f.CUDA.Compat != nil {
			// The release of the driver depends on the sites that the stack lists.
			build += ", and " + site.Name + " among its sites"
		}
		steps = append(steps, build)
	}
	if abi.DisablesCompat(site.Env) {
		steps = append(steps, "remove "+abi.CompatSwitch+" from the env of "+site.Name)
	}

	fix := strings.Join(steps, ", and ")
	if !hasDataCentreGPUs(site) {
		fix += ", if those GPUs are data-centre models"
	}
	return fix
}

func hasDataCentreGPUs(site abi.Site) bool {
	mayBeOtherModel := func(gpu int) bool { return !slices.Contains(dataCentreGPUs, gpu) }
	return len(site.GPUs) > 0 && !slices.ContainsFunc(site.GPUs, mayBeOtherModel)
}

// SiteCompat says where the other rules have counted on the forward-compatibility driver.
var SiteCompat = &Rule{
	ID:    "site-compat",
	Title: "The site depends on the forward-compatibility driver",
	Explanation: "With cuda.compat, the image uses its own driver libraries on a host whose driver is of an older " +
		"branch that they accept, and the other rules assume so. They work only on data-centre GPUs. This is a " +
		"warning if the site's own driver would not do, and its compute capabilities are also those of other " +
		"cards. Otherwise it is a note. A stack gets a warning if no such driver is packaged for its CUDA.",
	Fix:              "Check with nvidia-smi that the GPUs are not GeForce, TITAN, Quadro or workstation RTX cards.",
	Source:           "https://docs.nvidia.com/deploy/cuda-compatibility/",
	Waivable:         true,
	topic:            OnCompilers,
	appliesToForeign: true,
	check:            checkSiteCompat,
}

func checkSiteCompat(f *Facts, r *report) {
	compat := f.compat()
	if compat == nil {
		return
	}

	const message = "%s has driver %s, so the image uses its forward-compatibility driver %s there"
	fullDriver := lookUpPTX(PTXVersion(f.newestCUDA())).Driver
	for _, site := range f.Sites {
		switch {
		case !usesCompat(site, compat):
		case hasDataCentreGPUs(site) || f.runsOnOwnDriver(site):
			r.add(abi.Note, "", message+", on data-centre GPUs", site.Name, site.Driver, compat.Version)
		default:
			fix := "if nvidia-smi shows GeForce, TITAN, Quadro or workstation RTX cards, " +
				upgradeDriver(site, fullDriver) + "; otherwise waive site-compat"
			r.add(abi.Warning, fix, message+", provided that its GPUs are data-centre models, which was not checked",
				site.Name, site.Driver, compat.Version)
		}
	}
}

// runsOnOwnDriver reports whether the image would also run at a site without its forward-compatibility driver.
func (f Facts) runsOnOwnDriver(site abi.Site) bool {
	cuda := *f.CUDA
	cuda.Compat = nil
	f.CUDA = &cuda
	f.Sites = []abi.Site{site}

	r := report{rule: SiteDriver}
	checkSiteDriver(&f, &r)
	checkSitePTX(&f, &r)
	return len(r.findings) == 0
}
