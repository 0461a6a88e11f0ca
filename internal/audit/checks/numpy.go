package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/diagnose"
	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/imports"
	"stackbuild/internal/audit/installer"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
)

const numPyPackage = "numpy"

// checkNumPyABI reports the modules that were compiled for another numpy than the installed one.
func checkNumPyABI(m *imports.Model) []diagnose.Cause {
	numPy := m.Env.Package(numPyPackage)
	// A build from a tree without its tags calls itself 0+unknown.
	if numPy == nil || version.Major(numPy.Version) < 1 {
		return nil
	}
	causes := slices.Concat(checkNumPy1Modules(m, numPy), checkNumPyIsNewEnough(m, numPy))
	own := hiddenNumPy(m, numPy)
	if len(causes) == 0 || own == nil {
		return causes
	}

	ownFits := len(checkNumPy1Modules(m, own))+len(checkNumPyIsNewEnough(m, own)) == 0
	for i := range causes {
		causes[i].Message += fmt.Sprintf("; that numpy is in %s, and hides the environment's %s", numPy.Site, own)
		if ownFits {
			causes[i].Fix = m.Installer.Unhide(numPy)
		}
	}
	return causes
}

// hiddenNumPy returns the environment's own numpy if the imported one is from PYTHONPATH or the user's directory.
func hiddenNumPy(m *imports.Model, imported *inventory.Package) *inventory.Package {
	sites := m.Env.Python.Sites
	if slices.Contains(sites, imported.Site) {
		return nil
	}
	for _, hidden := range m.Env.Hidden {
		if hidden.Name == numPyPackage && slices.Contains(sites, hidden.Site) {
			return hidden
		}
	}
	return nil
}

// A numPyUser is a package that has objects which do not fit the installed numpy.
type numPyUser struct {
	*imports.NativePackage
	// objects are the paths of those.
	objects []string
}

// findNumPyUsers returns the packages that have objects, other than for their tests, whose use of numpy matches.
func findNumPyUsers(m *imports.Model, matches func(elffile.NumPyUse) bool) []numPyUser {
	var users []numPyUser
	for _, pkg := range m.Packages {
		user := numPyUser{NativePackage: pkg}
		for _, name := range pkg.Objects {
			object := m.Root.Object(name)
			if object.Usable() && matches(object.NumPy) && !slices.Contains(pkg.OtherPythonModules, name) &&
				!testDataDir.MatchString(m.ShortPath(name)) {
				user.objects = append(user.objects, name)
			}
		}
		if len(user.objects) > 0 && pkg.Name != numPyPackage {
			users = append(users, user)
		}
	}
	return users
}

// isUnusable reports whether the package is certain to fail. One that merely offers numpy support works
// without that module, and one that looks for numpy late works until then. A framework is of no use without arrays.
func (u numPyUser) isUnusable(m *imports.Model) bool {
	if u.IsFramework() {
		return true
	}
	if !slices.ContainsFunc(u.objects, func(name string) bool { return m.Root.Object(name).NumPy.AtImport }) {
		return false
	}
	if u.requiresNumPy() {
		return true
	}
	entries := u.EntriesInUse()
	return len(entries) > 0 && slices.ContainsFunc(entries[0].Load.Scope, func(loaded *loader.Mapping) bool {
		return slices.Contains(u.objects, loaded.Real)
	})
}

func (u numPyUser) requiresNumPy() bool {
	return slices.ContainsFunc(u.Requires, func(requirement version.Requirement) bool {
		return requirement.Name == numPyPackage && !inventory.IsExtra(requirement)
	})
}

// numPyCause returns a cause without text. It is an error if any of the users is unusable.
func numPyCause(m *imports.Model, users []numPyUser) diagnose.Cause {
	cause := diagnose.Cause{
		Rule:     rules.NumPyABI,
		Severity: abi.Warning,
		Location: users[0].objects[0],
		Blamed:   diagnose.Blame(m.Env.Package(numPyPackage)),
		Items:    []string{numPyPackage},
	}
	if i := slices.IndexFunc(users, func(user numPyUser) bool { return user.isUnusable(m) }); i >= 0 {
		cause.Severity = abi.Error
		cause.Location = users[i].objects[0]
	}
	return cause
}

func userNames(users []numPyUser) []string {
	var names []string
	for _, user := range users {
		names = append(names, user.String())
	}
	return names
}

// checkNumPy1Modules returns one cause for all the packages that cannot use numpy 2.
func checkNumPy1Modules(m *imports.Model, numPy *inventory.Package) []diagnose.Cause {
	if version.Major(numPy.Version) < 2 {
		return nil
	}
	refusing := findNumPyUsers(m, func(use elffile.NumPyUse) bool { return use.OnlyNumPy1 })
	misreading := findNumPyUsers(m, func(use elffile.NumPyUse) bool { return use.OldLayout })
	misreading = slices.DeleteFunc(misreading, func(user numPyUser) bool {
		return !user.handlesArrays() || slices.Contains(userNames(refusing), user.String())
	})
	users := slices.Concat(refusing, misreading)
	if len(users) == 0 {
		return nil
	}

	cause := numPyCause(m, users)
	var clauses []string
	if names := userNames(refusing); len(names) > 0 {
		clauses = append(clauses, fmt.Sprintf("%s %s compiled against numpy 1, and cannot use the installed %s",
			diagnose.List(names), diagnose.ByCount(names, "was", "were"), numPy))
	} else {
		cause.Severity = abi.Warning
	}
	if names := userNames(misreading); len(names) > 0 {
		const format = "%s %s built with a pybind11 before 2.12, which can return wrong arrays under %s"
		verb := diagnose.ByCount(names, "was", "were")
		clauses = append(clauses, fmt.Sprintf(format, diagnose.List(names), verb, numPy))
	}
	cause.Message = strings.Join(clauses, "; ")

	downgrade, obstacle := downgradeNumPy(m)
	cause.Message += obstacle
	cause.Fix = installer.Or(downgrade, replaceUsers(m, users, ">"))
	if downgrade == "" {
		cause.Blamed = nil
		for _, user := range users {
			cause.Blamed = append(cause.Blamed, user.Package)
		}
	}
	return []diagnose.Cause{cause}
}

// handlesArrays reports whether a package that an old pybind11 built is likely to go wrong.
// Many have pybind11's code for arrays and hardly use it, as triton does.
func (u numPyUser) handlesArrays() bool {
	if breaks, known := rules.OldPybind11Breaks(u.Name); known {
		return breaks
	}
	return u.requiresNumPy()
}

// downgradeNumPy returns the step that installs the newest numpy 1 which every package accepts.
// If there is none, it returns a clause that says why.
func downgradeNumPy(m *imports.Model) (step, obstacle string) {
	releases := rules.NumPy1Releases(m.Env.Python.Minor())
	if len(releases) == 0 {
		return "", "; numpy 1 has no wheels for Python " + m.Env.Python.Minor()
	}
	for _, release := range releases {
		if len(refusersOf(m, release)) > 0 {
			continue
		}
		if version.Truncate(release, 2) == version.Truncate(rules.NumPy1Releases("")[0], 2) {
			return m.Installer.Install("numpy<2"), ""
		}
		return m.Installer.Install("numpy==" + release), ""
	}
	return "", fmt.Sprintf("; numpy %s would not do for %s", releases[0], diagnose.List(refusersOf(m, releases[0])))
}

// refusersOf names the packages that exclude a release of numpy, by their metadata or by how they were compiled.
func refusersOf(m *imports.Model, release string) []string {
	names := userNames(usersOfNewerNumPy(m, release))
	for _, need := range m.Env.Needs() {
		if need.Name == numPyPackage && !need.Range.Allows(release) {
			names = append(names, need.By.String())
		}
	}
	if framework := m.MainFramework(); framework != nil {
		limits := rules.UndeclaredRequirements(abi.Framework{Name: framework.Framework, Version: framework.Version})
		for _, text := range limits {
			if limit, _ := version.ParseRequirement(text); limit.Name == numPyPackage && !limit.Range.Allows(release) {
				names = append(names, framework.String())
			}
		}
	}
	return set.Sorted(names)
}

// replaceUsers returns the steps that install newer or older releases of some packages, as the operator says,
// together with other requirements. A package that came from no index is compiled again.
func replaceUsers(m *imports.Model, users []numPyUser, operator string, requirements ...string) string {
	var steps []string
	for _, user := range users {
		if user.Local || user.Version == "" {
			steps = append(steps, m.Installer.Compile(user.Package))
			continue
		}
		public := version.Public(user.Version)
		// Debian names its builds of h5py so that no index has them, as in h5py._debian_h5py_serial.
		name, _, _ := strings.Cut(user.Name, "-debian-")
		requirements = append(requirements, name+operator+public)
	}
	if len(requirements) > 0 {
		steps = slices.Insert(steps, 0, m.Installer.Install(requirements...))
	}
	return installer.Then(steps...)
}

// oldestNumPy returns the first release of numpy that has the C API which an object needs, or "" if that is unknown.
func oldestNumPy(use elffile.NumPyUse) string {
	return cmp.Or(use.Oldest, rules.NumPyWithAPI(use.API))
}

// usersOfNewerNumPy returns the packages in which every module that uses numpy needs a newer one than a release.
// Where only some do, the package chooses among them: h5py imports its module for numpy 2's strings only there.
func usersOfNewerNumPy(m *imports.Model, release string) []numPyUser {
	users := findNumPyUsers(m, func(use elffile.NumPyUse) bool { return oldestNumPy(use) != "" })
	return slices.DeleteFunc(users, func(user numPyUser) bool {
		return slices.ContainsFunc(user.objects, func(name string) bool {
			return version.Compare(oldestNumPy(m.Root.Object(name).NumPy), release) <= 0
		})
	})
}

// checkNumPyIsNewEnough returns one cause for all the packages that were compiled for a newer C API.
func checkNumPyIsNewEnough(m *imports.Model, numPy *inventory.Package) []diagnose.Cause {
	users := usersOfNewerNumPy(m, inventory.ReleaseOf(numPy.Version))
	if len(users) == 0 {
		return nil
	}
	oldest := ""
	for _, user := range users {
		for _, name := range user.objects {
			oldest = version.Max(oldest, oldestNumPy(m.Root.Object(name).NumPy))
		}
	}

	names := userNames(users)
	cause := numPyCause(m, users)
	cause.Message = fmt.Sprintf("%s %s compiled for the C API of numpy %s, and %s is installed",
		diagnose.List(names), diagnose.ByCount(names, "was", "were"), oldest, numPy)
	cause.Fix = upgradeNumPy(m, oldest, users)
	return []diagnose.Cause{cause}
}

// upgradeNumPy returns the step that installs a numpy for some users, from the oldest that they accept.
// If that would break the packages that need numpy 1, it takes the users back to older releases instead.
func upgradeNumPy(m *imports.Model, oldest string, users []numPyUser) string {
	wanted := []version.Constraint{version.Constraint(">=" + oldest)}
	if len(findNumPyUsers(m, func(use elffile.NumPyUse) bool { return use.OnlyNumPy1 })) > 0 {
		wanted = append(wanted, "<2")
	}
	if version.Overlap(wanted...) {
		return m.Installer.Install(narrowRange(m.Env.Needs(), numPyPackage, wanted...))
	}
	return replaceUsers(m, users, "<", "numpy<2")
}
