package stack

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// A Package is a requirement, and where the user wrote it.
type Package struct {
	version.Requirement
	Location string
	// File is the requirements file that has it, or "" for the packages attribute.
	File string
	// Position is its place in the order in which the user wrote the requirements, which decides ties in uv.
	Position int
	// URL is set for a wheel, a source archive or a git repository that is on no index. It holds no credentials, and
	// a local file is a path from the stack file. Such a package has no Name if the user gave none.
	URL string
}

// decodePackages merges a stack's packages attribute with the files of its requirements attribute.
func (d *decoder) decodePackages(inline, files *hcl.Attribute) []Package {
	packages := packageSet{}
	for _, element := range d.listItems(inline) {
		text := normalizeValue("requirement", element.text)
		if err := packages.add(text, location(element.at), ""); err != nil {
			d.invalid(element.at, "requirement", err)
		}
	}

	reader := requirementsReader{packages: packages, visited: map[string]bool{}}
	for _, element := range d.listItems(files) {
		path := d.resolvePath(normalizeValue(files.Name, element.text))
		if err := reader.read(path); err != nil {
			d.invalid(element.at, files.Name, err)
		}
	}
	d.otherFileErrors = append(d.otherFileErrors, reader.fileErrors...)
	return packages.sorted()
}

// A packageSet holds a stack's requirements by the name of their package.
type packageSet map[string][]Package

const maxRequirementsPerPackage = 16

// add parses a requirement and adds it. It ignores a duplicate, and rejects one that contradicts another.
func (s packageSet) add(text, location, file string) error {
	requirement, err := parsePackage(text)
	if err != nil {
		return err
	}

	pkg := Package{Requirement: requirement, Location: location, File: file}
	for _, other := range s[pkg.Name] {
		if other.Requirement == pkg.Requirement {
			return nil
		}
		bothAlwaysApply := pkg.Marker == "" && other.Marker == ""
		if bothAlwaysApply && !version.Overlap(pkg.Range, other.Range) {
			return fmt.Errorf("%s conflicts with %s (%s): no version is both; remove or widen one of them",
				pkg, other, other.Location)
		}
	}
	if len(s[pkg.Name]) == maxRequirementsPerPackage {
		return fmt.Errorf("%s is required in more than %d ways; join them in one", pkg.Name, maxRequirementsPerPackage)
	}
	s[pkg.Name] = append(s[pkg.Name], pkg)
	return nil
}

func (s packageSet) sorted() []Package {
	var all []Package
	for _, packages := range s {
		all = append(all, packages...)
	}
	slices.SortFunc(all, func(a, b Package) int { return strings.Compare(a.String(), b.String()) })
	return all
}

var indexOption = regexp.MustCompile(`^(-i|-f|--index-url|--extra-index-url|--find-links)`)

// parsePackage accepts a requirement on a wheel of an index, which is all that a lock can pin.
func parsePackage(text string) (version.Requirement, error) {
	if indexOption.MatchString(text) {
		return version.Requirement{}, errors.New(
			"an index cannot be named here; move it to an index block, which says what comes from it")
	}
	if strings.IndexAny(text, "-./") == 0 || strings.Contains(text, "://") {
		return version.Requirement{}, errors.New(
			"only wheels on an index can be locked, by name and version; remove this option, path or URL")
	}

	requirement, err := version.ParseRequirement(text)
	if err != nil {
		return version.Requirement{}, err
	}
	if requirement.Name == "horovod" {
		return version.Requirement{}, errors.New(
			"the stack compiles Horovod itself; remove this, and set the horovod axis for a version")
	}
	return requirement, nil
}

// condaSpecPattern captures the package's name, and its optional version and build.
var condaSpecPattern = regexp.MustCompile(
	`^(?:conda-forge::)?([a-z0-9_][a-z0-9_.-]*)\s*([<>=!~][\w.*,<>=!~| +-]*|\d[\w.*= ]*)?$`)

func parseConda(text string) (string, error) {
	match := condaSpecPattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return "", fmt.Errorf(`%q is not a conda-forge package; write it as "ucx", "ucx=1.15" or "ucx>=1.15"`, text)
	}
	name := match[1]
	if isChosenByAxis(name) {
		return "", fmt.Errorf("%s is chosen by an axis of the stack; set it there", name)
	}

	// conda also accepts spaces between the name, the version and the build.
	constraint := match[2]
	if strings.IndexAny(constraint, "0123456789") == 0 {
		constraint = "=" + strings.Join(strings.Fields(constraint), "=")
	}
	return name + strings.ReplaceAll(constraint, " ", ""), nil
}

// isChosenByAxis reports whether one of the axes decides which build of a conda package an image gets.
func isChosenByAxis(condaPackage string) bool {
	return slices.Contains([]string{"python", "nccl", "horovod"}, condaPackage) ||
		slices.Contains(MPINames, condaPackage) ||
		frameworks.OfPackage(pythonPackageName(condaPackage)) != ""
}
