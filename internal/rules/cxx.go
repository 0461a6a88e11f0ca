package rules

import (
	"cmp"
	"fmt"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// StringABI requires an extension and its framework to use the same layout of std::string.
// A mismatch is the failure that stackbuild exists to prevent.
var StringABI = &Rule{
	ID:    "string-abi",
	Title: "An extension's std::string differs from its framework's",
	Explanation: "GCC has two layouts of std::string, chosen by _GLIBCXX_USE_CXX11_ABI. With the wrong one an " +
		"extension may still link and import, as no symbol is missing, and then segfault at the first collective. " +
		"The finding is only a warning if either side's layout is unknown.",
	Fix: "Leave cxx11_abi out, so that the wheel's symbols decide. " +
		"Outside a stack, compile the extension again with the wheel's value.",
	Source:   "https://gcc.gnu.org/onlinedocs/libstdc++/manual/using_dual_abi.html",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkStringABI,
}

// A StringABIPair is an extension and the framework that it links against.
// Both the planner and the audit decide with [StringABIPair.Compare] whether the two are compatible.
type StringABIPair struct {
	Framework abi.Framework
	Extension abi.Extension
	// BuiltElsewhere is set if stackbuild did not compile the extension.
	BuiltElsewhere bool
}

// A StringABIVerdict is the result of comparing two string ABIs.
type StringABIVerdict int

// The verdicts.
const (
	// StringABIsMatch means that both sides use the same layout, or that no string passes between them.
	StringABIsMatch StringABIVerdict = iota
	// StringABIsUnknown means that the layout of one side, or of both, is not known.
	StringABIsUnknown
	// StringABIsDifferSafely means that the layouts differ, in a pair that is known to work all the same.
	StringABIsDifferSafely
	// StringABIsConflict means that the layouts differ, so that the pair will crash.
	StringABIsConflict
)

// Compare decides whether the extension's string ABI is compatible with the framework's.
func (p StringABIPair) Compare() StringABIVerdict {
	// Horovod's own build guesses wrong for every MXNet 1, and its authors tested that pair. It works because
	// MXNet 1 keeps no string in the objects that they share. What stackbuild compiles must match regardless.
	isMXNet1 := p.Framework.Name == frameworks.MXNet && version.Major(p.Framework.Version) < 2
	isKnownToWork := isMXNet1 && p.Extension.Name == "horovod" && p.BuiltElsewhere

	switch {
	case frameworks.Get(p.Framework.Name).Native.HasCInterface:
		return StringABIsMatch
	case p.Extension.StringABI == abi.UnknownStringABI || p.Framework.StringABI == abi.UnknownStringABI:
		return StringABIsUnknown
	case p.Extension.StringABI == p.Framework.StringABI:
		return StringABIsMatch
	case isKnownToWork:
		return StringABIsDifferSafely
	}
	return StringABIsConflict
}

// Describe states both ABIs, given the names by which a message refers to the two sides.
func (p StringABIPair) Describe(framework, extension string) string {
	return fmt.Sprintf("the std::string ABI of %s is %s, and that of %s is %s",
		framework, p.Framework.StringABI, extension, p.Extension.StringABI)
}

func checkStringABI(f *Facts, r *report) {
	for _, extension := range f.Extensions {
		pair := StringABIPair{Framework: f.Framework, Extension: extension}
		both := pair.Describe(f.framework(), extension.Name)
		switch pair.Compare() {
		case StringABIsUnknown:
			r.add(abi.Warning, "set cxx11_abi to the value that the wheel was built with",
				"%s, so they cannot be compared", both)
		case StringABIsConflict:
			r.add(abi.Error, "remove cxx11_abi from the stack, so that the wheel decides",
				"%s: such a pair links and imports, then crashes at the first collective", both)
		case StringABIsMatch, StringABIsDifferSafely:
		}
	}
}

// ToolchainABI requires a compiler that can produce the string ABI that is needed.
var ToolchainABI = &Rule{
	ID:    "toolchain-abi",
	Title: "The toolchain cannot give the new std::string",
	Explanation: "A devtoolset on CentOS 7, like any GCC before 5, has only the old layout, and silently ignores " +
		"a request for the new one. TensorFlow from 2.9 and PyTorch from 2.7 use the new one. " +
		"For a toolchain image, stackbuild tests what the compiler really does.",
	Fix:      "Use gcc-N, or an image of EL8 or later.",
	Source:   "https://github.com/deepmodeling/deepmd-kit/issues/1791",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkToolchainABI,
}

func checkToolchainABI(f *Facts, r *report) {
	isDevtoolset := f.Toolchain.Origin == abi.PackagedOrigin && strings.HasPrefix(f.Toolchain.Name, "devtoolset-")
	hasOnlyOldABI := f.ToolchainImage.OldStringABIOnly || f.gccMajor() == 4 || isDevtoolset
	if !hasOnlyOldABI {
		return
	}
	for _, extension := range f.Extensions {
		if extension.StringABI == abi.NewStringABI {
			r.add(abi.Error, "choose a gcc-N toolchain",
				"%s gives only the old (0) std::string ABI, and %s for %s is to have the new (1)",
				f.Toolchain.Name, extension.Name, f.framework())
			return
		}
	}
}

// WheelCompiler forbids a newer GCC for the wheels from GCC 4 that take a std::function from their extensions.
var WheelCompiler = &Rule{
	ID:    "wheel-compiler",
	Title: "A GCC 4 wheel passes std::function to a later GCC",
	Explanation: "std::function changed between GCC 4 and 5, under either string ABI. MXNet before 1.4.1 and " +
		"TensorFlow before 1.15 were built with GCC 4 and take one from their extensions, which then segfault. " +
		"Later MXNet wheels are from GCC 4 too, but pass none.",
	Fix:      "Use MXNet 1.4.1 or TensorFlow 1.15, or later.",
	Source:   horovodIssue + "884",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkWheelCompiler,
}

// stdFunctionFixedIn is the first release without the problem, for each framework that ever had it.
var stdFunctionFixedIn = map[string]string{frameworks.MXNet: "1.4.1", frameworks.TensorFlow: "1.15"}

func checkWheelCompiler(f *Facts, r *report) {
	fixedIn := stdFunctionFixedIn[f.Framework.Name]
	wheelGCC := abi.NewestGCC(f.Framework.Compilers)
	if f.gccMajor() < 5 || !before(f.Framework.Version, fixedIn) || !before(wheelGCC, "5") {
		return
	}

	finding := r.add(abi.Error, "choose "+f.Framework.Package+">="+fixedIn,
		"%s was built with GCC %s, and %s is GCC %d, which passes std::function differently: "+
			"the extension would segfault",
		f.framework(), wheelGCC, f.Toolchain.Name, f.gccMajor())
	if f.Framework.Name == frameworks.TensorFlow {
		finding.Source = horovodIssue + "1207"
	}
}

// Standard returns the C++ standard that a wheel's headers need, and the oldest GCC that compiles Horovod with them.
func Standard(wheel abi.Wheel) (standard, oldestGCC int) {
	standard = cmp.Or(wheel.CXXStandard, 14)
	// TensorFlow's headers do not state their standard.
	if wheel.Name == frameworks.TensorFlow && version.Compare(wheel.Version, "2.10") >= 0 {
		standard = 17
	}

	switch {
	case standard >= 20:
		oldestGCC = 10
	case standard == 17:
		oldestGCC = 8
	default:
		oldestGCC = 5
	}
	return standard, max(oldestGCC, wheel.OldestGCC)
}

// CXXStandard requires a compiler that is recent enough for the wheel's headers.
var CXXStandard = &Rule{
	ID:    "cxx-standard",
	Title: "The compiler is too old for the framework's headers",
	Explanation: "Horovod needs GCC 5. TensorFlow from 2.10 needs C++17, and so GCC 8. PyTorch's headers say " +
		"which standard and GCC they need; stackbuild reads that from the wheel. C++20 takes GCC 10.",
	Fix:      "Choose a newer toolchain.",
	Source:   horovodSource + "docs/install.rst",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkCXXStandard,
}

func checkCXXStandard(f *Facts, r *report) {
	standard, oldestGCC := Standard(f.Wheel)
	if f.gccMajor() == 0 || f.gccMajor() >= oldestGCC {
		return
	}

	compiled, source := "Horovod", r.rule.Source
	if frameworks.Get(f.Framework.Name).Horovod == nil {
		compiled, source = "an extension", ""
	}
	finding := r.add(abi.Error, fmt.Sprintf("choose gcc-%d or later", oldestGCC),
		"%s for %s needs C++%d and GCC %d or later, and %s is GCC %d",
		compiled, f.framework(), standard, oldestGCC, f.Toolchain.Name, f.gccMajor())
	finding.Source = source
}

// GLIBC checks the C library of a base or toolchain image that the user supplies.
var GLIBC = &Rule{
	ID:    "glibc",
	Title: "A base or toolchain image has the wrong glibc",
	Explanation: "The wheel and conda-forge's packages must load in the base, and in the toolchain image, where " +
		"the framework is imported to find its headers. A toolchain with a newer glibc than the image's may bind " +
		"symbols that are not there; that is a warning, and the test decides.",
	Fix:      "Use a newer base, or an older toolchain image or wheel.",
	Source:   "https://peps.python.org/pep-0600/",
	Waivable: true,
	topic:    OnCompilers,
	check:    checkGLIBC,
}

func checkGLIBC(f *Facts, r *report) {
	// conda-forge's packages need glibc 2.17.
	needed := version.Max(f.Wheel.Symbols.GLIBC, "2.17")
	base := f.Provides.GLIBC
	if before(base, needed) {
		r.add(abi.Error, "choose a newer base",
			"the base has glibc %s, and %s with its Python needs %s", base, f.framework(), needed)
	}

	switch toolchain := f.ToolchainImage.GLIBC; {
	case before(toolchain, needed):
		r.add(abi.Error, "choose a newer toolchain image",
			"%s has glibc %s, and %s, which is imported there, needs %s",
			f.Toolchain.Name, toolchain, f.framework(), needed)
	case before(base, toolchain):
		r.add(abi.Warning, "choose an older toolchain image, or a newer base",
			"%s compiles against glibc %s, and the image has only %s", f.Toolchain.Name, toolchain, base)
	}
}
