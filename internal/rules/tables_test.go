package rules

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// loadedTables maps each file under tables/ to its rows.
var loadedTables = map[string]any{
	"companions.json":        companions,
	"executable-stacks.json": executableStackRows,
	"import-steps.json":      importSteps,
	"lockstep.json":          Locksteps,
	"cuda-releases.json":     cudaReleases,
	"import-needs.json":      importNeeds,
	"import-remedies.json":   importRemedies,
	"library-providers.json": providers,
	"cuda-sonames.json":      cudaSonameRows,
	"gpu-builds.json":        gpuBuilds,
	"gpu-openers.json":       gpuOpeners,
	"dropped-gpus.json":      gpuDrops,
	"nvcc-at-import.json":    nvccUsers,
	"ptxas-wheels.json":      ptxasWheels,
	"triton-releases.json":   tritonReleases,
	"mpi-fabrics.json":       packagedFabrics,
	"nccl-interfaces.json":   ncclInterfaces,
	"nccl-plugins.json":      pluginInterfaces,
	"libfabric-abis.json":    libfabricABIs,
	"compat-drivers.json":    CompatReleases,
	"nccl-cuda.json":         ncclsForCUDA,
	"nccl-defects.json":      ncclDefects,
	"nccl-functions.json":    ncclFunctions,
	"numpy-layouts.json":     numPyLayouts,
	"numpy-releases.json":    numPyReleases,
	"package-variants.json":  packageVariants,
	"undeclared-needs.json":  undeclaredNeeds,
	"version-checks.json":    enforcedRequirements,
	"oldest-gpus.json":       gpuMinimums,
	"ptx-versions.json":      ptxVersions,
	"package-caps.json":      packageCaps,
	"source-only-pins.json":  sourceOnlyRows,
	"system-libraries.json":  systemLibraryRows,
	"torch-builds.json":      torchBuilds,
	"torch-compile.json":     torchCompileLimits,
}

func TestEveryRowIsCompleteAndHasASource(t *testing.T) {
	files, err := tableFiles.ReadDir("tables")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		rows, listed := loadedTables[file.Name()]
		if !listed {
			t.Errorf("loadedTables lacks %s", file.Name())
			continue
		}
		for _, row := range reflect.ValueOf(rows).Seq2() {
			checkRow(t, file.Name(), row)
		}
	}
}

// checkRow requires every column that is not tagged omitempty, and a URL in each source column.
// A row that was measured names the packages instead.
func checkRow(t *testing.T, table string, row reflect.Value) {
	t.Helper()
	hasSource := false
	for field, value := range row.Fields() {
		column, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value.IsZero() && option != "omitempty" {
			t.Errorf("%s: %+v has no %s", table, row, column)
		}
		hasSource = hasSource || column == "measured_in" && !value.IsZero()
		if strings.HasSuffix(column, "source") && !value.IsZero() {
			hasSource = true
			if !strings.HasPrefix(value.String(), "https://") {
				t.Errorf("%s: the %s of %+v is not a URL", table, column, row)
			}
		}
	}
	if !hasSource {
		t.Errorf("%s has no source column", table)
	}
}

func TestTablesAreInTheOrderThatLookupsNeed(t *testing.T) {
	if !slices.IsSortedFunc(cudaReleases, func(a, b CUDARelease) int { return version.Compare(a.Version, b.Version) }) {
		t.Error("cuda-releases.json is not sorted by version")
	}

	if !slices.IsSortedFunc(ptxVersions, func(a, b ptxVersion) int { return version.Compare(a.ISA, b.ISA) }) {
		t.Error("ptx-versions.json is not sorted by version")
	}

	byUntil := func(a, b torchCompileLimit) int { return version.Compare(a.Until, b.Until) }
	if !slices.IsSortedFunc(torchCompileLimits, byUntil) {
		t.Error("torch-compile.json is not sorted by until")
	}

	for _, row := range packagedFabrics {
		if !slices.Equal(PackagedFabrics(row.MPI, row.From), row.Fabrics) {
			t.Errorf("in mpi-fabrics.json, an earlier row hides %+v", row)
		}
	}
}

func TestRowsNameKnownFrameworksAndRules(t *testing.T) {
	for _, row := range packageCaps {
		if frameworks.Get(row.Framework).Name == "" {
			t.Errorf("%+v names no framework", row)
		}
		if ByID(row.Package+"-cap") == nil {
			t.Errorf("no rule checks %+v; add one with newCapRule", row)
		}
		if !strings.HasPrefix(string(row.Limit), "<") || len(row.Limit.Versions()) != 1 {
			t.Errorf("the limit of %+v does not have the form <VERSION", row)
		}
	}
	for _, row := range sourceOnlyRows {
		if frameworks.Get(row.Framework).Name == "" {
			t.Errorf("%+v names no framework", row)
		}
	}
}
