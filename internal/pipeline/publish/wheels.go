package publish

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/wheelpack"
	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// wheelManifestSuffix ends the name of the ABI manifest that is written beside a cell's wheels.
const wheelManifestSuffix = ".abi.json"

// compilesWheels reports whether building a cell compiles any package.
func compilesWheels(cell plan.Cell) bool {
	// The Horovod of a stack with from is that image's.
	compilesHorovod := cell.Build.HasHorovod() && cell.Declared.From.Text == ""
	return compilesHorovod || len(cell.Build.Extensions) > 0
}

// A wheelIdentity is what is sure to show in the paths of all of a cell's wheels.
// Two cells that have the same identity could overwrite each other's wheels.
type wheelIdentity struct {
	dir              string
	platform         platform.Name
	framework        string
	frameworkVersion string
	cuda             string
	python           string
	mpi              string
}

func wheelIdentityOf(cell plan.Cell, dir string) wheelIdentity {
	wheel := cell.Build.Wheel
	identity := wheelIdentity{
		dir:              dir,
		platform:         cell.Declared.Platform,
		framework:        wheel.Name,
		frameworkVersion: wheel.Version,
		cuda:             wheel.CUDA,
		python:           cell.Choices[stack.Python],
	}
	// Only Horovod's wheel is sure to have the MPI in its name.
	if cell.Build.MPI != nil && len(cell.Build.Extensions) == 0 {
		identity.mpi = cell.Build.MPI.Name
	}
	return identity
}

// packWheels stages a wheel for each package that a cell compiled or took prebuilt, and the ABI manifest beside them.
func (f *flatFiles) packWheels(
	ctx context.Context, cell locking.Cell, built *oci.Image, to oci.Reference,
) ([]stagedFile, error) {
	if err := os.MkdirAll(to.Location, 0o777); err != nil {
		return nil, err
	}
	compiled, err := compiledLayers(cell, built)
	if err != nil {
		return nil, err
	}
	manifest := build.ManifestOf(built)

	var files []stagedFile
	for _, each := range compiled {
		file, err := packWheel(ctx, built, each, *manifest, to.Location, f.scratch)
		if err != nil {
			discard(files)
			return nil, err
		}
		files = append(files, file)
	}
	for _, e := range cell.Build.Extensions {
		for _, wheel := range cell.Inputs[recipe.PrebuiltInput(e.Name)].All() {
			file, err := f.copyWheel(ctx, wheel, to.Location)
			if err != nil {
				discard(files)
				return nil, err
			}
			files = append(files, file)
		}
	}

	file, err := stageFile(filepath.Join(to.Location, to.Tag+wheelManifestSuffix), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(manifest)
	})
	if err != nil {
		discard(files)
		return nil, err
	}
	return append(files, file), nil
}

// A compiledLayer is a layer of an image that holds one compiled package.
type compiledLayer struct {
	index int
	// origin is nil for Horovod.
	origin *extension.Origin
}

func compiledLayers(cell locking.Cell, built *oci.Image) ([]compiledLayer, error) {
	// stackbuild's history has an entry for each layer, with the layer's name in the recipe.
	if len(built.Config.History) != len(built.Manifest.Layers) {
		return nil, errors.New("the image's history does not name its layers; build it again with --no-cache")
	}

	var compiled []compiledLayer
	for i, entry := range built.Config.History {
		name := recipe.Name(strings.TrimPrefix(entry.CreatedBy, oci.HistoryPrefix))
		if recipe.IsCompiled(name) {
			compiled = append(compiled, compiledLayer{index: i, origin: recipe.OriginOf(*cell.Build, cell.Inputs, name)})
		}
	}
	return compiled, nil
}

// packWheel stages, in dir, the wheel of the package that is installed in one layer of an image.
func packWheel(
	ctx context.Context, built *oci.Image, compiled compiledLayer, manifest abi.Manifest, dir, scratch string,
) (stagedFile, error) {
	tree := layer.NewTree(scratch)
	defer tree.Close()
	err := built.ReadLayer(ctx, compiled.index, func(content io.Reader) error {
		return tree.ReadTar(ctx, content, func(member string) string { return "/" + member })
	})
	if err != nil {
		return stagedFile{}, err
	}

	wheel, err := wheelpack.Find(tree, manifest)
	if err == nil && compiled.origin != nil {
		err = wheel.SetOrigin(*compiled.origin)
	}
	if err != nil {
		return stagedFile{}, err
	}
	return stageFile(filepath.Join(dir, wheel.FileName), wheel.Write)
}

// copyWheel stages a prebuilt wheel in dir, as it is.
func (f *flatFiles) copyWheel(ctx context.Context, wheel lock.File, dir string) (stagedFile, error) {
	download, err := f.download(ctx, wheel)
	if err != nil {
		return stagedFile{}, err
	}
	content, err := os.Open(download)
	if err != nil {
		return stagedFile{}, err
	}
	defer content.Close()
	return stageFile(filepath.Join(dir, wheel.FileName), func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func stageFile(path string, write func(io.Writer) error) (stagedFile, error) {
	file, err := atomicfile.Create(path)
	if err != nil {
		return stagedFile{}, err
	}
	if err := write(file); err != nil {
		file.Discard()
		return stagedFile{}, err
	}
	return stagedFile{File: file, path: path}, nil
}
