package prebuilt

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
)

// maxExplainedNames limits the reasons that go into a lock. An index may have thousands of wheels.
const maxExplainedNames = 3

// ruleOutByName returns why a wheel's name shows that it is for another stack, or "".
func (t *trial) ruleOutByName(wheel lock.File) string {
	if mismatches := t.nameMismatches(wheel); len(mismatches) > 0 {
		return "its name says that it is for " + strings.Join(mismatches, " and ")
	}
	return ""
}

// nameMismatches lists what a wheel's name says that it is for, and that the cell does not have.
func (t *trial) nameMismatches(wheel lock.File) []string {
	name, _ := version.ParseWheelName(wheel.FileName)
	var mismatches []string
	if !t.isWantedRelease(name.Version) {
		mismatches = append(mismatches, "release "+version.Public(name.Version))
	}
	if !t.build.Platform.AcceptsWheelTag(name.PlatformTag) {
		mismatches = append(mismatches, name.PlatformTag)
	}
	if !name.ForCPython3 {
		mismatches = append(mismatches, "another kind of Python")
	} else if name.Python != "" && name.Python != t.build.Python.Minor {
		mismatches = append(mismatches, "Python "+name.Python)
	}
	return append(mismatches, t.labelMismatches(name.Version)...)
}

// labelMismatches lists what the label of a version says that it is for, and that the cell does not have.
func (t *trial) labelMismatches(release string) []string {
	label := extension.LabelOf(release)
	framework := t.build.Wheel
	var mismatches []string
	isSameTorch := framework.Name == frameworks.PyTorch && label.Torch == minorRelease(framework.Version)
	if label.Torch != "" && !isSameTorch {
		mismatches = append(mismatches, "torch "+label.Torch)
	}
	// An exported wheel names the CUDA of its framework even if it has no kernels, and is then not tried on another.
	if label.CUDA != "" && label.CUDA != version.Truncate(framework.CUDA, 1) {
		mismatches = append(mismatches, "CUDA "+label.CUDA)
	}
	if label.StringABI != abi.UnknownStringABI && label.StringABI != t.build.StringABI {
		mismatches = append(mismatches, fmt.Sprintf("the %s std::string ABI", label.StringABI))
	}
	return mismatches
}

// explainNames says why none of the wheels that were found was worth downloading. It names the closest.
func (t *trial) explainNames(wheels []lock.File) []string {
	if len(wheels) == 0 {
		return []string{"its prebuilt places have no wheel of " + t.wanted.Package}
	}

	wheels = slices.Clone(wheels)
	slices.SortStableFunc(wheels, func(a, b lock.File) int {
		return len(t.nameMismatches(a)) - len(t.nameMismatches(b))
	})
	var reasons []string
	for _, wheel := range wheels[:min(len(wheels), maxExplainedNames)] {
		reasons = append(reasons, wheel.FileName+": "+t.ruleOutByName(wheel))
	}
	reasons = set.Sorted(reasons)
	if len(wheels) > maxExplainedNames {
		reasons = append(reasons, "the names of the other wheels rule them out too")
	}
	return reasons
}

// isWantedRelease reports whether a version is that of the extension's source, whatever its label.
func (t *trial) isWantedRelease(release string) bool {
	wanted := t.wanted.Version
	return wanted == "" || version.ComparePEP440(version.Public(release), version.Public(wanted)) == 0
}

func minorRelease(release string) string {
	return version.Truncate(version.Public(release), 2)
}
