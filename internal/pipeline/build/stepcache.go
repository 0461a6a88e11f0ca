package build

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/recipe"
)

// BuildKit caches the steps too, but asking it means starting it, and receiving and compressing each step's output
// again. So the client keeps the finished results, and sends the builder only the steps that it lacks.

// A stepResult is what a step made, and what that depends on besides the step's key. It is stored in the cache.
type stepResult struct {
	// Output is ready to be a layer of the image if the step is one of the recipe's [lowerImage].
	// For any other step it holds the files as they were written.
	Output finishedLayer
	Review outputReview
	// Offers is set if the step installed local packages, and they are plain.
	Offers []offer

	// Read holds the digest of each other step's output that it ran on. A run block may write other bytes each time.
	Read map[recipe.Name]digest.Digest
	// Answers holds what the step got for each line of its [recipe.RequestLog].
	Answers map[string]string
	// LoopbackHost names the machine on whose network a test ran. It is empty for one that ran in isolation.
	LoopbackHost string
}

type resultsByName map[recipe.Name]stepResult

func (r resultsByName) has(name recipe.Name) bool {
	_, found := r[name]
	return found
}

// outputsReadBy returns the value for a step's [stepResult.Read]. The digest of a result that is missing is empty.
func (b *buildState) outputsReadBy(step recipe.Step) map[recipe.Name]digest.Digest {
	read := map[recipe.Name]digest.Digest{}
	needs := step.Needs()
	for _, name := range b.recipe.Image {
		if _, isLayer := b.layers[name]; isLayer {
			continue
		}
		readsRoot := slices.Contains(needs, recipe.RootOf(name))
		if readsRoot {
			maps.Copy(read, b.results[name].Read)
		}
		if readsRoot || slices.Contains(needs, name) {
			read[name] = b.results[name].Output.diffID()
		}
	}
	return read
}

// stepKeys returns a hash for each step, of the step itself and of all that it reads unasked.
func stepKeys(r recipe.Recipe, layers layersByName) (map[recipe.Name]string, error) {
	keys := map[recipe.Name]string{}
	for _, l := range r.Layers {
		keys[l.Name] = layers[l.Name].Source.Digest.String()
	}
	for _, step := range r.Steps {
		inputs := []any{r.Platform.String(), step}
		for _, name := range step.Needs() {
			inputs = append(inputs, keys[name])
		}
		encoded, err := json.Marshal(inputs)
		if err != nil {
			return nil, err
		}
		keys[step.Name] = digest.FromBytes(encoded).String()
		keys[recipe.RootOf(step.Name)] = keys[step.Name]
	}
	return keys, nil
}

// resultKey returns the cache key of a step's result. below is empty unless that is a finished layer.
func resultKey(stepKey string, below dirAttributes) string {
	return statedir.ResultKey("step", fmt.Sprint(stepKey, below))
}

func thisHost() string {
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}

// findResults adds those results to a build that are in the cache and still hold.
func (j *job) findResults(b *buildState) {
	// A shared cache is written from the builder's results, so the builder has to have them all.
	if !j.readsCache() || len(j.options.Caches.To) > 0 {
		return
	}

	lookUp := func(step recipe.Step, below dirAttributes) {
		if !b.lacksResultOf(step) {
			return
		}
		var result stepResult
		isStored := j.workspace.Home.CacheGetBinary(resultKey(b.stepKeys[step.Name], below), &result)
		if isStored && j.isValid(b, step, result) && j.hasBlobs(result.Output) {
			b.results[step.Name] = result
		}
	}

	lower := lowerImage(b.recipe)
	below := dirAttributes{}
	for _, name := range lower {
		step, isStep := b.recipe.Step(name)
		if isStep {
			lookUp(step, below)
		}
		if len(step.UserCommands) > 0 && !b.results.has(name) {
			// Until the command has run, the directories that the later layers have to keep are unknown.
			return
		}
		below.addLayer(b.finished(name))
	}
	for _, step := range b.recipe.Steps {
		if !slices.Contains(lower, step.Name) {
			lookUp(step, nil)
		}
	}
}

// isValid reports whether a step would get the same files now as when it made a result.
func (j *job) isValid(b *buildState, step recipe.Step, result stepResult) bool {
	if result.LoopbackHost != "" && (j.options.Strict || result.LoopbackHost != thisHost()) {
		// That is a fault of the machine that ran the test, and this one may do better.
		return false
	}
	for request, answer := range result.Answers {
		if b.answer(step, request) != answer {
			return false
		}
	}
	return maps.Equal(result.Read, b.outputsReadBy(step))
}

// hasBlobs reports whether the state directory still has a layer, since a cache entry may outlive its blobs.
func (f *Factory) hasBlobs(finished finishedLayer) bool {
	for _, l := range finished.Layers {
		if !f.workspace.Blobs.Has(l.Blob) {
			return false
		}
		f.workspace.MarkUsed(l.Blob)
	}
	return true
}

// storeResult adds a new result to a build and to the cache.
func (j *job) storeResult(b *buildState, step recipe.Step, below dirAttributes, result stepResult) error {
	result.Read = b.outputsReadBy(step)
	b.results[step.Name] = result
	if j.salt != "" {
		return nil
	}
	return j.workspace.Home.CachePutBinary(resultKey(b.stepKeys[step.Name], below), result)
}
