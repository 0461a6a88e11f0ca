package build

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/recipe"
)

// A finishedLayer is a recipe's layer, or a step's output, after it has been scanned and compressed.
// It is stored in the cache.
type finishedLayer struct {
	// Layers has one element, except for a user-supplied image, which keeps all its layers.
	Layers []oci.Layer
	// Files holds what the audit needs to know about each of Layers.
	Files []rootfs.Layer
	// Source is the manifest of an image that has only Layers, for BuildKit to start from.
	Source ocispec.Descriptor
	// User is the user that a base or a pinned image runs as.
	User string `json:",omitempty"`
}

// diffID identifies the content of a step's output. It is empty for the zero value.
func (l finishedLayer) diffID() digest.Digest {
	if len(l.Layers) == 0 {
		return ""
	}
	return l.Layers[0].DiffID
}

type layersByName map[recipe.Name]finishedLayer

// makeLayers makes the layers that need no builder: those of packages, of copied files and of user-supplied images.
func (j *job) makeLayers(ctx context.Context, r recipe.Recipe) (layersByName, error) {
	var copies, fitted, others []recipe.Layer
	for _, spec := range r.Layers {
		switch {
		case spec.Copied != nil && slices.Contains(r.Image, spec.Name):
			copies = append(copies, spec)
		case isFitted(spec):
			fitted = append(fitted, spec)
		default:
			others = append(others, spec)
		}
	}

	layers, err := j.makeInParallel(ctx, others, lowerLayers{})
	if err != nil {
		return nil, err
	}
	if len(fitted) > 0 {
		lower := lowerLayers{dirs: dirAttributes{}, parent: layers[r.Image[0]]}
		lower.dirs.addLayer(lower.parent)
		made, err := j.makeInParallel(ctx, fitted, lower)
		if err != nil {
			return nil, err
		}
		maps.Copy(layers, made)
	}
	if len(copies) == 0 {
		return layers, nil
	}

	// Copies come last, because they keep the modes and owners of the directories that they go into.
	below := dirAttributes{}
	for _, name := range r.Image {
		below.addLayer(layers[name])
	}
	copied, err := j.makeInParallel(ctx, copies, lowerLayers{dirs: below})
	if err != nil {
		return nil, err
	}
	maps.Copy(layers, copied)
	return layers, checkCopies(r, layers)
}

func (j *job) makeInParallel(ctx context.Context, specs []recipe.Layer, below lowerLayers) (layersByName, error) {
	finished := make([]finishedLayer, len(specs))
	group, ctx := errgroup.WithContext(ctx)
	for i, spec := range specs {
		group.Go(func() error {
			var err error
			finished[i], err = j.findOrMakeLayer(ctx, spec, below)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	layers := layersByName{}
	for i, spec := range specs {
		layers[spec.Name] = finished[i]
	}
	return layers, nil
}

// findOrMakeLayer returns a layer from the cache, or else makes it and caches it.
func (j *job) findOrMakeLayer(ctx context.Context, spec recipe.Layer, below lowerLayers) (finishedLayer, error) {
	key := statedir.ResultKey("layer", fmt.Sprint(spec.Key(), below.dirs, below.parent.Source.Digest))
	j.layerLocks.Lock(key)
	defer j.layerLocks.Unlock(key) //nolint:errcheck // It fails only for a name that is not locked.

	if cached, found := j.findCachedLayer(key); found {
		return cached, nil
	}

	start := time.Now()
	finished, err := j.makeLayer(ctx, spec, below)
	if err != nil {
		return finishedLayer{}, err
	}
	j.work.record(spec.Name, time.Since(start))

	j.freshLayers.Store(key, true)
	return finished, j.workspace.Home.CachePutBinary(key, finished)
}

func (f *Factory) findCachedLayer(key string) (finishedLayer, bool) {
	_, isFresh := f.freshLayers.Load(key)
	if f.options.NoCache && !isFresh {
		return finishedLayer{}, false
	}

	var cached finishedLayer
	if !f.workspace.Home.CacheGetBinary(key, &cached) {
		return finishedLayer{}, false
	}
	// The entry may have outlived its blobs.
	_, err := f.workspace.LoadImage(cached.Source)
	return cached, err == nil
}

func (j *job) makeLayer(ctx context.Context, spec recipe.Layer, below lowerLayers) (finishedLayer, error) {
	if spec.Copied != nil {
		return j.makeCopyLayer(ctx, spec, below.dirs)
	}
	if err := j.checkBuilder(ctx); err != nil {
		return finishedLayer{}, err
	}
	if spec.Supplied != nil {
		return j.makeSuppliedLayer(ctx, spec)
	}
	return j.makePackageLayer(ctx, spec, below)
}

func (f *Factory) makePackageLayer(ctx context.Context, spec recipe.Layer, below lowerLayers) (finishedLayer, error) {
	tree, err := f.InstallPackages(ctx, spec)
	if err != nil {
		return finishedLayer{}, err
	}
	defer tree.Close()
	below.fit(spec, tree)
	return f.finishSourceLayer(ctx, spec.Name, tree)
}

// InstallPackages returns the files of a layer that is made of packages. The caller closes the tree.
// Each package is unpacked as soon as it has been downloaded, and they are merged in the recipe's order.
func (f *Factory) InstallPackages(ctx context.Context, spec recipe.Layer) (*layer.Tree, error) {
	packageTrees := make([]*layer.Tree, len(spec.Packages))
	group, ctx := errgroup.WithContext(ctx)
	for i, pkg := range spec.Packages {
		packageTrees[i] = layer.NewTree(f.scratchDir())
		group.Go(func() error { return f.installPackage(ctx, packageTrees[i], pkg) })
	}
	err := group.Wait()

	// The trees are merged even after a failure, so that one Close removes all their temporary files.
	tree := layer.NewTree(f.scratchDir())
	for _, packageTree := range packageTrees {
		tree.Absorb(packageTree)
	}
	if err != nil {
		tree.Close()
		return nil, err
	}

	if spec.Finish != nil {
		spec.Finish(tree)
	}
	return tree, nil
}

func (f *Factory) installPackage(ctx context.Context, tree *layer.Tree, pkg recipe.Package) error {
	download, err := f.workspace.Downloads.Get(ctx, pkg.File)
	if err != nil {
		return err
	}

	if err := f.cores.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.cores.Release(1)
	return install.Package(ctx, tree, pkg.File, download, pkg.Target)
}

// finishSourceLayer is finishLayer for a layer that BuildKit will read.
func (f *Factory) finishSourceLayer(ctx context.Context, name recipe.Name, tree *layer.Tree) (finishedLayer, error) {
	finished, err := f.finishLayer(ctx, name, tree)
	if err != nil {
		return finishedLayer{}, err
	}
	// BuildKit takes only the files of this image, so its platform does not matter.
	finished.Source, err = f.workspace.Blobs.WriteImage(platform.Default, finished.Layers, ocispec.ImageConfig{}, nil)
	return finished, err
}

// finishLayer scans a tree for the audit and compresses it, so that the audit sees exactly what is published.
func (f *Factory) finishLayer(ctx context.Context, name recipe.Name, tree *layer.Tree) (finishedLayer, error) {
	if err := f.cores.Acquire(ctx, 1); err != nil {
		return finishedLayer{}, err
	}
	defer f.cores.Release(1)

	files, err := f.scan(tree)
	if err != nil {
		return finishedLayer{}, err
	}
	written, err := f.workspace.Blobs.WriteLayer(ctx, string(name), tree)
	if err != nil {
		return finishedLayer{}, err
	}
	return finishedLayer{Layers: []oci.Layer{written}, Files: []rootfs.Layer{files}}, nil
}

// scan returns what the audit needs to know about the files in a tree.
func (f *Factory) scan(tree *layer.Tree) (rootfs.Layer, error) {
	return audit.Reader(f.scratchDir()).Tree(tree)
}
