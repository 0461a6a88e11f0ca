package attest

import (
	"slices"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/lock"
	"stackbuild/test/check"
)

func TestOnlyPackagesFromAnIndexAreIdentifiedAsSuch(t *testing.T) {
	files := []lock.File{
		{Kind: lock.Sdist, Name: "indexed", FileName: "indexed-1.tar.gz", SHA256: "aa"},
		{Kind: lock.Sdist, Name: "fork", FileName: "v1.tar.gz", SHA256: "bb", URL: "https://example.org/a/v1.tar.gz"},
		{Kind: lock.Sdist, Name: "other", FileName: "v1.tar.gz", SHA256: "cc", URL: "https://example.org/b/v1.tar.gz"},
	}
	build := Build{
		Files:  rootfs.Empty(),
		Inputs: lock.Cell{lock.WheelsInput: {Files: map[string][]lock.File{"packages": files}}},
		Local:  map[string]string{"my-app": "sha256:dd"},
	}
	want := map[string]string{
		"indexed": "pkg:pypi/indexed@1 aa",
		"fork":    "pkg:generic/fork@1 bb",
		"My_App":  "pkg:generic/My_App@1 dd",
	}
	for name := range want {
		build.Inventory = append(build.Inventory, abi.Package{Kind: abi.PythonPackage, Name: name, Version: "1"})
	}

	for _, component := range check.Must(components(build)) {
		if got := component.PackageURL + " " + (*component.Hashes)[0].Value; got != want[component.Name] {
			t.Errorf("%s: got %s, want %s", component.Name, got, want[component.Name])
		}
	}
	if got := dependencies(build); len(got) != len(files)+len(build.Local) {
		t.Errorf("the provenance lists %v", got)
	}
}

func TestACompiledLibraryIsListedWithItsSource(t *testing.T) {
	archive := lock.File{Kind: lock.Sdist, Name: "hdf5", FileName: "hdf5.tgz", SHA256: "aa", From: "library.hdf5"}
	build := Build{
		Files:  rootfs.Empty(),
		Inputs: lock.Cell{"library/hdf5": {Files: map[string][]lock.File{"source": {archive}}}},
		Local:  map[string]string{"library/mine": "sha256:bb"},
		// This one belongs to a conda package.
		Inventory: []abi.Package{{Kind: abi.Library, Name: "libz", Path: "/opt/stack/lib/libz.so.1"}},
	}
	for _, name := range []string{"hdf5", "mine"} {
		build.Inventory = append(build.Inventory,
			abi.Package{Kind: abi.Library, Name: name, Version: "1", Path: abi.LibraryRecordPath(name)})
	}

	var got []string
	for _, component := range check.Must(components(build)) {
		got = append(got, component.PackageURL+" "+(*component.Hashes)[0].Value)
	}
	if want := []string{"pkg:generic/hdf5@1 aa", "pkg:generic/mine@1 bb"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
