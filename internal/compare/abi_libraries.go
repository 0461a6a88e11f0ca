package compare

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
)

// compareLibraries compares what library blocks installed.
func (d *abiDiffer) compareLibraries() {
	// A manifest that is predicted from a lock has no schema, and cannot tell what a compile will install.
	if d.a.Schema == 0 || d.b.Schema == 0 {
		return
	}

	var names []string
	for _, library := range slices.Concat(d.a.Libraries, d.b.Libraries) {
		names = append(names, library.Name)
	}
	for _, name := range set.Sorted(names) {
		d.compareLibrary("libraries."+name, d.a.library(name), d.b.library(name))
	}
}

func (d *abiDiffer) compareLibrary(field string, a, b abi.CompiledLibrary) {
	if a.Name == "" || b.Name == "" {
		d.recordPresence(field, formatComponent(a.Name, a.Version), formatComponent(b.Name, b.Version))
		return
	}

	d.recordSet(field+".sonames", a.Sonames, b.Sonames,
		breaking("what was linked in A cannot find"), compatible("programs can now also link"))
	if a.Version != "" && b.Version != "" {
		d.recordLibraryVersion(field+".version", a.Version, b.Version,
			compatible("a later release serves whatever needs a soname that it keeps"))
	}
	if a.Version == b.Version && slices.Equal(a.Sonames, b.Sonames) {
		const shownDigits = 12
		short := func(hash string) string { return hash[:min(len(hash), shownDigits)] }
		d.recordHarmless(field+".sha256", short(a.SHA256), short(b.SHA256),
			"its source, options or toolchain differ, and its sonames do not")
	}
}

// library returns the named library, or the zero value.
func (s side) library(name string) abi.CompiledLibrary {
	for _, library := range s.Libraries {
		if library.Name == name {
			return library
		}
	}
	return abi.CompiledLibrary{}
}
