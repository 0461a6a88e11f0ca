package recipe

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"stackbuild/internal/lock"
)

// A plain wheel holds only pure Python modules, and does nothing until one of them is imported. The stack's plain
// wheels are spread over several layers, so that adding one repacks and recompiles only a few others, and leaves the
// layer of the remaining wheels as it is. Only a wheel's files show whether it is plain, so [New] does not split them.

const (
	plainLayerPrefix = "plain-packages-"
	// maxPlainLayers trades the work after a change against the number of layers, which runtimes limit to about 125.
	maxPlainLayers = 6
)

// PlainCandidates returns those of the stack's own wheels whose names say that they may be plain.
func (r Recipe) PlainCandidates() []lock.File {
	packages, _ := r.Layer(packagesLayer)
	var candidates []lock.File
	for _, pkg := range packages.Packages {
		if strings.HasSuffix(pkg.File.FileName, "-none-any.whl") {
			candidates = append(candidates, pkg.File)
		}
	}
	return candidates
}

// IsPlainLayer reports whether a layer is one that [Recipe.SplittingPackages] made of plain wheels.
func IsPlainLayer(name Name) bool {
	return strings.HasPrefix(string(name), plainLayerPrefix) && !IsBytecode(name)
}

// SplittingPackages returns the recipe with the stack's plain wheels in layers of their own.
func (r Recipe) SplittingPackages(isPlain func(lock.File) bool) Recipe {
	whole, found := r.Layer(packagesLayer)
	if !found {
		return r
	}
	parts := splitPackages(whole, isPlain)

	var names, namesWithBytecode []Name
	for _, part := range parts {
		names = append(names, part.Name)
		namesWithBytecode = append(namesWithBytecode, part.Name, bytecodeOf(part.Name))
	}
	// A list has the layer either alone or followed by its bytecode.
	replace := func(list []Name) []Name {
		i := slices.Index(list, packagesLayer)
		switch {
		case i < 0:
			return list
		case slices.Contains(list, bytecodeOf(packagesLayer)):
			return slices.Concat(list[:i], namesWithBytecode, list[i+2:])
		default:
			return slices.Concat(list[:i], names, list[i+1:])
		}
	}

	var steps []Step
	for _, step := range r.Steps {
		if step.Name == bytecodeOf(packagesLayer) {
			for _, name := range names {
				steps = append(steps, step.compilingBytecodeOf(name))
			}
			continue
		}
		step.Root = replace(step.Root)
		step.Mounts = replacePackagesMount(step.Mounts, names)
		steps = append(steps, step)
	}

	isWhole := func(l Layer) bool { return l.Name == packagesLayer }
	r.Layers = append(slices.DeleteFunc(slices.Clone(r.Layers), isWhole), parts...)
	r.Steps = steps
	r.Image = replace(r.Image)
	return r
}

// splitPackages returns a layer of the wheels that are not plain, and then those of plain wheels. None is empty.
// A wheel's layer depends on its name alone, so that no other wheel moves when it is added or updated.
func splitPackages(whole Layer, isPlain func(lock.File) bool) []Layer {
	parts := make([]Layer, 1+maxPlainLayers)
	for i := range parts {
		parts[i] = whole
		parts[i].Packages = nil
		if i > 0 {
			parts[i].Name = Name(fmt.Sprint(plainLayerPrefix, i))
		}
	}
	for _, pkg := range whole.Packages {
		part := &parts[0]
		if isPlain(pkg.File) {
			part = &parts[1+crc32.ChecksumIEEE([]byte(pkg.File.Name))%maxPlainLayers]
		}
		part.Packages = append(part.Packages, pkg)
	}
	return withoutEmpty(parts...)
}

func replacePackagesMount(mounts []Mount, parts []Name) []Mount {
	var replaced []Mount
	for _, mount := range mounts {
		if mount.From != packagesLayer {
			replaced = append(replaced, mount)
			continue
		}
		for _, name := range parts {
			replaced = append(replaced, selectionMountOf(name))
		}
	}
	return replaced
}
