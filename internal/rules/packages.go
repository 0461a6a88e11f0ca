package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// A packageCap is a row of tables/package-caps.json: an upper limit on a package
// that some releases of a framework need and do not declare.
type packageCap struct {
	Framework string `json:"framework"`
	// From is the first release of the framework that needs the limit, and Until the first that does not.
	From  string `json:"from"`
	Until string `json:"until"`
	// Package must have a rule made by newCapRule.
	Package string `json:"package"`
	// Limit has the form "<VERSION".
	Limit version.Constraint `json:"limit"`
	// Reason completes a sentence whose subject is the framework.
	Reason string `json:"reason"`
	Source string `json:"source"`
}

var packageCaps = mustLoadTable[packageCap]("package-caps.json")

// appliesTo reports whether a release of a framework needs the limit.
func (c packageCap) appliesTo(framework abi.Framework) bool {
	return framework.Name == c.Framework && before(framework.Version, c.Until) && !before(framework.Version, c.From)
}

// requirement returns the limit as pip writes it, as in "numpy<2".
func (c packageCap) requirement() string { return c.Limit.On(c.Package) }

// firstExcluded returns the oldest version of the package that the limit excludes.
func (c packageCap) firstExcluded() string { return c.Limit.Versions()[0] }

// breaksFramework reports whether the framework is unusable beyond the limit.
// Beyond the limits on other packages, it still imports and trains.
func (c packageCap) breaksFramework() bool {
	return c.Package == "numpy" || c.Package == "protobuf"
}

// UndeclaredRequirements returns the limits on other packages that a framework needs and does not declare.
func UndeclaredRequirements(framework abi.Framework) []string {
	var requirements []string
	for _, row := range packageCaps {
		if row.appliesTo(framework) {
			requirements = append(requirements, row.requirement())
		}
	}
	return requirements
}

// These rules check the packages whose new releases break older frameworks.
var (
	NumPyCap = newCapRule("numpy", "https://github.com/apache/mxnet/pull/21223",
		"MXNet from 1.6 and TensorFlow before 2.7 need numpy below 1.24. TensorFlow before 2.18 and PyTorch "+
			"before 2.3 need it below 2. TensorFlow 2.20 to 2.22 need it below 2.6. "+
			"An audit checks the installed numpy too.")
	ProtobufCap = newCapRule("protobuf", "https://github.com/tensorflow/tensorflow/issues/56266",
		"TensorFlow up to 2.11.0 fails at import with protobuf 4, and its older wheels do not declare that. "+
			"An audit checks the installed protobuf too.")
	KerasCap = newCapRule("keras",
		"https://github.com/keras-team/keras/blob/v3.16.0/keras/src/backend/common/variables.py",
		"Keras 3.16 passes numpy 2's copy=None when it saves a model, and does not declare that it needs "+
			"numpy 2. TensorFlow 2.16 and 2.17 run only on numpy 1.")
	SetuptoolsCap = newCapRule("setuptools", "https://github.com/pypa/setuptools/issues/4385",
		"PyTorch 1.8 to 2.1 cannot compile an extension with setuptools 70 or later.")
)

// newCapRule returns the rule that applies the rows of packageCaps for one package.
func newCapRule(pkg, source, explanation string) *Rule {
	return &Rule{
		ID:    pkg + "-cap",
		Title: "The framework limits " + pkg,
		Explanation: explanation + " stackbuild adds the limit and reports it in a note. It is an error if the " +
			"stack requires a version beyond that limit or beyond the wheel's own.",
		Fix:              "Remove the requirement, or choose a newer framework.",
		Source:           source,
		topic:            OnWheel,
		appliesToForeign: true,
		check:            func(f *Facts, r *report) { checkCaps(f, r, pkg) },
	}
}

// checkCaps checks one package against the framework's undeclared limits, and then against the declared one.
func checkCaps(f *Facts, r *report, pkg string) {
	declared := declaredRange(f.Wheel, pkg)
	for _, row := range packageCaps {
		if row.Package != pkg || !row.appliesTo(f.Framework) {
			continue
		}
		if conflicts := requirementsOutside(f.Packages, row); len(conflicts) > 0 {
			reportCapConflicts(f, r, row, conflicts)
			return
		}

		installed := f.Versions[pkg]
		switch {
		case installed != "" && row.breaksFramework() && !before(installed, row.firstExcluded()):
			finding := r.add(abi.Error, f.installFix(row.requirement()),
				"%s %s, and %s %s is installed", f.framework(), row.Reason, pkg, installed)
			finding.Source = row.Source
		case !f.Foreign && declared.Allows(row.firstExcluded()):
			finding := r.add(abi.Note, "", "required %s: %s %s", row.requirement(), f.framework(), row.Reason)
			finding.Source = row.Source
		}
	}

	if declared != "" {
		row := packageCap{Package: pkg, Limit: declared, Reason: "declares a range"}
		reportCapConflicts(f, r, row, requirementsOutside(f.Packages, row))
	}
}

// declaredRange returns the versions of a package that a wheel's metadata allows, or "" if it does not say.
func declaredRange(wheel abi.Wheel, pkg string) version.Constraint {
	for _, text := range slices.Backward(wheel.Requires) {
		requirement, err := version.ParseRequirement(text)
		if err == nil && requirement.Name == pkg {
			return requirement.Range
		}
	}
	return ""
}

// requirementsOutside returns the unconditional requirements that no version within a limit can satisfy.
func requirementsOutside(requirements []version.Requirement, row packageCap) []version.Requirement {
	var outside []version.Requirement
	for _, wanted := range requirements {
		if wanted.Name == row.Package && wanted.Marker == "" && !version.Overlap(wanted.Range, row.Limit) {
			outside = append(outside, wanted)
		}
	}
	return outside
}

func reportCapConflicts(f *Facts, r *report, row packageCap, conflicts []version.Requirement) {
	for _, wanted := range conflicts {
		finding := r.add(abi.Error, "require "+row.requirement()+" instead",
			"%s %s, so it needs %s, and the stack asks for %s", f.framework(), row.Reason, row.requirement(), wanted)
		finding.Source = row.Source
		finding.Requirement = wanted.String()
	}
}

// A sourceOnlyRow is a row of tables/source-only-pins.json.
type sourceOnlyRow struct {
	Framework string `json:"framework"`
	// Series is a minor release of the framework, such as "2.4".
	Series string `json:"series"`
	// Pins come from the metadata of its wheels, and have the form NAME==VERSION.
	Pins   []string `json:"pins"`
	Source string   `json:"source"`
}

var sourceOnlyRows = mustLoadTable[sourceOnlyRow]("source-only-pins.json")

// SourceOnlyPins returns the pinned dependencies of a framework for which the index has no wheel.
// All of them are pure Python.
func SourceOnlyPins(framework abi.Framework) []string {
	for _, row := range sourceOnlyRows {
		if row.Framework == framework.Name && row.Series == version.Truncate(framework.Version, 2) {
			return slices.Clone(row.Pins)
		}
	}
	return nil
}

// Requirements checks the user's packages against the framework.
var Requirements = &Rule{
	ID:    "requirements",
	Title: "A package contradicts the framework",
	Explanation: "An image holds one build of one framework. The rule fires if packages or requirements ask for " +
		"another release of the framework or of a package that it pins, for a second framework, or for a package " +
		"that depends on one. A package that depends on tensorflow or mxnet by its plain name gets the stack's " +
		"own build, such as tensorflow-cpu. JAX can share an image with another framework, but a stack of JAX must " +
		"name the CUDA variant that its packages bring.",
	Fix:    "Remove the requirement, or make it the stack's framework.",
	Source: "https://pip.pypa.io/en/stable/topics/dependency-resolution/",
	topic:  OnWheel,
	check:  checkRequirements,
}

func checkRequirements(f *Facts, r *report) {
	for _, wanted := range f.Packages {
		checkSourceOnlyPins(f, r, wanted)
		checkNCCLPin(f, r, wanted)
		checkSecondFramework(f, r, wanted)
	}
	for _, name := range f.Installed {
		if frameworks.Conflict(name, f.Framework.Package) {
			r.add(abi.Error, "make "+name+" the framework, or remove the package that needs it",
				"the framework is %s, and one of the stack's packages brings %s too", f.framework(), name)
		}
	}
	checkVariant(f, r)
}

// checkSourceOnlyPins reports a requirement that contradicts one of the framework's [SourceOnlyPins].
func checkSourceOnlyPins(f *Facts, r *report, wanted version.Requirement) {
	for _, pin := range SourceOnlyPins(f.Framework) {
		name, release, _ := strings.Cut(pin, "==")
		if name == wanted.Name && !wanted.Range.Allows(release) {
			finding := r.add(abi.Error, "remove the requirement",
				"%s needs %s, and the stack asks for %s", f.framework(), pin, wanted)
			finding.Requirement = wanted.String()
		}
	}
}

// checkNCCLPin reports a requirement that contradicts the framework's pin on NVIDIA's NCCL wheel.
func checkNCCLPin(f *Facts, r *report, wanted version.Requirement) {
	// Comparing the prefix first avoids parsing the pin for every package.
	if f.Wheel.CUDA == "" || wanted.Marker != "" || !strings.HasPrefix(f.Wheel.NCCL.Pin, wanted.Name) {
		return
	}
	pin := f.Wheel.NCCL.Requirement()
	if pin.Name == wanted.Name && !version.Overlap(pin.Range, wanted.Range) {
		finding := r.add(abi.Error, "set the nccl axis instead",
			"%s pins %s, which only the nccl axis overrules, and the stack asks for %s", f.framework(), pin, wanted)
		finding.Requirement = wanted.String()
	}
}

// checkSecondFramework reports a requirement on another framework, or on another build or release of this one.
func checkSecondFramework(f *Facts, r *report, wanted version.Requirement) {
	allowsRelease := f.Framework.Version == "" || wanted.Range.Allows(f.Framework.Version)
	isOtherRelease := wanted.Name == f.Framework.Package && !allowsRelease
	if wanted.Marker != "" || !isOtherRelease && !frameworks.Conflict(wanted.Name, f.Framework.Package) {
		return
	}
	finding := r.add(abi.Error, "remove the requirement, or make it the stack's framework",
		"the framework is %s, and the stack also asks for %s", f.framework(), wanted)
	finding.Requirement = wanted.String()
}
