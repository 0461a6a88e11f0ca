package measure

import (
	"encoding/json"
	"path"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/set"
	"stackbuild/internal/stack"
)

// libraryRecords reads the record of each library or MPI that stackbuild compiled from source.
// It skips one that cannot be read, whose files are then like any others.
func libraryRecords(root *rootfs.Root) []abi.LibraryRecord {
	var records []abi.LibraryRecord
	for _, name := range root.Glob(abi.LibraryRecordsDir, "*.json") {
		var record abi.LibraryRecord
		if content, err := root.ReadFile(name); err == nil && json.Unmarshal(content, &record) == nil {
			records = append(records, record)
		}
	}
	return records
}

// describeCompiledLibraries describes what library blocks installed. An MPI has its own part of the manifest.
func describeCompiledLibraries(root *rootfs.Root) []abi.CompiledLibrary {
	const libraryDir = "/opt/stack/lib"

	var libraries []abi.CompiledLibrary
	for _, record := range libraryRecords(root) {
		if slices.Contains(stack.MPINames, record.Name) {
			continue
		}
		var sonames []string
		for _, file := range record.Files {
			if object := root.Object(file); path.Dir(file) == libraryDir && object.Usable() && object.Soname != "" {
				sonames = append(sonames, object.Soname)
			}
		}
		libraries = append(libraries, abi.CompiledLibrary{
			Name:    record.Name,
			Version: record.Version,
			Sonames: set.Sorted(sonames),
			SHA256:  record.SHA256,
		})
	}
	return libraries
}
