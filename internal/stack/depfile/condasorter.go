package depfile

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/version"
)

const condaForge = "conda-forge"

// generalChannels have the same packages as conda-forge, for the most part.
var generalChannels = []string{"", condaForge, "defaults", "anaconda", "main", "pkgs/main"}

// A condaTable says which conda packages an image gets in another way. Its names are normalized as Python's are.
type condaTable struct {
	// Wheels are the frameworks, what depends on them, and what every image has as a wheel.
	// Renamed holds those whose wheels have another name.
	Wheels  []string
	Renamed map[string]string
	MPIs    []string
	Dropped []droppedGroup
	// Runtime matches the low-level packages that an export lists only because others need them.
	Runtime    []string
	NotRuntime []string `json:"not_runtime"`
}

// A droppedGroup matches packages that are left out for one reason.
type droppedGroup struct {
	Patterns, Except []string
	Reason, Fix      string
}

//go:embed conda.json
var condaTableJSON []byte

var condaPackages = sync.OnceValue(func() (table condaTable) {
	if err := json.Unmarshal(condaTableJSON, &table); err != nil {
		panic(err)
	}
	return table
})

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // The patterns are well formed.
		return matched
	})
}

// isExport reports whether the specifications were written by `conda env export`, which lists every package.
func isExport(specs []condaSpec) bool {
	return slices.ContainsFunc(specs, func(spec condaSpec) bool {
		if spec.name == "python" {
			return spec.build != "" && !strings.Contains(spec.build, "*")
		}
		return strings.HasPrefix(spec.name, "_") || strings.HasPrefix(spec.name, "ld_impl")
	})
}

// A condaRemark is said once about all the packages that it concerns.
type condaRemark struct {
	// format has a verb for the names.
	format, fix string
	names       []string
	at          Place
}

// A condaSorter sends each conda package to where an image gets it from.
type condaSorter struct {
	*Reader
	isExport bool
	remarks  []*condaRemark
}

func (r *Reader) addCondaSpecs(specs []condaSpec) {
	sorter := condaSorter{Reader: r, isExport: isExport(specs)}
	for _, spec := range specs {
		if spec.name == "" {
			continue
		}
		if err := sorter.add(spec); err != nil {
			r.Fail(spec.at, "dependency", err)
		}
	}
	for _, remark := range sorter.remarks {
		r.Remark(abi.Note, remark.at, fmt.Sprintf(remark.format, strings.Join(remark.names, ", ")), remark.fix)
	}
}

// add sorts one package by the table. Its channel matters only if the table does not have it.
func (s *condaSorter) add(spec condaSpec) error {
	table := condaPackages()
	name := version.PackageName(spec.name)
	group := slices.IndexFunc(table.Dropped, func(group droppedGroup) bool {
		return matchesAny(group.Patterns, name) && !slices.Contains(group.Except, name)
	})

	switch {
	case name == "python":
		return s.addPython(spec)
	case table.Renamed[name] != "" || slices.Contains(table.Wheels, name):
		return s.addWheel(spec, cmp.Or(table.Renamed[name], name))
	case slices.Contains(table.MPIs, name):
		s.MPI = append(s.MPI, Value{Text: name + spec.pipRange(), At: spec.at})
		s.note(spec.name, spec.at,
			"conda's %s is left to the stack's mpi axis", "to choose another, set mpi in the stack")
	case group >= 0:
		s.note(spec.name, spec.at, "conda's %s: left out, as "+table.Dropped[group].Reason, table.Dropped[group].Fix)
	case s.isExport && matchesAny(table.Runtime, name) && !slices.Contains(table.NotRuntime, name):
		s.note(spec.name, spec.at, "conda's %s: left to the packages that need them, as are the exported builds",
			"to hold one at a version, list it in the stack's conda")
	case !slices.Contains(generalChannels, spec.channel):
		s.Remark(abi.Warning, spec.at,
			fmt.Sprintf("%s is left out, as it is bound to the channel %s and only conda-forge is used",
				spec.name, redact.URLs(spec.channel)),
			"if conda-forge has it, list it in the stack's conda; otherwise add its programs with a copy block")
	default:
		s.Conda = append(s.Conda, Value{Text: spec.String(), At: spec.at})
	}
	return nil
}

func (s *condaSorter) addPython(spec condaSpec) error {
	if spec.pipRange() == "" {
		return nil
	}
	preferred, err := version.ParseConstraint(spec.pipRange())
	if err != nil {
		return err
	}
	s.Python = append(s.Python, Value{Text: string(preferred), At: spec.at})
	return nil
}

func (s *condaSorter) addWheel(spec condaSpec, name string) error {
	wheel, err := version.ParseRequirement(name + spec.pipRange())
	if err != nil {
		return fmt.Errorf("%s comes as a wheel, and %w", spec.name, err)
	}
	s.Requirements = append(s.Requirements, Requirement{Requirement: wheel, At: spec.at})

	shown := spec.name + spec.versions
	if name != version.PackageName(spec.name) {
		shown += " (as " + name + ")"
	}
	s.note(shown, spec.at, "conda's %s: installed from the wheel of the same release", "")
	s.addVariant(spec, name)
	return nil
}

// addVariant asks for a framework's GPU wheels, if a specification is for a CUDA build of its core, which has them in.
func (s *condaSorter) addVariant(spec condaSpec, name string) {
	framework := frameworks.Get(frameworks.OfPart(name))
	variants := framework.Parts.Variants
	if len(variants) == 0 || !strings.Contains(spec.build, "cuda") {
		return
	}
	// A build is named as in "cuda129py312". Where it names no release, the oldest runs on the most drivers.
	chosen := variants[len(variants)-1]
	for _, variant := range variants {
		if strings.Contains(spec.build, variant.Extra) {
			chosen = variant
		}
	}
	wheel := version.Requirement{Name: framework.PlainPackage, Extras: "[" + chosen.Extra + "]"}
	s.Requirements = append(s.Requirements, Requirement{Requirement: wheel, At: spec.at})
	s.note(wheel.String(), spec.at, "conda's build for CUDA is replaced by %s", "")
}

// note adds a name to the remark of the given format.
func (s *condaSorter) note(name string, at Place, format, fix string) {
	i := slices.IndexFunc(s.remarks, func(remark *condaRemark) bool { return remark.format == format })
	if i < 0 {
		s.remarks = append(s.remarks, &condaRemark{format: format, fix: fix, names: []string{name}, at: at})
		return
	}
	s.remarks[i].names = append(s.remarks[i].names, name)
}
