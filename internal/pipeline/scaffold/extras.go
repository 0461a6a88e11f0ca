package scaffold

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"stackbuild/internal/abi/frameworks"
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
	// forDevelopers matches the names of options that nobody would choose to get a framework.
	forDevelopers = regexp.MustCompile(`(?i)(^|[_-])(dev|develop\w*|tests?|testing|docs?|lint|quality|ci)($|[_-])`)
	// forOtherHardware matches the names of options for hardware that stackbuild makes no images for.
	forOtherHardware = regexp.MustCompile(`(?i)rocm|directml|(^|[_-])(amd|[xnth]pu|mps|mac(os)?|metal)($|[_\d-])`)
	forCUDA          = regexp.MustCompile(`(?i)cu(?:da)?[_-]?(\d+)|cuda|gpu|nvidia`)
)

// options returns the project's extras and then its groups, each sorted by name.
func (p *project) options() []option {
	var options []option
	add := func(attribute string, packages map[string][]string) {
		for _, name := range slices.Sorted(maps.Keys(packages)) {
			options = append(options, option{attribute: attribute, name: name, packages: packages[name]})
		}
	}
	add(extrasAttribute, p.summary.Extras)
	add(groupsAttribute, p.summary.Groups)
	return options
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
