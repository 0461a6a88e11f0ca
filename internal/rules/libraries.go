package rules

import (
	"slices"

	"stackbuild/internal/base/version"
)

// A SystemLibrary is something that a wheel expects the operating system to have.
type SystemLibrary struct {
	// Wheel is the package that needs it.
	Wheel string
	// Title names the libraries for people, as in "libGL and GLib".
	Title string
	// Conda holds the specifications of the conda packages that provide them.
	Conda []string
}

// A systemLibraryRow says what some wheels need for their import or their main purpose. It comes from the wheels'
// DT_NEEDED entries, and from the libraries and programs that their Python code looks for. What every image has, such
// as zlib and libgomp, is left out.
type systemLibraryRow struct {
	Wheels []string `json:"wheels"`
	// Versions limits the row to some of their releases.
	Versions version.Constraint `json:"versions,omitempty"`
	// Unless names packages that bundle the libraries, and so switch the row off.
	Unless []string `json:"unless,omitempty"`
	// UnusedBy names packages that bring in the wheel and work without the libraries. They switch the row off too,
	// so that a large package is not added for nothing, except if the user asked for the wheel itself.
	UnusedBy []string `json:"unused_by,omitempty"`
	// Headless, added to a wheel's name, gives that of its build which needs no display.
	Headless string   `json:"headless,omitempty"`
	Title    string   `json:"title"`
	Conda    []string `json:"conda"`
	Source   string   `json:"source"`
}

var systemLibraryRows = mustLoadTable[systemLibraryRow]("system-libraries.json")

// SystemLibraries returns what some wheels need and do not bundle. The map holds their versions by normalized name.
// requested names those that the user asked for.
func SystemLibraries(wheels map[string]string, requested ...string) []SystemLibrary {
	isInstalled := func(name string) bool {
		_, found := wheels[name]
		return found
	}

	var libraries []SystemLibrary
	for _, row := range systemLibraryRows {
		if slices.ContainsFunc(row.Unless, isInstalled) {
			continue
		}
		for _, wheel := range row.Wheels {
			if !slices.Contains(requested, wheel) && slices.ContainsFunc(row.UnusedBy, isInstalled) {
				continue
			}
			release := version.Public(wheels[wheel])
			if isInstalled(wheel) && row.Versions.Allows(release) {
				library := SystemLibrary{Wheel: wheel, Title: row.Title, Conda: slices.Clone(row.Conda)}
				libraries = append(libraries, library)
			}
		}
	}
	return libraries
}

// HeadlessWheel returns the name of a wheel's build that needs no display's libraries, or "" if there is none.
func HeadlessWheel(name string) string {
	for _, row := range systemLibraryRows {
		if row.Headless != "" && slices.Contains(row.Wheels, name) {
			return name + row.Headless
		}
	}
	return ""
}
