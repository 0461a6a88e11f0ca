package catalogue

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"sync"
	"time"
)

// ComponentTables lists the known releases of everything that the planner chooses, apart from the framework.
// An index may have more or fewer.
type ComponentTables struct {
	// Python lists minor versions.
	Python  Table `json:"python"`
	Horovod Table `json:"horovod"`
	// GCC lists major versions. This table and those below describe conda-forge's packages.
	GCC Table `json:"gcc"`
	// Sysroot lists the versions of glibc that GCC can compile against.
	Sysroot Table `json:"sysroot"`
	NVCC    Table `json:"nvcc"`
	// MPI has a table for each of stack.MPINames.
	MPI  map[string]Table `json:"mpi"`
	NCCL Table            `json:"nccl"`
	// NewestNCCLByCUDA maps an old major version of CUDA to the newest NCCL that is expected to be built for it.
	NewestNCCLByCUDA map[int]string `json:"newest_nccl_by_cuda"`
}

// A Table lists the releases of one component.
type Table struct {
	// Source is the URL at which to look for new releases.
	Source string `json:"source"`
	// Note says why some releases are left out, if any are.
	Note string `json:"note,omitempty"`
	// Versions is sorted newest first, and is never empty.
	Versions []string `json:"versions"`
}

// Newest returns the first of the table's versions.
func (t Table) Newest() string {
	return t.Versions[0]
}

// Oldest returns the last of the table's versions.
func (t Table) Oldest() string {
	return t.Versions[len(t.Versions)-1]
}

// NewestPythonAt returns the newest minor version of Python that had been released at a time, to within a month.
// It goes no further back than 3.6.
func NewestPythonAt(moment time.Time) string {
	// Since 3.8 in 2019, there has been one every October.
	lastOctober := moment.Year()
	if moment.Month() <= time.October {
		lastOctober--
	}
	switch {
	case lastOctober >= 2019:
		return fmt.Sprintf("3.%d", 8+lastOctober-2019)
	case moment.After(time.Date(2018, time.June, 27, 0, 0, 0, 0, time.UTC)):
		return "3.7"
	}
	return "3.6"
}

//go:embed components.json
var componentsJSON []byte

// Components returns the content of components.json, which is edited by hand. Callers must not modify it.
var Components = sync.OnceValue(func() *ComponentTables {
	var tables ComponentTables
	if err := json.Unmarshal(componentsJSON, &tables); err != nil {
		panic(err) // The file is embedded, and a test parses it.
	}
	return &tables
})
