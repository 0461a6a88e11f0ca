package rules

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
)

// UnknownAbout returns findings about what the rules cannot check on a site.
// all lists the site together with its partitions, if it has any.
func (f Facts) UnknownAbout(site abi.Site, all []abi.Site) []abi.Finding {
	return slices.Concat(f.unknownSettings(site, all), f.uncheckedROCm(site))
}

// unknownSettings returns a finding if a site leaves out settings that the rules need in order to check the facts.
// It is a warning if one of them decides whether a job starts at all, and otherwise a note.
func (f Facts) unknownSettings(site abi.Site, all []abi.Site) []abi.Finding {
	var missing []string
	// A site with partitions may leave the hardware to them.
	if !slices.ContainsFunc(all, site.HasPartition) {
		missing = f.missingHardware(site)
	}
	missing = append(missing, f.missingLaunchSettings(site)...)
	if len(missing) == 0 {
		return nil
	}

	severity := abi.Note
	if slices.ContainsFunc(missing, stopsAJob) {
		severity = abi.Warning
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

// missingHardware names the settings about a site's nodes that the rules need and the site leaves out.
func (f Facts) missingHardware(site abi.Site) []string {
	// A site that does not say is most likely x86-64, so only an image for another platform needs its arch.
	isX86 := f.Platform.Get() == platform.AMD64
	sitePlatform, hasPlatform := site.Platform()
	mayUseCUDA := f.CUDA != nil && !site.LacksNVIDIAGPUs()
	mayUseROCm := f.ROCm != nil && !site.LacksAMDGPUs()
	usesFabric := f.MPI != nil || f.NCCL != nil

	var missing []string
	if !isX86 && !hasPlatform {
		missing = append(missing, "arch")
	}
	if len(f.SmallPageFiles) > 0 && site.PageSize == 0 && sitePlatform != platform.AMD64 {
		missing = append(missing, "page_size")
	}
	if f.OnHost && f.Requires.GLIBC != "" && site.GLIBC == "" {
		missing = append(missing, "glibc")
	}
	if isX86 && len(f.Requires.CPU) > 0 && len(site.CPU) == 0 && !f.isForOtherCPU(site) {
		missing = append(missing, "cpu")
	}
	if mayUseCUDA && site.Driver == "" {
		missing = append(missing, "driver")
	}
	if (mayUseCUDA && !site.HasNVIDIAGPUs()) || (mayUseROCm && !site.HasAMDGPUs()) {
		missing = append(missing, "gpus")
	}
	if usesFabric && site.Fabric == "" {
		missing = append(missing, "fabric")
	}
	return missing
}

// missingLaunchSettings names the settings that say how a site starts MPI ranks, if the site leaves them out.
func (f Facts) missingLaunchSettings(site abi.Site) []string {
	if f.MPI == nil {
		return nil
	}
	if !site.UsesPBS() && site.Launcher == "" && len(site.PMI) == 0 {
		return []string{"launcher"}
	}
	// Under PBS the launcher of the site's MPI starts the ranks, and must be of the image's family.
	if site.UsesPBS() && !f.OnHost && !site.RunsOwnMPI() && site.MPI == "" {
		return []string{"mpi"}
	}
	return nil
}

// stopsAJob reports whether a site's setting decides if a job starts at all.
func stopsAJob(setting string) bool {
	return slices.Contains([]string{"arch", "page_size", "driver", "gpus", "launcher", "mpi"}, setting)
}
