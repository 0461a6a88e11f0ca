package rules

// A SystemLibrary is something that a wheel expects the operating system to have.
type SystemLibrary struct {
	// Wheel is the package that needs it.
	Wheel string
	// Title names the libraries for people, as in "libGL and GLib".
	Title string
	// Conda holds the specifications of the conda packages that provide them.
	Conda []string
}

// SystemLibraries returns what some wheels need and do not bundle. The map holds their versions by name.
func SystemLibraries(wheels map[string]string) []SystemLibrary {
	return nil
}
