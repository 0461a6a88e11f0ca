package stack

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/stack/depfile"
)

// A flattenInput is what a stack block says itself, and what was found in the files that it names.
type flattenInput struct {
	found     depfile.Found
	stackFile string
	// relocate is as in a decoder.
	relocate func(text string) string

	declared Settings
	// values and isList are as in a matrix.
	values map[Axis][]string
	isList map[Axis]bool
	// implied names the axes whose values the stack marks as implied, as the flat form does.
	implied []string
	// onlyIfUsed is set if the stack has Horovod and MPI only if its dependencies use them.
	onlyIfUsed bool
	// selections come from the project blocks, and then from the directory blocks.
	selections []fileSelection
}

// A flattener holds the state of one call of flatten. It changes its own copy of what was found.
type flattener struct {
	flattenInput
	settings *Settings
}

// flatten fills in the settings that depend on the stack's dependencies, and returns the values of the axes.
func (input *flattenInput) flatten(settings *Settings) (map[Axis][]string, []*depfile.Problem) {
	f := flattener{flattenInput: *input, settings: settings}
	f.found = input.found.Clone()
	f.values = maps.Clone(input.values)
	settings.Dependencies = Dependencies{
		BuildConstraints:   sortedOrNil(f.found.BuildConstraints),
		ExtraBuildRequires: f.found.ExtraBuildRequires,
		Policy:             f.found.Policy,
	}
	settings.Policy.OnlyBinary = sortedOrNil(settings.Policy.OnlyBinary)
	settings.Policy.NoBinary = sortedOrNil(settings.Policy.NoBinary)
	settings.Wheels = input.declared.Wheels

	f.dropUnneeded()
	f.matchExtensions()
	f.implyAxes()
	f.addPackages()
	f.selectFiles()
	f.addIndexes()
	f.addCondaPackages()
	f.addCondaVariables()

	for _, lock := range f.found.UVLocks {
		pending := UVLock{Dir: lock.Dir, Extras: lock.Extras, Groups: lock.Groups, Location: lock.Path}
		settings.UVLocks = append(settings.UVLocks, pending)
		settings.origin = input
	}
	settings.Remarks = f.found.Remarks
	return f.values, f.found.Problems
}

// sortedOrNil keeps an empty list nil, as it is in a request that was read from a lock.
func sortedOrNil(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return set.Sorted(list)
}

// dropUnneeded drops the files and URLs for other platforms, which need not exist, and the excluded packages.
func (f *flattener) dropUnneeded() {
	isForOtherPlatform := func(r depfile.Requirement) bool { return r.IsDirect() && !f.found.MayApply(r) }
	f.found.Constraints = slices.DeleteFunc(f.found.Constraints, isForOtherPlatform)
	f.found.Overrides = slices.DeleteFunc(f.found.Overrides, isForOtherPlatform)
	f.found.Requirements = slices.DeleteFunc(f.found.Requirements, func(r depfile.Requirement) bool {
		return isForOtherPlatform(r) || f.isOverridden(r.Name) && len(f.applying(f.found.Overrides, r.Name)) == 0
	})
}

func (f *flattener) isOverridden(name string) bool {
	return slices.ContainsFunc(f.found.Overrides, func(r depfile.Requirement) bool { return r.Name == name })
}

// applying returns the requirements on a package that may apply to an image.
func (f *flattener) applying(requirements []depfile.Requirement, name string) []depfile.Requirement {
	var matching []depfile.Requirement
	for _, r := range requirements {
		if r.Name == name && f.found.MayApply(r) {
			matching = append(matching, r)
		}
	}
	return matching
}

func (f *flattener) removeRequirements(name string) {
	f.found.Requirements = slices.DeleteFunc(f.found.Requirements, func(r depfile.Requirement) bool {
		return r.Name == name
	})
}

// matchExtensions settles which source is used for each package that is both required and an extension.
func (f *flattener) matchExtensions() {
	f.settings.Extensions = slices.Clone(f.declared.Extensions)
	for i := range f.settings.Extensions {
		e := &f.settings.Extensions[i]
		required := f.applying(f.found.Requirements, e.Package())
		if len(required) == 0 {
			continue
		}
		if e.Source == defaultPackage(e.Name) {
			e.Required = true
			continue
		}
		for _, r := range slices.Concat(required, f.applying(f.found.Constraints, e.Package())) {
			if err := f.replaceByExtension(r, e); err != nil {
				f.found.Fail(r.At, "requirement", err)
			}
		}
		f.removeRequirements(e.Package())
	}
}

// namesSourceOf reports whether a requirement has the URL or the path of an extension's source.
func (f *flattener) namesSourceOf(r depfile.Requirement, e *Extension) bool {
	if r.URL != "" && r.URL == e.Archive.URL {
		return true
	}
	if r.Path == "" {
		return false
	}
	path := f.pathToOpen(r)
	return path == e.Archive.Path || (e.Dir != nil && path == e.Dir.Path)
}

// replaceByExtension checks that an extension's own source satisfies a requirement, and narrows its version to fit.
func (f *flattener) replaceByExtension(r depfile.Requirement, e *Extension) error {
	isOtherSource := r.IsDirect() && !f.namesSourceOf(r, e)
	if isOtherSource || !version.Overlap(r.Range, e.Sdist.Range) {
		return fmt.Errorf("the extension at %s compiles %s from another source or version; "+
			"remove the source or version of that block, or this requirement", e.Location, r.Name)
	}

	if e.Sdist.Name != "" {
		e.Sdist.Range = intersection(e.Sdist.Range, r.Range)
		e.Source = e.Sdist.String()
	} else if r.Range != "" {
		f.found.Remark(abi.Note, r.At,
			fmt.Sprintf("the extension at %s replaces %s, whatever its version", e.Location, r),
			"remove the source of that block to compile the required release")
	}
	if r.Extras != "" {
		f.found.Remark(abi.Warning, r.At,
			fmt.Sprintf("the extension at %s replaces %s, without its extras", e.Location, r),
			"remove the source or version of that block, or list what the extras bring in its requires")
	}
	return nil
}

// intersection joins PEP 440 ranges. An exact version stands for all of them, if they allow it.
func intersection(ranges ...version.Constraint) version.Constraint {
	var exact version.Constraint
	var clauses []string
	for _, each := range ranges {
		// Of 2.7.1 and 2.7.1+cpu, the longer says more.
		if each.Exact() != "" && len(each) > len(exact) {
			exact = each
		}
		for clause := range strings.SplitSeq(each.PEP440(), ",") {
			if clause != "" && !slices.Contains(clauses, clause) {
				clauses = append(clauses, clause)
			}
		}
	}
	if exact != "" && version.Overlap(ranges...) {
		return exact
	}
	return version.Constraint(strings.Join(clauses, ","))
}

// addPackages fills in the packages, the local packages, the constraints and the overrides.
func (f *flattener) addPackages() {
	var packages packageSet
	for _, r := range f.found.Requirements {
		var err error
		if r.IsDirectory() {
			err = f.addLocalPackage(r)
		} else {
			err = f.addPackage(&packages, r, !f.isOverridden(r.Name))
		}
		if err != nil {
			f.found.Fail(r.At, "requirement", err)
		}
	}
	f.settings.Packages = packages.sorted()
	f.settings.Constraints = f.limits("constraint", f.found.Constraints)
	f.settings.Overrides = f.limits("override", f.found.Overrides)
}

// limits converts constraints or overrides.
func (f *flattener) limits(kind string, requirements []depfile.Requirement) []Package {
	var packages packageSet
	for _, r := range requirements {
		err := errors.New("only a package on an index, a URL or an archive can be named here; write NAME==VERSION " +
			"or NAME @ URL, or make this a requirement")
		if r.Name != "" && !r.IsDirectory() {
			err = f.addPackage(&packages, r, false)
		}
		if err != nil {
			f.found.Fail(r.At, kind, err)
		}
	}
	return packages.sorted()
}

func (f *flattener) addPackage(packages *packageSet, r depfile.Requirement, mustAgree bool) error {
	pkg := Package{Requirement: r.Requirement, Location: r.At.String()}
	if r.At.File != f.stackFile {
		pkg.File = r.At.File
	}
	if r.IsDirect() {
		var err error
		pkg.URL, err = f.addAddress(r)
		if err != nil {
			return err
		}
	}

	if r.Name != "" && len(r.Hashes) > 0 && f.found.MayApply(r) {
		if f.settings.hashes == nil {
			f.settings.hashes = map[string][]string{}
		}
		f.settings.hashes[r.Name] = set.Sorted(f.settings.hashes[r.Name], r.Hashes)
	}
	return packages.add(pkg, mustAgree)
}
