package recipe

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/set"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
)

// prebuiltGroup holds the wheel that takes the place of an extension's compile.
const prebuiltGroup = "prebuilt"

// PrebuiltInput names the input of a lock that holds an extension's prebuilt wheel, or the reasons why none fits.
func PrebuiltInput(name string) string {
	return ExtensionInput(name) + lock.PrebuiltSuffix
}

// A Wanted is the wheel that compiling an extension would give, as far as that is known beforehand.
type Wanted struct {
	// Package is its name, and Version is "" if only the source's build tells it.
	Package, Version string
	Origin           extension.Origin
	// IsStock is set for a release on an index that the block does not change. Anyone's build of it will do.
	IsStock bool
	// Imports are the modules that the block or the built-in recipe names.
	Imports []string
	// Installed lists the image's Python packages as NAME==VERSION. A version that only a build tells is empty.
	Installed []string
}

// WantedWheel describes the wheel of one of a build's extensions.
func WantedWheel(build plan.Build, inputs lock.Cell, e plan.Extension) Wanted {
	archive, _ := inputs[lock.WheelsInput].Find(packageOf(e))
	if files := inputs[ExtensionInput(e.Name)].All(); len(files) > 0 {
		archive = files[0]
	}
	var patches [][]byte
	for _, patch := range e.Patches {
		patches = append(patches, patch.Content)
	}

	settings := newExtensionSettings(build, e)
	subdirectory := path.Join(e.Subdir, archive.Subdirectory)
	source := fingerprint(archive.SHA256, e.Digest, subdirectory, patches,
		strings.Join(e.Ops, " "), strings.Join(setVariables(nil, e.Env), "\x00"))
	isOnIndex := archive.FileName != "" && !archive.HasDirectURL()
	return Wanted{
		Package: packageOf(e),
		Version: e.Metadata.Version,
		Origin: extension.Origin{
			Framework: build.Wheel.Name,
			Release:   build.Wheel.Version,
			Source:    source,
			CPU:       set.Sorted(settings.Native),
		},
		IsStock:   isOnIndex && subdirectory == "" && len(e.Patches)+len(e.Ops)+len(e.Env) == 0,
		Imports:   settings.Imports,
		Installed: installedPackages(build, inputs),
	}
}

// fingerprint hashes some values. An empty list must always be nil, or never.
func fingerprint(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(mustMarshal(values)))
}

// PrebuiltRequest asks for a wheel of an extension that fits the rest of the cell's inputs.
func PrebuiltRequest(build plan.Build, inputs lock.Cell, e plan.Extension) lock.Request {
	wanted := WantedWheel(build, inputs, e)
	spec := wanted.Package
	if wanted.Version != "" {
		spec += "==" + wanted.Version
	}

	return lock.Request{
		Kind:    lock.Wheel,
		Python:  build.Python.Minor,
		Groups:  []lock.Group{groupWithoutDependencies(prebuiltGroup, spec)},
		Against: fingerprint(conditionsOfFit(build, inputs, e, wanted.Origin)...),
	}
}

// conditionsOfFit lists all that decides whether a wheel fits. Locks store its fingerprint, so its order is fixed.
func conditionsOfFit(build plan.Build, inputs lock.Cell, e plan.Extension, origin extension.Origin) []any {
	conditions := []any{
		origin.Source, strings.Join(origin.CPU, " "), fmt.Sprint(e.Architectures),
		strings.Join(e.PlaceNames(), " "), len(e.Prebuilt), strings.Join(e.Imports, " "),
	}
	for _, name := range []string{lock.FromInput, lock.BaseInput, lock.RuntimeInput, lock.WheelsInput} {
		if image := inputs[name].Image; image != nil {
			conditions = append(conditions, image.Digest)
		}
		for _, file := range inputs[name].All() {
			conditions = append(conditions, file.SHA256)
		}
	}
	for _, site := range build.Declared.Sites {
		conditions = append(conditions, fmt.Sprint(site.GPUs), site.Driver, site.PageSize)
	}
	for _, waiver := range build.Declared.Waivers {
		conditions = append(conditions, waiver.Rule)
	}
	return conditions
}

// PrebuiltPin returns the input that pins a wheel for a [PrebuiltRequest].
func PrebuiltPin(request lock.Request, wheel lock.File) lock.Input {
	return lock.Input{Request: request, Files: map[string][]lock.File{prebuiltGroup: {wheel}}}
}

// prebuiltWheelOf returns the wheel that takes the place of an extension's compile, if the lock has one.
func prebuiltWheelOf(inputs lock.Cell, e plan.Extension) (lock.File, bool) {
	wheels := inputs[PrebuiltInput(e.Name)].All()
	if len(wheels) == 0 {
		return lock.File{}, false
	}
	return wheels[0], true
}

// newPrebuiltLayer installs a wheel as it is, apart from a record of where it came from. That replaces the record of
// any compile in it, whose toolchain is not this image's.
func newPrebuiltLayer(build plan.Build, e plan.Extension, wheel lock.File) Layer {
	record := extension.Record{
		Block:    e.Name,
		Imports:  newExtensionSettings(build, e).Imports,
		Fixes:    patchNames(e.Patches),
		Prebuilt: &abi.PrebuiltWheel{File: wheel.FileName, SHA256: wheel.SHA256},
	}
	if wheel.Prebuilt != nil {
		record.NVCC = wheel.Prebuilt.NVCC
		if len(record.Imports) == 0 {
			record.Imports = wheel.Prebuilt.Modules
		}
	}

	target := wheelTarget(build)
	target.Record = string(mustMarshal(record))
	return packageLayer(prebuiltLayerOf(e), []lock.File{wheel}, target)
}

// Trial returns the part of an image that needs no step, against which a prebuilt wheel is audited. It has the
// wheels that inputs pins already. With no step there is no linker cache, so the environment stands in for that.
func Trial(build plan.Build, inputs lock.Cell) Recipe {
	whole := New(build, inputs)
	trial := Recipe{Platform: whole.Platform}
	for _, name := range whole.Image {
		i := slices.IndexFunc(whole.Layers, func(l Layer) bool { return l.Name == name && l.Copied == nil })
		if i >= 0 {
			trial.Layers = append(trial.Layers, whole.Layers[i])
			trial.Image = append(trial.Image, name)
		}
	}

	const variable = "LD_LIBRARY_PATH"
	libraryPath := environ.JoinPath(environ.Parse(whole.Env)[variable], stackLibraryDir)
	trial.Env = setVariables(whole.Env, map[string]string{variable: libraryPath})
	return trial
}

// OriginOf returns the origin of the extension that was compiled into one of an image's layers, or nil.
func OriginOf(build plan.Build, inputs lock.Cell, name Name) *extension.Origin {
	for _, e := range build.Extensions {
		if compileStepOf(e) == name {
			return new(WantedWheel(build, inputs, e).Origin)
		}
	}
	return nil
}
