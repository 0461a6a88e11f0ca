package rules

import (
	"fmt"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// An ncclForCUDA is a row of tables/nccl-cuda.json.
type ncclForCUDA struct {
	CUDAMajor int `json:"cuda_major"`
	// OldestNCCL is the first release whose makefiles/common.mk supports that major release of CUDA.
	OldestNCCL string `json:"oldest_nccl"`
	Source     string `json:"source"`
}

var ncclsForCUDA = mustLoadTable[ncclForCUDA]("nccl-cuda.json")

// oldestNCCLForHorovod is the oldest NCCL that Horovod supports with any CUDA.
const oldestNCCLForHorovod = "2.0"

// oldestNCCL returns the oldest NCCL that Horovod can use with a major release of CUDA.
func oldestNCCL(cudaMajor int) string {
	for _, row := range ncclsForCUDA {
		if row.CUDAMajor == cudaMajor {
			return row.OldestNCCL
		}
	}
	return oldestNCCLForHorovod
}

// NCCLRelease checks NCCL against the wheel's CUDA release.
var NCCLRelease = &Rule{
	ID:    "nccl-cuda",
	Title: "That NCCL was not built for the wheel's CUDA",
	Explanation: "An NCCL that is older than a major CUDA release was never built for it: CUDA 11 needs 2.7, " +
		"CUDA 12 needs 2.16 and CUDA 13 needs 2.25. Horovod needs 2.0. A finished image whose NCCL was built on " +
		"another major release gets a warning, and so does a stack that asks for NCCL with a CPU wheel.",
	Fix:              "Leave nccl out.",
	Source:           "https://github.com/NVIDIA/nccl/blob/master/makefiles/common.mk",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkNCCLRelease,
}

func checkNCCLRelease(f *Facts, r *report) {
	if f.CUDA == nil || f.NCCL == nil {
		return
	}

	const fix = "choose an NCCL release that was built for the wheel's CUDA"
	cudaMajor := version.Major(f.CUDA.Runtime)
	if f.NCCL.CUDA != "" {
		if version.Major(f.NCCL.CUDA) != cudaMajor {
			r.add(abi.Warning, fix, "NCCL %s is built on CUDA %s, and %s on CUDA %s",
				f.NCCL.Version, f.NCCL.CUDA, f.framework(), f.CUDA.Runtime)
		}
		return
	}

	// It is not known which CUDA this NCCL was built on, so go by its release.
	if oldest := oldestNCCL(cudaMajor); before(f.NCCL.Version, oldest) {
		r.add(abi.Error, fix, "%s is built on CUDA %s, where Horovod needs NCCL %s or later, and the stack has %s",
			f.framework(), f.CUDA.Runtime, oldest, f.NCCL.Version)
	}
}

// An ncclFunction is a row of tables/nccl-functions.json.
type ncclFunction struct {
	Name string `json:"name"`
	// Since is the first release whose src/nccl.h.in declares the function.
	Since  string `json:"since"`
	Source string `json:"source"`
}

var ncclFunctions = mustLoadTable[ncclFunction]("nccl-functions.json")

// NCCLSince returns the NCCL release that added a function, or "" if the function is old or unknown.
func NCCLSince(function string) string {
	for _, row := range ncclFunctions {
		if row.Name == function {
			return row.Since
		}
	}
	return ""
}

// newestNCCLFunction returns the function that NCCL added last, and the release that added it.
// Both are "" if the table has none of the functions.
func newestNCCLFunction(functions []string) (string, string) {
	var newest, newestSince string
	for _, function := range functions {
		if since := NCCLSince(function); version.Compare(since, newestSince) > 0 {
			newest = function
			newestSince = since
		}
	}
	return newest, newestSince
}

// NCCLWheel compares the NCCL that will be loaded with the one that the framework was built with.
var NCCLWheel = &Rule{
	ID:    "nccl-wheel",
	Title: "That NCCL is not the one that the wheel was built with",
	Explanation: "A process loads one libnccl.so.2, which the framework and Horovod share. If it lacks a function " +
		"that the wheel imports, the import fails, so that is an error. A release older than the wheel's pin is " +
		"a warning. A newer release is a note, and so is a copy inside the wheel, which Horovod does not use.",
	Fix:              "Leave nccl out.",
	Source:           "https://github.com/pytorch/pytorch/issues/119072",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkNCCLWheel,
	sourceIsAbout:    frameworks.PyTorch,
}

// checkNCCLWheel reports only the most serious difference.
func checkNCCLWheel(f *Facts, r *report) {
	// An extension's static copy is not the one that the framework loads.
	if f.NCCL == nil || f.NCCL.Version == "" || f.NCCL.Link == "static" {
		return
	}
	loaded := f.NCCL.Version

	function, since := newestNCCLFunction(f.Wheel.NCCL.Imports)
	if before(loaded, since) {
		r.add(abi.Error, f.chooseFix("leave nccl out", f.laterNCCLFix(since)),
			"%s imports %s, which came with NCCL %s, and will load %s", f.framework(), function, since, loaded)
		return
	}

	pin := f.Wheel.NCCL.Requirement()
	if pin.Name != "" && !pin.Range.Allows(loaded) {
		severity := abi.Note
		if before(loaded, version.Example(pin.Range)) {
			severity = abi.Warning
		}
		fix := f.chooseFix("leave nccl out",
			f.installFix(pin.Name+string(pin.Range))+", and keep other copies off the library path")
		r.add(severity, fix, "%s pins %s, and will load NCCL %s instead", f.framework(), pin, loaded)
		return
	}

	if f.Wheel.NCCL.Inside != "" && !f.Foreign {
		r.add(abi.Note, "", "%s holds NCCL %s for its own use, and Horovod loads %s",
			f.framework(), f.Wheel.NCCL.Inside, loaded)
	}
}

// An ncclDefect is a row of tables/nccl-defects.json, taken from the message of the tag that fixed the defect.
type ncclDefect struct {
	FixedIn string `json:"fixed_in"`
	// Defect completes a sentence that starts with "NCCL 2.18.1".
	Defect string `json:"defect"`
	Source string `json:"source"`
}

var ncclDefects = mustLoadTable[ncclDefect]("nccl-defects.json")

// affects reports whether a release has the defect. The tags do not say when a defect began,
// so only the earlier releases of the same minor series are assumed to have it.
func (d ncclDefect) affects(release string) bool {
	return before(release, d.FixedIn) && version.Truncate(release, 2) == version.Truncate(d.FixedIn, 2)
}

// NCCLDefect warns of NCCL releases with known bugs.
var NCCLDefect = &Rule{
	ID:    "nccl-defect",
	Title: "That NCCL has a known defect",
	Explanation: "A later patch release of the same series fixes a crash, a hang or data corruption. " +
		"This is a warning. PyTorch 2.1 pins such a release, 2.18.1. In an environment that has the release which " +
		"its framework pins, it is a note until `check` is given a site, since the defects need several GPUs.",
	Fix:              "Set nccl to the release that has the fix.",
	Source:           "https://docs.nvidia.com/deeplearning/nccl/release-notes/",
	Waivable:         true,
	topic:            OnNCCL,
	appliesToForeign: true,
	check:            checkNCCLDefect,
}

func checkNCCLDefect(f *Facts, r *report) {
	if f.NCCL == nil {
		return
	}
	severity := abi.Warning
	if pin := f.Wheel.NCCL.Requirement(); f.Foreign && len(f.Sites) == 0 && pin.Name != "" {
		if pin.Range.Allows(f.NCCL.Version) {
			severity = abi.Note
		}
	}
	for _, row := range ncclDefects {
		if !row.affects(f.NCCL.Version) {
			continue
		}
		fix := f.chooseFix(fmt.Sprintf(`set nccl = ">=%s"`, row.FixedIn), f.laterNCCLFix(row.FixedIn))
		finding := r.add(severity, fix, "NCCL %s %s; %s fixes that", f.NCCL.Version, row.Defect, row.FixedIn)
		finding.Source = row.Source
	}
}
