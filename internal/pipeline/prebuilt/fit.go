package prebuilt

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/audit"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/rules"
)

// Each check in this file returns why a wheel cannot take the place of the compile, or "" if it sees no reason.

// checkIdentity checks that a wheel was built from what the extension's block describes.
func (t *trial) checkIdentity(wheel contents) string {
	name := version.PackageName(wheel.metadata.Name)
	if name != t.wanted.Package || !t.isWantedRelease(wheel.metadata.Version) {
		return fmt.Sprintf("it holds %s %s", name, wheel.metadata.Version)
	}

	if reason := t.checkOrigin(wheel); reason != "" {
		return reason
	}
	for _, module := range t.wanted.Imports {
		if top, _, _ := strings.Cut(module, "."); !slices.Contains(wheel.modules, top) {
			return "it has no module " + top
		}
	}
	return ""
}

// checkOrigin checks the source and the settings that a wheel was compiled from, as far as it records them.
func (t *trial) checkOrigin(wheel contents) string {
	if wheel.origin == nil {
		if !t.wanted.IsStock {
			return "it does not record that it was built with this block's source, patches, ops and env, " +
				"as a wheel from --to wheels: does"
		}
		if wheel.record != nil && len(wheel.record.Fixes) > 0 {
			return "it was built with the patches " + strings.Join(wheel.record.Fixes, ", ")
		}
		return ""
	}

	if wheel.origin.Source != t.wanted.Origin.Source {
		return "it was built from another source, or with other patches, ops or env"
	}
	for _, flag := range wheel.origin.CPU {
		if !slices.Contains(t.wanted.Origin.CPU, flag) {
			return "its compile was allowed " + flag + ", which one of the sites lacks"
		}
	}
	return ""
}

// checkRequirements checks that the image has what a wheel requires. It may require more than its source declares.
func (t *trial) checkRequirements(wheel contents) string {
	installed := map[string]string{}
	for _, spec := range t.wanted.Installed {
		name, release, _ := strings.Cut(spec, "==")
		installed[name] = release
	}

	for _, requirement := range t.requirementsOf(wheel) {
		release, isInstalled := installed[requirement.Name]
		isAllowed := requirement.Range.Allows(release) || requirement.Range.Allows(version.Public(release))
		switch {
		case !isInstalled:
			return fmt.Sprintf("it requires %s, which the image lacks; add that to the block's requires", requirement)
		case release != "" && !isAllowed:
			return fmt.Sprintf("it requires %s, and the image has %s", requirement, release)
		}
	}
	return ""
}

// requirementsOf returns the requirements of a wheel that apply to the image, without their markers.
func (t *trial) requirementsOf(wheel contents) []version.Requirement {
	environment := version.LinuxEnvironment(t.build.Platform.Arch).WithPython(t.build.Python.Minor, "")
	var requirements []version.Requirement
	for _, text := range wheel.metadata.Requires {
		requirement, err := version.ParseRequirement(text)
		if err != nil || slices.Contains(t.Extension.Recipe().Ignores, requirement.Name) {
			continue
		}
		if _, mayApply := version.ReduceMarker(requirement.Marker, environment); mayApply || requirement.Marker == "" {
			requirement.Marker = ""
			requirements = append(requirements, requirement)
		}
	}
	return requirements
}

// checkCode checks that a wheel has compiled code, and that the audit has seen it load.
func (t *trial) checkCode(wheel contents, facts audit.ExtensionFacts) string {
	switch {
	case !facts.IsChecked:
		return "it cannot be audited, because the framework does not load until the rest of the image is built"
	// A build of this very source is complete, whatever it gave.
	case !facts.HasCode && wheel.origin == nil:
		return "it has no compiled code for this Python and platform"
	case facts.Unloadable != "":
		return facts.Unloadable + " does not load in this image"
	}
	return ""
}

// checkFramework checks the release of the framework that a wheel was compiled against. Loading does not prove that,
// because a class can change its layout from one minor release to the next and keep all its symbols.
func (t *trial) checkFramework(file lock.File, wheel contents, facts audit.ExtensionFacts) string {
	if !facts.UsesCXXInterface {
		return ""
	}
	framework := t.build.Wheel
	minor := minorRelease(framework.Version)
	if origin := wheel.origin; origin != nil {
		if origin.Framework == framework.Name && haveSameClasses(origin.Release, framework.Version) {
			return ""
		}
		return fmt.Sprintf("it was compiled against %s %s, and the image has %s %s",
			origin.Framework, origin.Release, framework.Name, framework.Version)
	}
	if mismatches := t.labelMismatches(wheel.metadata.Version); len(mismatches) > 0 {
		return "its metadata says that it is for " + strings.Join(mismatches, " and ")
	}

	if version.IsPrerelease(framework.Version) {
		return fmt.Sprintf("it uses the C++ classes of %s, and does not record that it was compiled against the "+
			"prerelease %s, as a wheel from --to wheels: does", framework.Package, framework.Version)
	}

	isLabelled := extension.LabelOf(wheel.metadata.Version).Torch != "" || extension.LabelOf(file.Version).Torch != ""
	requiresRelease := slices.ContainsFunc(t.requirementsOf(wheel), func(requirement version.Requirement) bool {
		return frameworks.OfPackage(requirement.Name) == framework.Name && isLimitedTo(requirement.Range, minor)
	})
	if isLabelled || requiresRelease {
		return ""
	}
	return fmt.Sprintf("it uses the C++ classes of %s, and nothing says which release it was compiled against",
		framework.Package)
}

// haveSameClasses reports whether code for one release of a framework suits another. A prerelease, such as the
// snapshots in NVIDIA's images, is like no other.
func haveSameClasses(a, b string) bool {
	if version.IsPrerelease(a) || version.IsPrerelease(b) {
		return a == b
	}
	return minorRelease(a) == minorRelease(b)
}

// isLimitedTo reports whether a range allows nothing outside a minor release, such as "2.7".
func isLimitedTo(allowed version.Constraint, minor string) bool {
	return !version.Overlap(allowed, version.Constraint("!="+minor+".*"))
}

// checkKernels checks that a wheel has kernels for the GPUs that the stack names, from the framework's CUDA.
func (t *trial) checkKernels(wheel contents, facts audit.ExtensionFacts) string {
	if cuda := t.build.Wheel.CUDA; facts.NVCC != "" && version.Major(facts.NVCC) != version.Major(cuda) {
		if cuda == "" {
			return "it has CUDA kernels, and the framework has no CUDA"
		}
		return fmt.Sprintf("its kernels were compiled with CUDA %s, and the framework has CUDA %s", facts.NVCC, cuda)
	}
	if len(t.Extension.Architectures) == 0 {
		if facts.NeedsDriver {
			return "it links the GPU driver, and the extension has no CUDA; set cuda = true in its block"
		}
		return ""
	}

	if len(facts.Kernels) == 0 {
		// This very source gave none although it had nvcc.
		if wheel.origin != nil && wheel.record != nil && wheel.record.NVCC != "" {
			return ""
		}
		return "it has no CUDA kernels, and the compile would have; set cuda = false in the block to do without them"
	}
	if lacking := slices.DeleteFunc(t.namedGPUs(), facts.Kernels.RunsOn); len(lacking) > 0 {
		return fmt.Sprintf("it has kernels only for %s, and the stack is for %s", facts.Kernels, abi.GPUNames(lacking))
	}
	return ""
}

// namedGPUs returns the GPUs in the stack's cuda.architectures and its sites, less those that the package cannot use.
func (t *trial) namedGPUs() []int {
	gpus := slices.Clone(t.build.Declared.Architectures)
	for _, site := range t.build.Declared.Sites {
		gpus = append(gpus, site.GPUs...)
	}
	oldest := rules.OldestGPU(version.Requirement{Name: t.wanted.Package, Range: t.Extension.Sdist.Range})
	return slices.DeleteFunc(set.Sorted(gpus), func(gpu int) bool { return gpu < oldest })
}
