package abi

import "stackbuild/internal/abi/platform"

// ManifestSchema is the version of the manifest's format.
const ManifestSchema = 1

// ManifestLabel is the label of an image that holds its manifest.
const ManifestLabel = "stackbuild.abi.manifest"

// The files in which an image describes itself.
const (
	ManifestPath = "/etc/stackbuild/abi.json"
	// StackPath and LockPath hold the stack and the lock that the image was built from.
	StackPath = "/etc/stackbuild/stack.hcl"
	LockPath  = "/etc/stackbuild/stack.lock.json"
	// IdentityPath holds the cell's name and input hash, which the self-test reports.
	IdentityPath = "/etc/stackbuild/image.json"
)

// A Manifest describes the binary interfaces of one image.
// docs/schemas/manifest.json explains each field.
type Manifest struct {
	Schema     int         `json:"schema"`
	Python     Python      `json:"python"`
	Framework  Framework   `json:"framework"`
	Toolchain  Toolchain   `json:"toolchain"`
	Extensions []Extension `json:"extensions"`
	MPI        *MPI        `json:"mpi"`
	NCCL       *NCCL       `json:"nccl"`
	CUDA       *CUDA       `json:"cuda"`
	OpenMP     []string    `json:"openmp"`
	Requires   Requires    `json:"requires"`
	Provides   Symbols     `json:"provides"`
	Tests      []Test      `json:"tests"`
	// Platform is the CPU architecture. Read it with Platform.Get, since it may be absent for x86-64.
	Platform platform.Name `json:"platform,omitempty"`
	// Libraries are those of the stack's library blocks.
	Libraries []CompiledLibrary `json:"libraries,omitempty"`
	// NCCLNetwork is nil if no copy of NCCL is loaded.
	NCCLNetwork *NCCLNetwork `json:"nccl_network,omitempty"`
	// ROCm is nil unless the image is for AMD's GPUs.
	ROCm *ROCm `json:"rocm,omitempty"`
	// SmallPageFiles has, for each package, the worst of its files that do not load under every page size.
	SmallPageFiles []SmallPageFile `json:"small_page_files,omitempty"`
	// Untested lists the tests that the build could not run, or whose failure was waived.
	Untested []UntestedItem `json:"untested,omitempty"`
	Warnings []Finding      `json:"warnings"`
	Waivers  []Waiver       `json:"waivers"`
}

// Python is the interpreter.
type Python struct {
	Version string `json:"version"`
	ABI     string `json:"abi"`
}

// Framework identifies the framework's wheel, with which everything else must be compatible.
type Framework struct {
	Name      string    `json:"name"`
	Package   string    `json:"package"`
	Version   string    `json:"version"`
	Compilers []string  `json:"compilers"`
	StringABI StringABI `json:"cxx11_abi"`
}

// Toolchain is what compiled the extensions.
type Toolchain struct {
	Name          string `json:"name"`
	Compiler      string `json:"compiler"`
	Origin        string `json:"origin"`
	GXXABIVersion int    `json:"gxx_abi_version"`
}

// PackagedOrigin is the Origin of a toolchain that stackbuild assembled.
// The Origin of any other toolchain is the digest of its image.
const PackagedOrigin = "conda-forge"

// AliasInstaller is the INSTALLER of a Python distribution that has no files. Such a distribution
// only lets other packages depend on the framework by its plain name.
const AliasInstaller = "stackbuild-alias"

// An Extension is a package compiled against the framework.
type Extension struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	StringABI StringABI `json:"cxx11_abi"`
	Features  []string  `json:"features"`
	Fixes     []string  `json:"fixes"`
	// Prebuilt is set if it was not compiled for this image.
	Prebuilt *PrebuiltWheel `json:"prebuilt,omitempty"`
}

// MPI is the MPI library that the extensions load.
type MPI struct {
	Name             string   `json:"name"`
	Version          string   `json:"version"`
	Family           string   `json:"family"`
	Soname           string   `json:"soname"`
	PMI              []string `json:"pmi"`
	BackgroundThread bool     `json:"background_thread"`
	Fabrics          []string `json:"fabrics"`
}

// NCCL is the NCCL library that the extensions load.
type NCCL struct {
	Version string   `json:"version"`
	CUDA    string   `json:"cuda"`
	Link    string   `json:"link"`
	Fabrics []string `json:"fabrics"`
}

// CUDA is what the image needs of a GPU and its driver.
type CUDA struct {
	Runtime   string `json:"runtime"`
	NVCC      string `json:"nvcc"`
	MinDriver string `json:"min_driver"`
	// Compat is set if the image has a forward-compatibility driver.
	Compat *CompatDriver `json:"compat,omitempty"`
	GPUCode
}

// Requires is what the image's packages need from the base image and the host.
type Requires struct {
	GLIBC         string   `json:"glibc"`
	CPU           []string `json:"cpu"`
	HostLibraries []string `json:"host_libraries"`
}

// Symbols are the highest versions of the C and C++ runtimes' symbols.
type Symbols struct {
	GLIBC   string `json:"glibc"`
	GLIBCXX string `json:"glibcxx"`
	CXXABI  string `json:"cxxabi"`
}

// An UntestedItem records a test that the image has not passed.
type UntestedItem struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// A Test records a test that the image passed.
type Test struct {
	Name     string `json:"name"`
	Launcher string `json:"launcher"`
	Ranks    int    `json:"ranks"`
	Device   string `json:"device"`
	// Without names the layers of the image that the test ran without, and OnRequest those of which it got only the
	// packages that Python asked for. A test with neither saw the whole image.
	Without   []string `json:"without,omitempty"`
	OnRequest []string `json:"on_request,omitempty"`
}
