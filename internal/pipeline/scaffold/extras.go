package scaffold

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// The attributes of a project block that select optional dependencies.
const (
	extrasAttribute = "extras"
	groupsAttribute = "groups"
)

// An option is one of a project's extras or dependency groups.
type option struct {
	// attribute is extrasAttribute or groupsAttribute.
	attribute string
	name      string
	// packages names what it requires.
	packages []string
}

var (
	leadingName = regexp.MustCompile(`^\s*([A-Za-z0-9][\w.-]*)`)
	// forDevelopers matches the names of options that nobody would choose to get a framework.
	forDevelopers = regexp.MustCompile(`(?i)(^|[_-])(dev|develop\w*|tests?|testing|docs?|lint|quality|ci)($|[_-])`)
	// forOtherHardware matches the names of options for hardware that stackbuild makes no images for.
	forOtherHardware = regexp.MustCompile(`(?i)rocm|amd|xpu|npu|tpu|hpu|mps|mac|metal|directml`)
	forCUDA          = regexp.MustCompile(`(?i)cu(?:da)?[_-]?(\d+)|cuda|gpu|nvidia`)
)

// options returns the project's extras and then its groups, each sorted by name.
func (p *project) options() []option {
	var options []option
	if table := p.pyproject.Project; table != nil {
		for _, name := range slices.Sorted(maps.Keys(table.Extras)) {
			options = append(options, newOption(extrasAttribute, name, table.Extras[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.pyproject.Groups)) {
		var requirements []string
		for _, item := range p.pyproject.Groups[name] {
			if requirement, isText := item.(string); isText {
				requirements = append(requirements, requirement)
			}
		}
		options = append(options, newOption(groupsAttribute, name, requirements))
	}
	return options
}

func newOption(attribute, name string, requirements []string) option {
	o := option{attribute: attribute, name: name}
	for _, requirement := range requirements {
		for _, pkg := range captures(leadingName, requirement) {
			o.packages = append(o.packages, version.PackageName(pkg))
		}
	}
	return o
}

// String reads as "the extra gpu".
func (o option) String() string {
	if o.attribute == groupsAttribute {
		return "the group " + o.name
	}
	return "the extra " + o.name
}

// framework returns the name of the framework that the option requires, or "".
func (o option) framework() string {
	for _, pkg := range o.packages {
		if name := frameworks.OfPackage(pkg); name != "" {
			return name
		}
	}
	return ""
}

// cudaRank is 0 unless the option's name says that it is for CUDA, and is higher for a newer CUDA.
func (o option) cudaRank() int {
	match := forCUDA.FindStringSubmatch(o.name)
	if match == nil {
		return 0
	}
	release, _ := strconv.Atoi(match[1])
	if release < 20 {
		// "cuda12" is a major version, and "cu124" has the minor one too.
		release *= 10
	}
	return 1 + release
}

// frameworkOptions returns the options that would give the stack a framework, best first. The best has the framework
// that the code imports. It is for CUDA, as the wheel on the default index is, and brings the fewest other packages.
func frameworkOptions(options []option, imported string) []option {
	candidates := slices.DeleteFunc(slices.Clone(options), func(o option) bool {
		return o.framework() == "" || forDevelopers.MatchString(o.name) || forOtherHardware.MatchString(o.name)
	})
	hasImported := func(o option) bool { return o.framework() == imported }
	if slices.ContainsFunc(candidates, hasImported) {
		candidates = slices.DeleteFunc(candidates, func(o option) bool { return !hasImported(o) })
	}
	slices.SortStableFunc(candidates, func(a, b option) int {
		return cmp.Or(cmp.Compare(b.cudaRank(), a.cudaRank()), cmp.Compare(len(a.packages), len(b.packages)))
	})
	return candidates
}

// namesOf returns the names of the options that one attribute selects.
func namesOf(options []option, attribute string) []string {
	var names []string
	for _, o := range options {
		if o.attribute == attribute {
			names = append(names, o.name)
		}
	}
	return names
}
