package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
)

// The variables with which a job changes what its GPUs of AMD's appear to be.
const (
	xnackVariable    = "HSA_XNACK"
	overrideVariable = "HSA_OVERRIDE_GFX_VERSION"
)

// amdGPUsInJob returns a site's GPUs as they appear to a job that has the site's variables.
func amdGPUsInJob(site abi.Site) abi.AMDTargets {
	var gpus abi.AMDTargets
	for _, gpu := range site.AMDGPUs {
		var major, minor, stepping int
		if _, err := fmt.Sscanf(site.Env[overrideVariable], "%d.%d.%d", &major, &minor, &stepping); err == nil {
			// The variable changes which kernels are loaded, and not which ones the GPU can run.
			if claimed := abi.AMDProcessor(major, minor, stepping); gpu.IsInFamilyOf(claimed) {
				gpu = claimed
			}
		}
		switch site.Env[xnackVariable] {
		case "0":
			gpu = gpu.With(abi.XNACK, "-")
		case "1":
			gpu = gpu.With(abi.XNACK, "+")
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

// checkAMDKernels is the part of [SiteGPU] for AMD's GPUs.
func checkAMDKernels(f *Facts, r *report) {
	if f.ROCm == nil {
		return
	}
	for _, site := range f.Sites {
		for _, gpu := range amdGPUsInJob(site) {
			for _, part := range f.ROCm.Parts {
				// Another build of the framework takes other builds of the rest.
				if lacks := checkROCmPart(f, r, site, gpu, part); lacks && part.Role == abi.ROCmFramework {
					break
				}
			}
		}
	}
}

// checkROCmPart checks that a part has kernels for a GPU. It reports whether the part certainly lacks them.
func checkROCmPart(f *Facts, r *report, site abi.Site, gpu abi.AMDTarget, part abi.ROCmPart) bool {
	situation := fmt.Sprintf("%s has %s GPUs, and %s has kernels only for %s",
		site.Name, gpu, part.Title(), part.Targets)
	rebuild := f.fixForAMDKernels(part, gpu)
	add := func(severity abi.Severity, fix, message string) {
		finding := r.add(severity, fix, "%s", message)
		finding.Source = "https://llvm.org/docs/AMDGPUUsage.html#target-id"
	}
	turnOnXNACK := `add ` + xnackVariable + ` = "1" to the site's env, if its GPUs allow that`

	// xnack is off unless a job turns it on, while only the site knows its sramecc.
	usual := gpu
	if gpu.Setting(abi.XNACK) == "" {
		usual = gpu.With(abi.XNACK, "-")
	}
	needsSRAMECCSetting := gpu.Setting(abi.SRAMECC) == "" &&
		part.Targets.RunOn(usual.With(abi.SRAMECC, "+")) != part.Targets.RunOn(usual.With(abi.SRAMECC, "-"))

	switch {
	case needsSRAMECCSetting:
		add(abi.Warning, "write the site's gpus with their sramecc setting, as rocminfo prints them",
			situation+", which need a certain sramecc setting")
	case part.Targets.RunOn(usual):
	case part.Incomplete:
		// UnknownAbout says so.
	case part.Targets.RunOn(gpu):
		add(abi.Warning, eitherFix(turnOnXNACK, rebuild), situation+", which need xnack to be on")
	case slices.Contains(part.Targets, abi.SPIRV):
		add(abi.Warning, rebuild, fmt.Sprintf("%s has %s GPUs, which run %s only from its SPIR-V, compiled at start-up",
			site.Name, gpu, part.Title()))
	default:
		severity := abi.Error
		if part.Role == abi.ROCmPackage && !f.isWheel() {
			severity = abi.Warning
		}
		switch {
		case part.Targets.RunOn(gpu.With(abi.XNACK, "+")):
			rebuild = eitherFix(turnOnXNACK, rebuild)
		case part.Targets.RunOn(gpu.With(abi.XNACK, "-")):
			rebuild = eitherFix(`set `+xnackVariable+` = "0" in the site's env`, rebuild)
		}
		add(severity, rebuild, situation)
		return true
	}
	return false
}

func (f *Facts) fixForAMDKernels(part abi.ROCmPart, gpu abi.AMDTarget) string {
	build := fmt.Sprintf("a build of %s that was compiled for %s", part.Name, gpu.Processor())
	fix := f.chooseFixOnHost("use an image that has "+build, "install "+build)
	if part.Role == abi.ROCmExtension {
		fix += fmt.Sprintf("; an extension of PyTorch takes that from PYTORCH_ROCM_ARCH=%s", gpu.Processor())
	}
	return fix
}

// uncheckedROCm says what could not be checked about a job on a site's GPUs of AMD's.
func (f *Facts) uncheckedROCm(site abi.Site) []abi.Finding {
	if f.ROCm == nil || !site.HasAMDGPUs() {
		return nil
	}

	var findings []abi.Finding
	for _, gpu := range amdGPUsInJob(site) {
		index := slices.IndexFunc(f.ROCm.Parts, func(part abi.ROCmPart) bool {
			return part.Incomplete && !part.Targets.RunOn(gpu)
		})
		if index >= 0 {
			message := fmt.Sprintf("%s keeps kernels in a form that the audit cannot read, "+
				"so it was not checked against the %s GPUs of %s", f.ROCm.Parts[index].Title(), gpu, site.Name)
			findings = append(findings, NotChecked(abi.Warning, message, "run it on one of those GPUs"))
		}
	}
	return append(findings, f.uncheckedRCCL(site)...)
}

// uncheckedRCCL returns a finding if RCCL needs a network plugin on a site. The audit only looks for its file.
func (f *Facts) uncheckedRCCL(site abi.Site) []abi.Finding {
	hasRCCL := slices.ContainsFunc(f.ROCm.Parts, func(part abi.ROCmPart) bool { return part.Name == abi.RCCL })
	if !hasRCCL || !site.NeedsNCCLPlugin() {
		return nil
	}
	if f.ROCm.HasNetworkPlugin || MayBindPlugin(site) || f.OnHost && site.Env["LD_LIBRARY_PATH"] != "" {
		message := fmt.Sprintf("whether RCCL's network plugin loads and uses the %s of %s was not checked",
			site.Fabric, site.Name)
		const fix = "run a job on two nodes with NCCL_DEBUG=INFO, which names the network"
		return []abi.Finding{NotChecked(abi.Note, message, fix)}
	}
	message := fmt.Sprintf("%s has %s, and no network plugin for RCCL was found; "+
		"without one, RCCL uses TCP between nodes", site.Name, site.Fabric)
	fix := "put the directory of the site's librccl-net.so, and those of its libraries, " +
		"in LD_LIBRARY_PATH in the site's env"
	return []abi.Finding{NotChecked(abi.Warning, message, f.chooseFixOnHost(fix+" and in its binds", fix))}
}
