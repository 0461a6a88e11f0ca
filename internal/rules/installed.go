package rules

import (
	"slices"

	"stackbuild/internal/base/version"
)

// These rules are about how the installed Python packages fit each other. An audit applies them.
var (
	NumPyABI = &Rule{
		ID:    "numpy-abi",
		Title: "A module was compiled for another numpy",
		Explanation: "A module that was compiled against numpy 1 cannot use numpy 2, and no module can use a numpy " +
			"whose C API is older than the one that it was compiled for. Most such modules fail at import, which " +
			"is an error. It is a warning if the module is a small part of its package, if it looks for numpy " +
			"only when it needs an array, or if a pybind11 before 2.12 makes it return wrong arrays.",
		Fix:      "Install a numpy that every package accepts, or newer releases of the packages.",
		Source:   "https://numpy.org/doc/2.0/user/troubleshooting-importerror.html",
		Waivable: true,
	}

	OverwrittenFiles = &Rule{
		ID:    "overwritten-files",
		Title: "One package overwrote another's files",
		Explanation: "Installers let two packages own one path, and the last one wins. It is an error if a library " +
			"was replaced by an older or smaller build, or by one for another CUDA that its user cannot do without. " +
			"It is a note if the winner is a fuller variant of the same release, as opencv-contrib-python is of " +
			"opencv-python, or if only Python files clash and one package requires the other. Otherwise it is " +
			"a warning. Tests, examples and the __init__.py of a namespace are ignored.",
		Fix:      "Uninstall one of the two, and then reinstall the other, which loses the shared files too.",
		Source:   RecordSpecification,
		Waivable: true,
	}

	BrokenRequirement = &Rule{
		ID:    "broken-requirement",
		Title: "An installed version is outside a declared range",
		Explanation: "A package's metadata requires another at versions that exclude the installed one. It is a " +
			"warning if native code joins the two, as it joins PyTorch and triton, and an error if the package " +
			"is known to fail at import. It is a note between pure Python packages, for a newer minor release " +
			"of a library such as NCCL, for a stack's own overrides, and if the required package is absent.",
		Fix:      "Install a version in the range.",
		Source:   pipCheckManual,
		Waivable: true,
	}
)

// A NumPyRelease is a row of tables/numpy-releases.json, which has the minor releases of numpy 1, oldest first.
type NumPyRelease struct {
	// Last is its last patch release.
	Last string `json:"last"`
	// API is the version of its C API.
	API int `json:"api"`
	// Last has wheels for the Pythons from OldestPython to NewestPython.
	OldestPython string `json:"oldest_python"`
	NewestPython string `json:"newest_python"`
	Source       string `json:"source"`
}

var numPyReleases = mustLoadTable[NumPyRelease]("numpy-releases.json")

// NumPy1Releases returns the last patch of each release of numpy 1 that has wheels for a Python, newest first.
// An empty python stands for any.
func NumPy1Releases(python string) []string {
	var releases []string
	for _, row := range slices.Backward(numPyReleases) {
		if python == "" || !before(python, row.OldestPython) && !before(row.NewestPython, python) {
			releases = append(releases, row.Last)
		}
	}
	return releases
}

// NumPyWithAPI returns the first minor release of numpy 1 that has a version of the C API.
// It returns "" if the table has no such release.
func NumPyWithAPI(api int) string {
	for _, row := range numPyReleases {
		if row.API == api {
			return version.Truncate(row.Last, 2)
		}
	}
	return ""
}

// A numPyLayout is a row of tables/numpy-layouts.json. It says whether a package goes wrong under numpy 2 when
// a pybind11 before 2.12 built it. That depends on whether it passes its own strides, which its files do not show.
type numPyLayout struct {
	Package string `json:"package"`
	Breaks  bool   `json:"breaks,omitempty"`
	// Measured names the wheel that was tried, if the source does not name the package.
	Measured string `json:"measured,omitempty"`
	Source   string `json:"source"`
}

var numPyLayouts = mustLoadTable[numPyLayout]("numpy-layouts.json")

// OldPybind11Breaks reports whether a package that an old pybind11 built goes wrong under numpy 2, if that is known.
func OldPybind11Breaks(pkg string) (breaks, known bool) {
	for _, row := range numPyLayouts {
		if row.Package == pkg {
			return row.Breaks, true
		}
	}
	return false, false
}

// A packageVariant is a row of tables/package-variants.json: a package that has the files of some others,
// and can take their place.
type packageVariant struct {
	Package  string   `json:"package"`
	Replaces []string `json:"replaces"`
	// Lacks names what they have and it does not, if anything.
	Lacks  string `json:"lacks,omitempty"`
	Source string `json:"source"`
}

var packageVariants = mustLoadTable[packageVariant]("package-variants.json")

// Replaces reports whether one package is known to work in place of another, and names what it lacks, if anything.
func Replaces(winner, loser string) (lacks string, replaces bool) {
	for _, row := range packageVariants {
		if row.Package == winner && slices.Contains(row.Replaces, loser) {
			return row.Lacks, true
		}
	}
	return "", false
}

// Supersedes reports whether it is better to install one package over another than the other way round.
func Supersedes(winner, loser string) bool {
	lacks, replaces := Replaces(winner, loser)
	_, isReplaced := Replaces(loser, winner)
	return replaces && (lacks == "" || !isReplaced)
}

// An enforcedRequirement is a row of tables/version-checks.json: a package that cannot be imported
// unless some of its requirements are met, usually because it checks their versions.
type enforcedRequirement struct {
	// Package is a framework's plain name, or any other package's own.
	Package  string             `json:"package"`
	Releases version.Constraint `json:"releases,omitempty"`
	Checks   []string           `json:"checks"`
	// Range holds the versions that get through the import, if they are more than the declared ones.
	Range      version.Constraint `json:"range,omitempty"`
	MeasuredIn string             `json:"measured_in,omitempty"`
	Source     string             `json:"source,omitempty"`
}

var enforcedRequirements = mustLoadTable[enforcedRequirement]("version-checks.json")

// EnforcesRequirement reports whether a release of a package is known to fail at import with the installed release of
// another, which is outside the declared range. It also returns the URL of the evidence, if there is one.
func EnforcesRequirement(pkg, release, required, installed string) (source string, enforces bool) {
	for _, row := range enforcedRequirements {
		if row.Package != plainName(pkg) || !row.Releases.Allows(release) || !slices.Contains(row.Checks, required) {
			continue
		}
		if row.Range == "" || !row.Range.Allows(installed) {
			return row.Source, true
		}
	}
	return "", false
}

// An undeclaredNeed is a row of tables/undeclared-needs.json: some releases of a package that cannot be imported
// unless another is in a range, which their metadata leaves out.
type undeclaredNeed struct {
	Package  string             `json:"package"`
	Releases version.Constraint `json:"releases"`
	Needs    string             `json:"needs"`
	Range    version.Constraint `json:"range"`
	Source   string             `json:"source"`
}

var undeclaredNeeds = mustLoadTable[undeclaredNeed]("undeclared-needs.json")

// UndeclaredNeeds returns what a release of a package needs in order to be imported, and does not declare.
func UndeclaredNeeds(pkg, release string) []version.Requirement {
	var requirements []version.Requirement
	for _, row := range undeclaredNeeds {
		if row.Package == pkg && row.Releases.Allows(release) {
			requirements = append(requirements, version.Requirement{Name: row.Needs, Range: row.Range})
		}
	}
	return requirements
}
