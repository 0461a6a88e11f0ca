package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
)

// UnknownAbout returns a finding if a site leaves out settings that the rules need in order to judge the facts.
// It is a warning if one of them decides whether a job starts at all, and otherwise a note.
// all lists the site together with its partitions, if it has any.
func (f Facts) UnknownAbout(site abi.Site, all []abi.Site) []abi.Finding {
	// A site with partitions may leave the hardware to them.
	hasHardware := !slices.ContainsFunc(all, site.HasPartition)
	mayUseGPUs := f.CUDA != nil && hasHardware && !site.NoGPUs
	// Under PBS the launcher of the site's MPI starts the ranks, and must be of the image's family.
	startsImagesMPI := f.MPI != nil && !f.OnHost && site.UsesPBS() && !site.RunsOwnMPI()
	settings := []struct {
		name                 string
		isMissing, stopsAJob bool
	}{
		{"glibc", f.OnHost && f.Requires.GLIBC != "" && site.GLIBC == "" && hasHardware, false},
		{"cpu", len(f.Requires.CPU) > 0 && len(site.CPU) == 0 && hasHardware, false},
		{"driver", mayUseGPUs && site.Driver == "", true},
		{"gpus", mayUseGPUs && len(site.GPUs) == 0, true},
		{"fabric", (f.MPI != nil || f.NCCL != nil) && site.Fabric == "" && hasHardware, false},
		{"launcher", f.MPI != nil && site.Launcher == "" && len(site.PMI) == 0 && !site.UsesPBS(), true},
		{"mpi", startsImagesMPI && site.MPI == "", true},
	}

	var missing []string
	severity := abi.Note
	for _, setting := range settings {
		if !setting.isMissing {
			continue
		}
		missing = append(missing, setting.name)
		if setting.stopsAJob {
			severity = abi.Warning
		}
	}
	if len(missing) == 0 {
		return nil
	}

	subject := "the image"
	if f.OnHost {
		subject = "what is installed"
	}
	names := strings.Join(missing, ", ")
	message := fmt.Sprintf("%s does not give its %s, so %s was not checked against that", site.Name, names, subject)
	fix := fmt.Sprintf("add %s to the site; `stackbuild probe` on a compute node prints them", names)
	if slices.Contains(missing, "gpus") {
		fix += "; or write gpus = [] if it has no GPUs"
	}
	return []abi.Finding{NotChecked(severity, message, fix)}
}
