package rules

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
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
