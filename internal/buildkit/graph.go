package buildkit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/client/llb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/recipe"
)

const (
	// storeName is how the graph refers to the client's blob store.
	storeName = "stackbuild"
	// loadTitle is the progress title of the operations that only prepare a step's filesystem.
	loadTitle = "load layers"
)

// states holds the filesystem that each name of a recipe stands for.
type states map[recipe.Name]llb.State

// Graph returns the LLB of a recipe. Its result has a directory for each step whose output is exported,
// with what that step wrote.
//
// Each layer is an image in the client's store, tagged with the layer's key. A graph can be printed without
// manifests, but to be solved it needs the digest of each layer's image there.
func Graph(ctx context.Context, r recipe.Recipe, manifests map[recipe.Name]digest.Digest) (*llb.Definition, error) {
	target := cmp.Or(r.Platform, platform.Default)
	known := states{}
	for _, layer := range r.Layers {
		known[layer.Name] = layerState(layer, manifests[layer.Name])
	}

	var results []llb.State
	for _, step := range r.Steps {
		if target != platform.Default {
			step.Env = append(slices.Clone(step.Env), engine.PlatformVariable+"="+target.String())
		}
		exec := execState(step, known)
		known[step.Name] = exec.AddMount("/out", llb.Scratch())
		known[recipe.RootOf(step.Name)] = exec.Root()
		if !step.Intermediate {
			results = append(results, underDirectory(known[step.Name], "/"+string(step.Name)))
		}
	}

	return llb.Merge(results).Marshal(ctx, llb.Platform(ocispec.Platform{OS: "linux", Architecture: target.GOARCH}))
}

// layerState returns the source operation for a layer. manifest may be empty.
func layerState(layer recipe.Layer, manifest digest.Digest) llb.State {
	reference := fmt.Sprintf("stackbuild.invalid/%s:%s", layer.Name, layer.Key())
	if manifest != "" {
		reference += "@" + manifest.String()
	}
	return llb.OCILayout(reference, llb.OCIStore("", storeName), llb.WithCustomName(loadTitle))
}

// execState returns the operation that runs a step.
func execState(step recipe.Step, known states) llb.ExecState {
	options := []llb.RunOption{
		llb.Args(step.Command),
		llb.WithCustomName(step.Title),
		llb.Network(pb.NetMode_NONE),
		llb.AddMount("/recipe", scriptsState(step.Scripts), llb.Readonly),
	}
	for _, variable := range step.Env {
		name, value, _ := strings.Cut(variable, "=")
		options = append(options, llb.AddEnv(name, value))
	}
	for _, mount := range step.Mounts {
		options = append(options, mountOption(mount, known[mount.From]))
	}
	for _, name := range step.OnRequest {
		mount := recipe.Mount{From: name, At: path.Join(recipe.OnRequestDir, string(name))}
		options = append(options, mountOption(mount, known[name]))
	}
	if step.SharesJobs {
		shared := llb.AsPersistentCacheDir("stackbuild-jobs", llb.CacheMountShared)
		options = append(options, llb.AddMount("/jobs", llb.Scratch(), shared))
	}
	if step.IsTest {
		options = append(options, llb.Hostname(engine.LoopbackHostname))
	}
	if step.Dir != "" {
		options = append(options, llb.Dir(step.Dir))
	}
	if step.IgnoresCache {
		options = append(options, llb.IgnoreCache)
	}

	return rootState(step, known).Run(options...)
}

// rootState returns the filesystem that a step runs in.
func rootState(step recipe.Step, known states) llb.State {
	var merged []llb.State
	for _, name := range step.Root {
		merged = append(merged, known[name])
	}
	root := llb.Merge(merged, llb.WithCustomName(loadTitle))
	for _, name := range step.Additions {
		addition := llb.Copy(known[name], "/", "/", &llb.CopyInfo{CopyDirContentsOnly: true})
		root = root.File(addition, llb.WithCustomName(loadTitle))
	}
	return root
}

func mountOption(mount recipe.Mount, source llb.State) llb.RunOption {
	if mount.Dir != "" {
		return llb.AddMount(mount.At, source, llb.Readonly, llb.SourcePath(mount.Dir))
	}
	// The digest of a whole layer is enough for a cache key. By default BuildKit would hash its files too.
	return llb.AddMount(mount.At, source, llb.Readonly, llb.ContentCache(llb.MountContentCacheOff))
}

// scriptsState returns a filesystem that holds a step's scripts.
func scriptsState(scripts map[string][]byte) llb.State {
	action := llb.Mkdir("/", 0o755, llb.WithParents(true))
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		action = action.Mkdir(path.Dir("/"+name), 0o755, llb.WithParents(true))
		action = action.Mkfile("/"+name, 0o644, scripts[name])
	}
	return llb.Scratch().File(action)
}

// underDirectory returns a filesystem that has only dir, with the files of source in it.
func underDirectory(source llb.State, dir string) llb.State {
	options := &llb.CopyInfo{CopyDirContentsOnly: true, CreateDestPath: true}
	return llb.Scratch().File(llb.Copy(source, "/", dir, options))
}
