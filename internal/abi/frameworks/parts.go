package frameworks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/version"
)

// Parts describes a framework whose main package is pure Python, and whose native code is in other wheels.
// The main package names the framework and its release. The zero value is a framework that is one wheel.
type Parts struct {
	// Core is the package that holds the code for the CPU.
	Core string
	// Variants are the ways to add GPU support, newest CUDA first.
	Variants []Variant
	// HardwareExtras matches every extra that selects an accelerator. Those of no variant cannot be built.
	HardwareExtras *regexp.Regexp
}

// A Variant is the set of wheels that one extra adds to a framework. The zero value is the build for the CPU.
type Variant struct {
	// Extra installs Packages, and NVIDIA's wheels with them.
	Extra string
	// Aliases are the other extras that install Packages.
	Aliases  []string
	Packages []string
}

// IsSplit reports whether the framework consists of several wheels.
func (s Spec) IsSplit() bool {
	return s.Parts.Core != ""
}

// Packages lists the wheels that a variant has besides the main one.
func (p Parts) Packages(variant Variant) []string {
	if p.Core == "" {
		return nil
	}
	return append([]string{p.Core}, variant.Packages...)
}

// Select returns the variant that some extras ask for. They are given as in "[cuda12,k8s]", or as one name.
func (p Parts) Select(extras string) (Variant, error) {
	var selected Variant
	for extra := range strings.SplitSeq(strings.Trim(version.PackageName(extras), "[]"), ",") {
		variant := p.findVariant(func(v Variant) bool { return v.Extra == extra || slices.Contains(v.Aliases, extra) })
		switch {
		case variant.Extra == "" && p.HardwareExtras != nil && p.HardwareExtras.MatchString(extra):
			return Variant{}, fmt.Errorf("stackbuild has no recipe for the extra %s", extra)
		case variant.Extra == "":
		case selected.Extra != "" && selected.Extra != variant.Extra:
			return Variant{}, fmt.Errorf("an image cannot have both %s and %s", selected.Extra, variant.Extra)
		default:
			selected = variant
		}
	}
	return selected, nil
}

// VariantOf returns the first variant that one of some packages belongs to.
func (p Parts) VariantOf(packages ...string) Variant {
	return p.findVariant(func(variant Variant) bool {
		return slices.ContainsFunc(packages, func(pkg string) bool { return slices.Contains(variant.Packages, pkg) })
	})
}

func (p Parts) findVariant(matches func(Variant) bool) Variant {
	if i := slices.IndexFunc(p.Variants, matches); i >= 0 {
		return p.Variants[i]
	}
	return Variant{}
}

// WithExtra writes a package as a requirement names it, as in "jax[cuda12]". extra may be "".
func WithExtra(pkg, extra string) string {
	if extra == "" {
		return pkg
	}
	return pkg + "[" + extra + "]"
}

// PartRange returns the releases of a part that may go with a release of the main package, which takes the newest.
// That is nearly always the same release, but a patch to the Python code alone comes with no new parts.
func PartRange(release string) version.Constraint {
	public := version.Public(release)
	return version.Constraint(">=" + version.Truncate(public, 2) + ",<=" + public)
}

// PartRelease returns the one of a part's releases that goes with a release of the main package, or "".
func PartRelease(release string, offered []string) string {
	// Every plan asks this of every release, and comparing numbers is much cheaper than applying a range.
	series := version.Truncate(release, 2)
	inSeries := slices.DeleteFunc(slices.Clone(offered), func(part string) bool {
		return version.Compare(part, series) < 0 || version.Compare(part, release) > 0
	})
	allowed := PartRange(release).Select(inSeries)
	if len(allowed) == 0 {
		return ""
	}
	return allowed[0]
}

// CommonPythons returns the Pythons in both of two lists, where an empty list stands for a wheel that serves all.
// ok is false if there is none.
func CommonPythons(a, b []string) (common []string, ok bool) {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b), true
	}
	common = slices.DeleteFunc(slices.Clone(a), func(python string) bool { return !slices.Contains(b, python) })
	return common, len(common) > 0
}

// OfPart returns the name of the framework that a package is one of the [Parts] of, or "".
func OfPart(pkg string) string {
	return find(func(spec Spec) bool {
		return spec.IsSplit() && (pkg == spec.Parts.Core || spec.Parts.VariantOf(pkg).Extra != "")
	})
}

// OwnerOf returns the name of the framework that a package provides or is a part of, or "".
func OwnerOf(pkg string) string {
	if name := OfPackage(pkg); name != "" {
		return name
	}
	return OfPart(pkg)
}
