// Package build makes the image of one planned cell.
//
// make.go lists the phases. In order, they are:
//   - make a layer from each group of packages, copy block and user-supplied image (layers.go, copies.go, supplied.go),
//     and adapt the recipe to their files (prepare.go, plainwheels.go);
//   - take the inert layers away from the steps that do not need them (inert.go, requests.go);
//   - run the steps that are not cached (stepcache.go) on a builder (solve.go), and read the tests' results (tests.go);
//   - turn the steps' outputs into layers, and stack all the layers (outputs.go);
//   - audit the stacked files (audit.go);
//   - add the ABI manifest and write the image, its SBOM and its provenance (write.go, imageconfig.go, attest).
//
// spec.go defines the input hash. cache.go and published.go use it to find an image that need not be made again.
package build

import (
	"runtime"
	"sync"

	"github.com/moby/locker"
	"golang.org/x/sync/semaphore"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/pipeline/workspace"
)

// maxParallelLayers caps the layers and packages that are unpacked or compressed at once, to limit memory.
const maxParallelLayers = 6

// Options say how images are made.
type Options struct {
	// NoCache makes every layer and runs every step again.
	NoCache bool
	// Strict fails early on a machine that is sure to add a warning to the image.
	Strict bool
	// Caches are the shared caches that the steps are read from and written to.
	Caches buildkit.Caches
}

// A Factory makes images. It is safe for concurrent use, and cells that have a layer in common make it only once.
type Factory struct {
	workspace *workspace.Workspace
	options   Options
	progress  workspace.Progress

	// cores has a slot for each layer or package that may be unpacked or compressed at once.
	cores *semaphore.Weighted
	// layerLocks lets one cell make a layer while the others wait. The names of the locks are cache keys.
	layerLocks locker.Locker
	// freshLayers holds the cache keys of the layers that this factory made. Even NoCache reuses those.
	freshLayers sync.Map
}

// NewFactory returns a factory that keeps its layers and images in a workspace.
func NewFactory(ws *workspace.Workspace, options Options, progress workspace.Progress) *Factory {
	slots := min(runtime.GOMAXPROCS(0)+1, maxParallelLayers)
	return &Factory{
		workspace: ws,
		options:   options,
		progress:  progress,
		cores:     semaphore.NewWeighted(int64(slots)),
	}
}

func (f *Factory) scratchDir() string {
	return f.workspace.Home.Scratch()
}

// An Artifact is a cell's image, with the findings of its audit and the results of its tests.
type Artifact struct {
	Image    *oci.Image
	Findings []abi.Finding
	Tests    []TestResult

	summary buildSummary
}

// CheckStrict implements --strict. If strict is set, it fails a cell whose worst finding is a warning.
func CheckStrict(strict bool, cell string, findings []abi.Finding) error {
	if strict && abi.VerdictOf(findings) == abi.Warn {
		return errkind.Rejected("--strict allows no warning, and %s has one", cell)
	}
	return nil
}
