package locking

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"stackbuild/internal/abi"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// fileState is what the cells of one stack file share: the stored lock, and caches so that nothing is done twice.
type fileState struct {
	file stack.File
	// stored holds the entry that each cell starts from, by the cell's name. It is nil if there is no lock file.
	stored  map[string]lock.Entry
	planner plan.Planner

	// resolutions is by the request's key, so that cells that ask for the same get the same.
	resolutions map[string]resolution
	// measuredWheels is by the wheel's hash.
	measuredWheels map[string]*abi.Wheel
	// frameworkWheels downloads the wheels that are to be measured.
	frameworkWheels *prefetcher
	// wheelBlocks holds the pinned file of each wheel block, by the block's name.
	wheelBlocks map[string]lock.File
	// toolkits describes each toolkit that is not an image, by its directory or by the request for its archives.
	toolkits map[string]*abi.Image
	// copies describes the files of each copy block or extension directory.
	copies map[string]workspace.CopySummary
	// exportedLocks holds each uv.lock as uv exported it.
	exportedLocks map[string][]byte
	// failedSources maps each sourceAttempt that failed to its error. The resolver reads sources concurrently.
	failedSources sync.Map
}

// newFileState fills the caches with whatever the stored lock has and the options do not update.
func newFileState(file stack.File, stored lock.Document, options Options) *fileState {
	entries := withVariants(stored.Entries, file.Cells)
	if !options.Locked {
		entries = withRenamedCells(entries, file.Cells)
	}
	for _, cell := range file.Cells {
		// Nothing that was learned on one platform holds on another, where a CUDA release may be a CPU build.
		if inputs := entries[cell.Name].Inputs; len(inputs) > 0 && inputs.Platform() != cell.Platform {
			delete(entries, cell.Name)
		}
	}
	state := &fileState{
		file:           file,
		stored:         entries,
		resolutions:    map[string]resolution{},
		measuredWheels: map[string]*abi.Wheel{},
		wheelBlocks:    map[string]lock.File{},
		toolkits:       map[string]*abi.Image{},
		copies:         map[string]workspace.CopySummary{},
		exportedLocks:  map[string][]byte{},
	}
	if options.UpdateAll {
		return state
	}

	for _, cell := range slices.Sorted(maps.Keys(entries)) {
		for name, input := range entries[cell].Inputs {
			if !options.updatesInput(name, input) {
				state.resolutions[input.Request.Key()] = storedResolution(input)
			}
			for _, file := range input.All() {
				if file.Measured != nil {
					state.measuredWheels[file.SHA256] = file.Measured
				}
			}
		}
	}
	return state
}

// withVariants gives each cell the entry that the lock keeps for its values of --var.
// A cell that has no such entry yet starts from that of the default values.
func withVariants(stored map[string]lock.Entry, cells []stack.Cell) map[string]lock.Entry {
	entries := maps.Clone(stored)
	for _, cell := range cells {
		if variant, found := stored[cell.VariantName()]; found {
			entries[cell.Name] = variant
		}
	}
	return entries
}

// withRenamedCells gives each new cell the entry of the most similar cell that its stack no longer has.
// This keeps the pins when an axis becomes a list, which renames every cell.
func withRenamedCells(stored map[string]lock.Entry, cells []stack.Cell) map[string]lock.Entry {
	removed := maps.Clone(stored)
	for _, cell := range cells {
		delete(removed, cell.Name)
	}
	removedNames := slices.Sorted(maps.Keys(removed))

	entries := maps.Clone(stored)
	for _, cell := range cells {
		if _, found := stored[cell.Name]; found {
			continue
		}
		if name := closestName(removedNames, cell); name != "" {
			entries[cell.Name] = stored[name]
		}
	}
	return entries
}

// closestName returns the name of the same stack that shares the most words with a cell's name, or "".
func closestName(names []string, cell stack.Cell) string {
	cellWords := strings.Split(cell.Name, "-")
	closest := ""
	mostShared := 0
	for _, name := range names {
		if !strings.HasPrefix(name+"-", cell.Stack+"-") {
			continue
		}
		shared := 0
		for word := range strings.SplitSeq(name, "-") {
			if slices.Contains(cellWords, word) {
				shared++
			}
		}
		if shared > mostShared {
			closest = name
			mostShared = shared
		}
	}
	return closest
}
