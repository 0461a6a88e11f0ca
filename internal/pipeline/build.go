package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/packages/store"
	"stackbuild/internal/pipeline/bundle"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/pipeline/publish"
	"stackbuild/internal/pipeline/shard"
)

// A BuildRequest asks for cells to be built and published.
type BuildRequest struct {
	Stacks Stacks
	// Bundle, if set, is the path of a bundle that supplies every input. The build is then offline and locked.
	// If Stacks names no file, the bundle's own cells are built.
	Bundle string
	// Devel adds to each cell an image that also has the toolchain.
	Devel bool
	// Shard is the part of the matrix to build.
	Shard shard.Shard

	// NoCache makes every layer and runs every step again, and hashes every copied file, and every blob that a
	// target already has.
	NoCache bool
	// Caches are the shared caches that steps are read from and written to.
	Caches buildkit.Caches
	// Jobs is the most cells to build at once. Zero means one for each remote builder, or what this machine allows.
	Jobs int
	// Timeout limits the time of each cell. Zero means no limit.
	Timeout time.Duration
	// FailFast stops the other cells when one fails.
	FailFast bool

	Publish publish.Options
	// ReportDir is where the caller will write a report of the build, if anywhere.
	ReportDir string
	// Note is called with remarks about a bundle, before anything is built. It may be nil if Bundle is not set.
	Note func(string)
}

// outputs lists the local paths, or patterns of paths, that the command writes. No copy block may take them in.
func (r BuildRequest) outputs() []string {
	paths := r.Publish.LocalPaths()
	if r.ReportDir != "" {
		paths = append(paths, r.ReportDir)
	}
	for _, cache := range r.Caches.To {
		if cache.Type == "local" {
			paths = append(paths, cache.Attrs["dest"])
		}
	}
	return paths
}

// A BuildResult says what became of a matrix, or of one shard of it.
type BuildResult struct {
	// Results has an entry for each cell of the shard.
	Results []Result
	// Indexes are the multi-platform indexes that were staged.
	Indexes []Index
	Locks   []SavedLock
	// MatrixCells counts the cells of all the shards.
	MatrixCells int
	// MatrixHash identifies those cells and their inputs. It is computed only for a report.
	MatrixHash digest.Digest
	// Rejection is as in PlanResult. The cells that it does not concern are built all the same.
	Rejection error
}

// Build locks the cells if need be, and then builds, tests, audits and publishes each that is accepted.
// The failure of a cell is in its Result, and is not an error of Build.
func Build(ctx context.Context, env Environment, request BuildRequest) (BuildResult, error) {
	if request.Bundle != "" {
		env.Offline = true
	}

	// The targets come first, so that one that cannot be written costs no download.
	publisher, err := openPublisher(ctx, env, request)
	if err != nil {
		return BuildResult{}, err
	}
	defer publisher.Close()

	s, err := openSession(ctx, env, request.outputs())
	if err != nil {
		return BuildResult{}, err
	}
	defer s.close()

	var unpacked *bundle.Bundle
	if request.Bundle != "" {
		unpacked, err = s.openBundle(ctx, request.Bundle, request.Note)
		if err != nil {
			return BuildResult{}, err
		}
		defer unpacked.Close()
		s = s.withWorkspace(unpacked.Workspace)
	}

	planned, err := s.planBuild(ctx, request, unpacked)
	if err != nil {
		return BuildResult{}, err
	}
	// An index needs all of its images, and a shard may have only some.
	var platformSets []publish.PlatformSet
	if request.Shard.IsWhole() {
		platformSets = publish.PlatformSets(planned.cells)
	}
	if err := publisher.PlanIndexes(platformSets); err != nil {
		return BuildResult{}, err
	}
	if err := publisher.CheckTags(planned.cells); err != nil {
		return BuildResult{}, err
	}

	result := BuildResult{MatrixCells: len(planned.cells), Rejection: request.Stacks.rejection(planned.cells)}
	result.Locks, err = saveLocks(planned.plans, locking.Plan.SaveLock)
	if err != nil {
		return BuildResult{}, err
	}
	if request.ReportDir != "" {
		result.MatrixHash, err = shard.MatrixHash(planned.cells)
		if err != nil {
			return BuildResult{}, err
		}
	}

	result.Results = newMatrixBuild(s, request, publisher).run(ctx, request.Shard.Select(planned.cells))
	result.Indexes = publishIndexes(ctx, publisher, platformSets, result.Results)
	result.finishPublishing(ctx, publisher, request)
	return result, nil
}

func openPublisher(ctx context.Context, env Environment, request BuildRequest) (*publish.Publisher, error) {
	return publish.Open(ctx, request.Publish, publish.Transport{
		Access:       env.Access,
		Verification: oci.Verification{Thorough: request.NoCache, Cache: env.Home},
		Scratch:      env.Home.Scratch(),
		Download:     store.New(ctx, env.Home, env.Offline, env.Progress).Get,
	})
}

// planBuild plans the cells to build, including any devel cells. unpacked is nil unless the build is from a bundle.
func (s *session) planBuild(ctx context.Context, request BuildRequest, unpacked *bundle.Bundle) (plannedStacks, error) {
	var planned plannedStacks
	var err error
	if unpacked != nil {
		planned, err = s.planFromBundle(ctx, unpacked, request.Stacks)
		noteUncheckedPins(planned.cells, request.Note)
	} else {
		planned, err = s.planStacks(ctx, request.Stacks, locking.Options{Measure: true, RereadFiles: request.NoCache})
	}
	if err != nil || !request.Devel {
		return planned, err
	}

	planned.cells, err = locking.WithDevel(planned.cells)
	return planned, err
}

// finishPublishing takes the last step of publishing, which is for all cells and indexes together.
func (r *BuildResult) finishPublishing(ctx context.Context, publisher *publish.Publisher, request BuildRequest) {
	var publications []publish.Publication
	for _, result := range r.Results {
		publications = append(publications, result.Publication)
	}
	for _, index := range r.Indexes {
		publications = append(publications, index.Publication)
	}
	if !request.Publish.AllOrNone {
		r.recordOutcomes(publisher.WriteArchives(ctx, publications))
		return
	}

	// The tags of a shard stay held until `stackbuild report --publish` has seen every shard.
	lacksImage := func(result Result) bool { return result.Build != nil && !result.Passed() }
	if r.Rejection == nil && request.Shard.IsWhole() && !slices.ContainsFunc(r.Results, lacksImage) {
		r.recordOutcomes(publisher.ReleaseHeld(ctx, publications))
	}
}

// recordOutcomes updates the results, and then the indexes, to how the last step of publishing left them.
func (r *BuildResult) recordOutcomes(outcomes []publish.Outcome) {
	for i, outcome := range outcomes[:len(r.Results)] {
		r.Results[i].Publication = outcome.Publication
		if outcome.Err != nil {
			r.Results[i] = r.Results[i].failedWith(outcome.Err)
		}
	}
	for i, outcome := range outcomes[len(r.Results):] {
		r.Indexes[i].Publication = outcome.Publication
		r.Indexes[i].failCells(r.Results, outcome.Err)
	}
}
