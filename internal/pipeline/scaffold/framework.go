package scaffold

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// ensureFramework gives the draft a framework if its files do not lead to one: from one of the project's extras or
// groups, or else from what the code imports. If neither shows one, locking looks among the indirect dependencies.
func (d *projectDrafter) ensureFramework() error {
	cell, err := d.read(d.output)
	if err != nil {
		return err
	}
	if cell.Values[stack.Framework] != "" {
		return nil
	}

	imported := mostImportedFramework(d.project.dir)
	var required []string
	for _, pkg := range cell.Packages {
		required = append(required, pkg.Name)
	}
	if d.projectBlock != nil {
		if d.selectFrameworkOption(imported.Name) {
			return nil
		}
		required = append(required, d.likelyRequired()...)
	}
	if imported.Name == "" || slices.ContainsFunc(required, decidesFramework) {
		return nil
	}

	d.attributes[string(stack.Framework)] = imported.PlainPackage
	d.addNote("The dependencies name no framework, but %s is imported by %s. Add a version to choose a release",
		imported.ImportName, countFiles(imported.files))

	// A stack that names its framework has Horovod and MPI unless it says otherwise.
	isUsed := func(axis stack.Axis, pkg string) bool {
		return cell.Values[axis] != stack.None || slices.Contains(required, pkg)
	}
	if isUsed(stack.Horovod, "horovod") {
		return nil
	}
	d.attributes[string(stack.Horovod)] = stack.None
	if !isUsed(stack.MPI, mpi4py) {
		d.attributes[string(stack.MPI)] = stack.None
	}
	return nil
}

// selectFrameworkOption selects the extra or group that has the framework, and reports whether there is one.
func (d *projectDrafter) selectFrameworkOption(imported string) bool {
	candidates := frameworkOptions(d.projectBlock.available, imported)
	if len(candidates) == 0 {
		return false
	}
	chosen := candidates[0]
	d.projectBlock.selected = []option{chosen}

	title := frameworks.Get(chosen.framework()).Title
	if len(candidates) == 1 {
		d.addNote("The project requires %s only through %s, so that is selected", title, chosen)
		return true
	}
	var others []string
	for _, other := range candidates[1:] {
		others = append(others, other.name)
	}
	d.addNote("The project leaves the choice of %s to its user, and %s is selected. Others that have a framework: %s",
		title, chosen, strings.Join(others, ", "))
	return true
}

// likelyRequired is [project.likelyDependencies] without what may be there only for an extra or a group.
func (d *projectDrafter) likelyRequired() []string {
	return slices.DeleteFunc(d.project.likelyDependencies(), func(pkg string) bool {
		return slices.ContainsFunc(d.projectBlock.available, func(o option) bool {
			return slices.Contains(o.packages, pkg)
		})
	})
}

// decidesFramework reports whether a package is a framework, or is built for one release of it.
func decidesFramework(pkg string) bool {
	const anyRelease = "2.1.0"
	return frameworks.OfPackage(pkg) != "" || rules.CompanionVersion(pkg, anyRelease) != ""
}

// countFiles reads as "train.py and 3 other files".
func countFiles(files []string) string {
	switch len(files) {
	case 1:
		return files[0]
	case 2:
		return files[0] + " and " + files[1]
	}
	return fmt.Sprintf("%s and %d other files", files[0], len(files)-1)
}
