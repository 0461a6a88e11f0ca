package stack

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/version"
)

// Sources are the wheel, toolchain, mpi and index blocks of a file, which any of its stacks may use.
// The maps are keyed by the name of the block.
type Sources struct {
	Wheels     map[string]Wheel
	Toolchains map[string]ToolchainImage
	MPIs       map[string]MPISource
	// Indexes have those without a role first, by name, and then the others in the order in which they are searched.
	// Those of a stack's Settings include the ones that its files name.
	Indexes []Index
}

// A Wheel is a framework wheel that the user supplies.
type Wheel struct {
	version.WheelName
	Download
}

// A ToolchainImage is an image with a compiler in it.
type ToolchainImage struct {
	Image string
	// Enable is a script to source before running the compiler, or "".
	Enable   string
	Location string
}

// hasBlock reports whether the file has a block of the given name that can be a value of an axis.
func (s Sources) hasBlock(axis Axis, name string) bool {
	found := false
	switch axis {
	case Framework:
		_, found = s.Wheels[name]
	case Toolchain:
		_, found = s.Toolchains[name]
	case MPI:
		_, found = s.MPIs[name]
	}
	return found
}

func (d *decoder) decodeSources() Sources {
	sources := Sources{
		Wheels:     map[string]Wheel{},
		Toolchains: map[string]ToolchainImage{},
		MPIs:       map[string]MPISource{},
	}
	for _, block := range d.uniqueBlocks(d.blocks["mpi"]) {
		sources.MPIs[d.blockName(block)] = d.decodeMPI(block)
	}
	for _, block := range d.uniqueBlocks(d.blocks["wheel"]) {
		sources.Wheels[d.blockName(block)] = d.decodeWheel(block)
	}
	for _, block := range d.uniqueBlocks(d.blocks["toolchain"]) {
		sources.Toolchains[d.blockName(block)] = d.decodeToolchain(block)
	}
	sources.Indexes = d.decodeIndexes(d.blocks["index"])
	d.indexes = sources.Indexes
	return sources
}

func (d *decoder) decodeToolchain(block *hcl.Block) ToolchainImage {
	if _, err := parseToolchain(block.Labels[0]); err == nil {
		d.errorf(block.LabelRanges[0], "Name already taken",
			"%q is a packaged toolchain. Choose another name for this image.", block.Labels[0])
	}
	attributes := d.attributes(block, []string{"image"}, "enable")
	return ToolchainImage{
		Image:    decodeOne(d, attributes["image"], parseImage),
		Enable:   decodeOne(d, attributes["enable"], parseAbsolutePath),
		Location: location(block.DefRange),
	}
}

func (d *decoder) decodeWheel(block *hcl.Block) Wheel {
	if frameworks.OfPackage(version.PackageName(block.Labels[0])) != "" {
		d.errorf(block.LabelRanges[0], "Name already taken",
			"%q is a package. Choose another name for this wheel.", block.Labels[0])
	}
	attributes := d.attributes(block, nil, "path", "url", "sha256")
	download := d.decodeDownload(block, attributes, checkWheelFileName)
	name, _ := version.ParseWheelName(download.FileName) // An invalid name has been reported.
	return Wheel{WheelName: name, Download: download}
}

// checkWheelFileName checks that a file is named like a framework's wheel that an image can install.
func checkWheelFileName(fileName string) error {
	name, isWheel := version.ParseWheelName(fileName)
	_, hasPlatform := platform.OfWheelTag(name.PlatformTag)
	switch {
	case !isWheel:
		return fmt.Errorf("%q is not named as a wheel is, NAME-VERSION-PYTHON-ABI-PLATFORM.whl; "+
			"keep the name that it was built with", fileName)
	case !name.ForCPython3 || !hasPlatform:
		return fmt.Errorf("%s is not for CPython 3 on %s; choose the wheel that is", fileName, platform.Alternatives())
	case frameworks.OfPackage(name.Package) == "":
		return fmt.Errorf("%s is not %s; a wheel block is for the framework", name.Package, frameworks.Titles())
	}
	return nil
}
