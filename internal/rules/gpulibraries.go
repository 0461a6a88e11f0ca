package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A GPUDrop is a row of tables/dropped-gpus.json. It says from which release on one of NVIDIA's wheels lacks kernels
// for old GPUs. Only a plan relies on it, because an audit reads the kernels themselves.
type GPUDrop struct {
	Library string `json:"library"`
	Package string `json:"package"`
	// CUDA is the major release that the wheel is for.
	CUDA int `json:"cuda"`
	// From is the first release that runs on no GPU before OldestGPU.
	From      string `json:"from"`
	OldestGPU int    `json:"oldest_gpu"`
	// Last is the series before From. It is empty if the wheel never had such kernels.
	Last string `json:"last,omitempty"`
	// CondaLast is the last series before From that conda-forge has.
	CondaLast  string `json:"conda_last,omitempty"`
	MeasuredIn string `json:"measured_in"`
}

var gpuDrops = mustLoadTable[GPUDrop]("dropped-gpus.json")

// Earlier returns the range of the releases that still have the old GPUs' kernels.
func (d GPUDrop) Earlier() version.Constraint {
	return version.Constraint("<" + d.From)
}

// A GPULibrary is one of NVIDIA's libraries that an image uses.
type GPULibrary struct {
	// Title names it without a release, as in "cuDNN".
	Title string
	// Origin names the package that it comes from, with the version, or else its directory.
	Origin string
	// Package is the wheel that holds it, or the conda package if IsConda is set. It is empty for any other library.
	Package string
	IsConda bool
	// CUDA is the major release that it is for, or 0.
	CUDA int
	// OldestGPU is the oldest that it has kernels for.
	OldestGPU int
	// Requirement is the one of the stack's packages that demands this release, if any.
	Requirement string
	// User names the package that loads it, unless that is the framework or is not known.
	User string
}

// A gpuUse is a GPU that an image is meant for.
type gpuUse struct {
	gpu int
	// statement says who names the GPU, as in "cluster has sm_70 GPUs".
	statement string
}

// gpuUses lists the GPUs of the sites and of cuda.architectures, oldest first.
// It leaves out those that the framework cannot run on, which other rules report.
func (f *Facts) gpuUses() []gpuUse {
	var uses []gpuUse
	for _, site := range f.Sites {
		for _, gpu := range site.GPUs {
			uses = append(uses, gpuUse{gpu: gpu, statement: fmt.Sprintf("%s has sm_%d GPUs", site.Name, gpu)})
		}
	}
	for _, gpu := range f.Architectures {
		uses = append(uses, gpuUse{gpu: gpu, statement: fmt.Sprintf("cuda.architectures has sm_%d", gpu)})
	}
	slices.SortStableFunc(uses, func(a, b gpuUse) int { return a.gpu - b.gpu })
	return slices.DeleteFunc(uses, func(use gpuUse) bool { return !f.frameworkRunsOn(use.gpu) })
}

// frameworkRunsOn is true for a framework that has no kernels, since another package may use the GPU.
func (f *Facts) frameworkRunsOn(gpu int) bool {
	return f.Wheel.Empty() || f.Wheel.RunsOn(gpu)
}

// GPUDrops returns the rows of the wheels whose later releases lack kernels for one of the image's GPUs.
func (f *Facts) GPUDrops() []GPUDrop {
	uses := f.gpuUses()
	return slices.DeleteFunc(slices.Clone(gpuDrops), func(drop GPUDrop) bool {
		return len(uses) == 0 || uses[0].gpu >= drop.OldestGPU
	})
}

// CuDNNLimits returns the requirements that keep a wheel's cuDNN at a release with kernels for the sites' GPUs.
func CuDNNLimits(wheel abi.Wheel, sites []abi.Site) []string {
	facts := Facts{Wheel: wheel, Sites: sites}
	pin := wheel.CuDNNRequirement()
	var limits []string
	for _, drop := range facts.GPUDrops() {
		allowsLater := version.Overlap(pin.Range, version.Constraint(">="+drop.From))
		if pin.Name == drop.Package && allowsLater && version.Overlap(pin.Range, drop.Earlier()) {
			limits = append(limits, drop.Earlier().On(drop.Package))
		}
	}
	return limits
}

// HeldBackNote returns the note that a plan keeps a package at a release from before one of [Facts.GPUDrops].
func (f *Facts) HeldBackNote(drop GPUDrop, pkg string) abi.Finding {
	message := fmt.Sprintf("%s, so %s is kept below %s, the release in which %s dropped such GPUs",
		f.gpuUses()[0].statement, pkg, drop.From, drop.Library)
	return SiteCuDNN.Finding(abi.Note, message, "")
}

// Predict returns what an audit would find in a wheel from after the drop. origin is as in [GPULibrary].
func (d GPUDrop) Predict(origin string) GPULibrary {
	return GPULibrary{Title: d.Library, Origin: origin, Package: d.Package, CUDA: d.CUDA, OldestGPU: d.OldestGPU}
}

// SiteCuDNN checks that NVIDIA's libraries still have kernels for the GPUs that the image is meant for.
var SiteCuDNN = &Rule{
	ID:    "site-cudnn",
	Title: "cuDNN or a CUDA library has dropped the site's GPUs",
	Explanation: "cuDNN 8.8 dropped Kepler. cuDNN 9.11 dropped Maxwell, Pascal and Volta, and so did all of CUDA " +
		"13's libraries. The framework may start on such a GPU, and fails at its first convolution. Where a range of " +
		"releases is allowed, as by TensorFlow from 2.20, the lock takes one that supports the sites' GPUs and " +
		"cuda.architectures, and a note says so. An audit reads the kernels of cuDNN, cuBLAS, cuRAND, " +
		"cuSOLVER and cuSPARSE. It is a warning if the library is for another package than the framework.",
	Fix:              "Use cuDNN 9.10 or older, and builds for CUDA 12.",
	Source:           "https://github.com/immich-app/immich/pull/23110",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteCuDNN,
}

func checkSiteCuDNN(f *Facts, r *report) {
	uses := f.gpuUses()
	if len(uses) == 0 {
		return
	}

	// One fix replaces all the libraries of a CUDA release.
	var fixes []string
	for _, library := range f.GPULibraries {
		if uses[0].gpu >= library.OldestGPU {
			continue
		}
		fix := f.olderLibraryFix(library)
		if slices.Contains(fixes, fix) {
			continue
		}
		fixes = append(fixes, fix)

		severity := abi.Error
		if library.User != "" || f.Wheel.CUDA == "" {
			severity = abi.Warning
		}
		finding := r.add(severity, fix, "%s, and the %s of %s has no kernels for any before sm_%d",
			uses[0].statement, library.Title, library.Origin, library.OldestGPU)
		finding.Requirement = library.Requirement
	}
}

// olderLibraryFix says how to get a release of a library from before it dropped the old GPUs.
func (f *Facts) olderLibraryFix(library GPULibrary) string {
	index := slices.IndexFunc(gpuDrops, func(drop GPUDrop) bool {
		sameCUDA := library.CUDA == 0 || drop.CUDA == library.CUDA
		return drop.Library == library.Title && sameCUDA && drop.OldestGPU == library.OldestGPU && drop.Last != ""
	})
	if index < 0 {
		return "choose a build of " + f.userOf(library) + " for an earlier major release of CUDA"
	}

	drop := gpuDrops[index]
	pin := f.Wheel.CuDNNRequirement()
	requirement := drop.Package + "==" + drop.Last + ".*"
	switch {
	case pin.Name == drop.Package && !version.Overlap(pin.Range, drop.Earlier()):
		return fmt.Sprintf("choose an older release of %s, as this one requires %s", f.Framework.Package, pin)
	case library.IsConda && f.Installer == nil:
		return "choose an older release of " + f.Framework.Package
	case f.Installer == nil:
		return fmt.Sprintf("ask for %q instead, or leave it to stackbuild", requirement)
	case library.IsConda:
		return f.Installer.InstallConda(library.Package + "=" + drop.CondaLast)
	case library.Package == drop.Package:
		return f.Installer.Install(requirement)
	}
	return fmt.Sprintf("use %s %s in place of that of %s", drop.Library, drop.Last, library.Origin)
}

// userOf names the package that a library was installed for.
func (f *Facts) userOf(library GPULibrary) string {
	switch {
	case library.User != "":
		return library.User
	case f.Wheel.CUDA != "":
		return f.Framework.Package
	}
	return "the package that uses it"
}
