package scaffold

import (
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/lock"
	"stackbuild/test/check"
)

func TestAnImagesOwnPackagesAreNotLookedForOnAnIndex(t *testing.T) {
	compiled := &inventory.BuildRecord{}
	environment := &inventory.Environment{}
	for name, build := range map[string]*inventory.BuildRecord{
		"six": nil, "added-later": nil, "mpi4py": compiled, "app": nil, "ops": compiled, "private": nil, "fork": nil,
	} {
		environment.Packages = append(environment.Packages, &inventory.Package{Package: abi.Package{Name: name}, Build: build})
	}
	markLocalPackages(environment, lock.Lock{"cell": lock.Cell{"wheels": lock.Input{
		Request: lock.Request{Local: []lock.LocalPackage{{Metadata: sdist.Metadata{Name: "app"}}}},
		Files: map[string][]lock.File{"packages": {
			{Name: "six"}, {Name: "mpi4py"}, {Name: "private", From: "index.own"}, {Name: "fork", URL: "./fork.whl"},
		}},
	}}})

	got := map[string]bool{}
	for _, pkg := range environment.Packages {
		got[pkg.Name] = pkg.Local
	}
	check.Equal(t, got, map[string]bool{
		"six": false, "added-later": false, "mpi4py": false, "app": true, "ops": true, "private": true, "fork": true,
	})
}
