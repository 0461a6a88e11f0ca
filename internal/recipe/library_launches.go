package recipe

import (
	"maps"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/plan"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// packageRecordsMount is where scripts/check_library.py finds packageRecordsLayer.
const packageRecordsMount = "/records"

// libraryLaunches returns a test for each library, that its files are its own and that they load.
// It adds what those need to files.
func libraryLaunches(build plan.Build, files map[string][]byte) []launch {
	// A stack waives this if its sites supply a library, without which others cannot load.
	mayLackLibraries := slices.ContainsFunc(build.Declared.Waivers, func(waiver abi.Waiver) bool {
		return waiver.Rule == rules.MissingLibrary.ID
	})

	var launches []launch
	for _, library := range build.Declared.Libraries {
		maps.Copy(files, scripts("check_library.py"))
		name := "files of " + library.Name
		command := []string{
			"python", "/recipe/check_library.py", abi.LibraryRecordPath(library.Name),
			packageRecordsMount + stackPrefix + "/conda-meta",
		}
		if !mayLackLibraries {
			name = "load " + library.Name
			command = append(command, "--load")
		}
		launches = append(launches, newLaunch(name, stack.None, 1, command...))
	}
	return launches
}

// libraryTestMounts returns what [libraryLaunches] read besides the image.
func (b *builder) libraryTestMounts() []Mount {
	if !b.has(packageRecordsLayer) {
		return nil
	}
	return []Mount{{From: packageRecordsLayer, At: packageRecordsMount}}
}
