package build

import (
	"context"
	"io"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/recipe"
)

// imageContents are the files of an image before its metadata is added.
type imageContents struct {
	// layers are all but the top one, lowest first.
	layers []oci.Layer
	// top is the top layer. It is not compressed yet, because the audit's results will be added to it.
	top *layer.Tree
	// root is all the layers merged, including top.
	root *rootfs.Root
	// condaRecords say which files the stack's conda packages have. They are not part of the image.
	condaRecords []rootfs.Layer
	// baseUser is the user that the base or the pinned image runs as, if there is one and it is known.
	baseUser string
	// baseFiles are those of that image.
	baseFiles []rootfs.Layer
	// findings are about the files that the steps wrote.
	findings []abi.Finding
}

// lowerImage names the layers of an image but the top one, which is not finished until it has the manifest.
func lowerImage(r recipe.Recipe) []recipe.Name {
	return r.Image[:len(r.Image)-1]
}

// finishLayerOutputs makes a result of the output of each step that is one of [lowerImage], and has none yet.
func (j *job) finishLayerOutputs(ctx context.Context, b *buildState) error {
	below := dirAttributes{}
	for _, name := range lowerImage(b.recipe) {
		step, isStep := b.recipe.Step(name)
		if isStep && b.lacksResultOf(step) {
			if err := j.finishLayerOutput(ctx, b, step, below); err != nil {
				return err
			}
		}
		below.addLayer(b.finished(name))
	}
	return nil
}

// storeOtherOutputs does the same for the other steps. That waits until the tests are known to have passed.
func (j *job) storeOtherOutputs(ctx context.Context, b *buildState) error {
	for _, step := range b.recipe.Steps {
		if b.lacksResultOf(step) {
			if err := j.storeOutput(ctx, b, step); err != nil {
				return err
			}
		}
	}
	return nil
}

// finishLayerOutput makes a layer of the image from one step's output.
func (j *job) finishLayerOutput(ctx context.Context, b *buildState, step recipe.Step, below dirAttributes) error {
	output := b.outputs.Subtree(outputDir(step.Name))
	written, err := recipe.FinishOutput(output)
	if err != nil {
		return err
	}
	below.preserveInOutput(output)

	result := stepResult{Review: reviewModes(output)}
	if recipe.IsRunBlock(step.Name) {
		result.Review.Credentials, err = findCredentials(output, written)
		if err != nil {
			return err
		}
	}
	result.Output, err = j.finishLayer(ctx, step.Name, output)
	if err != nil {
		return err
	}

	if recipe.InstallsLocalPackages(step.Name) {
		modules, packages, err := install.InstalledPlainModules(output, b.recipe.SitePackages)
		if err != nil {
			return err
		}
		if len(modules) > 0 {
			result.Offers = []offer{{Packages: packages, Modules: modules, Hash: result.Output.diffID().String()}}
		}
	}
	return j.storeResult(b, step, below, result)
}

// storeOutput stores a step's output as it is, for restoreOutputs.
func (j *job) storeOutput(ctx context.Context, b *buildState, step recipe.Step) error {
	output := b.outputs.Subtree(outputDir(step.Name))
	stored, err := j.workspace.Blobs.WriteLayer(ctx, string(step.Name), output)
	if err != nil {
		return err
	}
	result := stepResult{Output: finishedLayer{Layers: []oci.Layer{stored}}}
	if step.IsTest && b.hostLoopback {
		result.LoopbackHost = thisHost()
	}

	if step.TakesRequests() {
		requests, err := output.ReadFile(recipe.RequestLog)
		if err != nil {
			return err
		}
		result.Answers = map[string]string{}
		for _, request := range slices.Compact(slices.Sorted(strings.Lines(string(requests)))) {
			request = strings.TrimSuffix(request, "\n")
			result.Answers[request] = b.answer(step, request)
		}
	}
	return j.storeResult(b, step, nil, result)
}

// restoreOutputs adds what storeOutput stored of the cached steps to a build's outputs.
func (j *job) restoreOutputs(ctx context.Context, b *buildState) error {
	for name, result := range b.results {
		if slices.Contains(lowerImage(b.recipe), name) {
			continue
		}
		place := func(member string) string { return outputDir(name) + "/" + member }
		err := j.workspace.Blobs.ReadLayer(ctx, result.Output.Layers[0], func(content io.Reader) error {
			return b.outputs.ReadTar(ctx, content, place)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stackLayers puts the layers and the steps' results in the recipe's order.
func (f *Factory) stackLayers(b *buildState) (imageContents, error) {
	r := b.recipe
	contents := imageContents{root: rootfs.Empty(), baseUser: b.layers[r.Image[0]].User}
	contents.baseFiles = b.layers[r.Image[0]].Files
	contents.condaRecords = b.layers[recipe.CondaRecordsLayer].Files
	checker := newOutputChecker()

	for _, name := range lowerImage(r) {
		finished := b.finished(name)
		contents.layers = append(contents.layers, finished.Layers...)
		for _, files := range finished.Files {
			contents.root.Apply(files)
			if b.results.has(name) {
				checker.add(files, b.results[name].Review)
			}
		}
	}
	contents.findings = checker.findings()

	contents.top = b.outputs.Subtree(outputDir(r.Image[len(r.Image)-1]))
	topFiles, err := f.scan(contents.top)
	if err != nil {
		return imageContents{}, err
	}
	contents.root.Apply(topFiles)
	return contents, nil
}
