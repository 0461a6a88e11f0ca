package plan

import (
	"cmp"
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

func (p subproblem) hasCUDA() bool {
	return p.release.wheel.CUDA != ""
}

// isKnownToLackCUDA is false for a wheel that may have CUDA, because only its name is known.
func (p subproblem) isKnownToLackCUDA() bool {
	return !p.hasCUDA() && p.release.evidence != NameOnly
}

func (p subproblem) usesNCCL() bool {
	return p.hasCUDA() && p.nccl != stack.None
}

// usesToolkit reports whether nvcc comes from the user's own CUDA toolkit, and not from a package.
func (p subproblem) usesToolkit() bool {
	return p.settings.Toolkit.Name != ""
}

// needsNVCC reports whether Horovod, an extension or a library is compiled with CUDA.
func (p subproblem) needsNVCC() bool {
	hasCUDALibrary := p.hasCUDA() && slices.ContainsFunc(p.settings.Libraries, stack.Library.NeedsCUDA)
	return hasCUDALibrary || p.horovodUsesCUDA() || slices.ContainsFunc(p.settings.Extensions, p.compilesWithCUDA)
}

func (p subproblem) horovodUsesCUDA() bool {
	if p.horovod == stack.None {
		return false
	}
	return p.usesNCCL() || p.hasCUDA() && horovodAlwaysUsesCUDA(p.release.horovod)
}

// nvccCandidates lists the versions of nvcc to try, best first. The one candidate is "" if no nvcc is needed.
// They are of the wheel's major release of CUDA, unless that is older than every packaged nvcc.
func (s *solver) nvccCandidates(p subproblem) []string {
	runtime := p.release.wheel.CUDA
	switch {
	case !p.needsNVCC():
		return []string{""}
	case p.usesToolkit() && s.known.Toolkit != nil:
		return []string{s.known.Toolkit.CUDA}
	case p.usesToolkit() || p.nvcc != "":
		return []string{cmp.Or(p.nvcc, runtime)}
	}

	major := version.Major(runtime)
	if isOlderThanPackagedNVCC(runtime) && p.obstacleToNewerNVCC() == "" {
		major = version.Major(catalogue.Components().NVCC.Oldest())
	}
	packaged := filter(catalogue.Components().NVCC.Versions, func(nvcc string) bool {
		return version.Major(nvcc) == major
	})
	if len(packaged) == 0 {
		return []string{runtime}
	}
	return moveToFront(nearestVersions(packaged, runtime), s.known.Pins.NVCC)
}

func isOlderThanPackagedNVCC(cuda string) bool {
	return version.Compare(cuda, catalogue.Components().NVCC.Oldest()) < 0
}

// obstacleToNewerNVCC says why the oldest packaged nvcc cannot stand in for that of an earlier major release.
// It returns "" if it can.
func (p subproblem) obstacleToNewerNVCC() string {
	nvcc := catalogue.Components().NVCC.Oldest()
	driver := rules.MinDriver(nvcc)
	for _, site := range p.settings.Sites {
		if site.Driver != "" && version.Major(site.Driver) < version.Major(driver) {
			return fmt.Sprintf("needs driver %s, where %s has %s", driver, site.Name, site.Driver)
		}
	}

	release, _ := rules.LookUpCUDA(nvcc)
	gpus := set.Sorted(p.settings.Architectures, listedGPUs(p.settings.Sites))
	if len(gpus) > 0 && gpus[0] < slices.Min(release.GPUs) {
		return fmt.Sprintf("cannot compile for sm_%d", gpus[0])
	}
	if p.usesPyTorchBuilder() {
		return "would be refused by PyTorch's extension builder"
	}
	return ""
}

// usesPyTorchBuilder reports whether PyTorch's extension builder runs nvcc. It rejects another major release.
func (p subproblem) usesPyTorchBuilder() bool {
	return p.release.wheel.Name == frameworks.PyTorch && slices.ContainsFunc(p.settings.Extensions, p.compilesWithCUDA)
}

// planCUDA returns the GPU side of a build that uses the given nvcc, or nil for a CPU wheel.
func (s *solver) planCUDA(p subproblem, nvcc string) (*CUDA, []abi.Finding) {
	if !p.hasCUDA() {
		return nil, nil
	}
	cuda := &CUDA{Runtime: p.release.wheel.CUDA, NVCC: nvcc}
	var compatFindings []abi.Finding
	cuda.Compat, compatFindings = planCompat(p, version.Max(cuda.Runtime, nvcc))
	if nvcc == "" {
		return cuda, compatFindings
	}

	architectures, findings := planArchitectures(p, nvcc)
	cuda.Architectures = architectures
	return cuda, slices.Concat(s.checkNVCCIsAvailable(p, nvcc), findings, compatFindings)
}

// planCompat returns the forward-compatibility driver for a build's newest CUDA, if the stack asks for one.
func planCompat(p subproblem, cuda string) (*abi.CompatDriver, []abi.Finding) {
	if !p.settings.Compat {
		return nil, nil
	}
	if compat := rules.ChooseCompat(cuda, p.settings.Sites); compat != nil {
		return compat, nil
	}
	message := "cuda.compat has no effect, because no forward-compatibility driver is known for CUDA " + cuda
	return nil, []abi.Finding{rules.SiteCompat.Finding(abi.Warning, message, "remove cuda.compat")}
}

// checkNVCCIsAvailable checks that the user's toolkit, or else a package, has a version of nvcc.
func (s *solver) checkNVCCIsAvailable(p subproblem, nvcc string) []abi.Finding {
	if !p.usesToolkit() {
		if !isOlderThanPackagedNVCC(nvcc) {
			return s.checkRuledOut(p, Rejection{NVCC: nvcc})
		}
		oldest := catalogue.Components().NVCC.Oldest()
		need := rules.ToolkitNeed{
			Runtime:   nvcc,
			Sites:     p.settings.Sites,
			GPUs:      p.settings.Architectures,
			SameMajor: p.usesPyTorchBuilder(),
		}
		finding := errorFinding(rules.NVCCUnavailable, need.Fix(),
			"the kernels for %s need nvcc %s, and none before %s is packaged", p.release.wheel.Package, nvcc, oldest)
		if obstacle := p.obstacleToNewerNVCC(); obstacle != "" && isOlderThanPackagedNVCC(p.release.wheel.CUDA) {
			finding.Message += "; nvcc " + oldest + " " + obstacle
		}
		return []abi.Finding{finding}
	}

	toolkit := p.settings.Toolkit.Name
	if s.known.Toolkit == nil {
		return []abi.Finding{notInspected(p.settings, "toolkit", "the toolkit "+toolkit)}
	}
	if p.nvcc != "" && version.Compare(p.nvcc, nvcc) != 0 {
		return []abi.Finding{errorFinding(rules.NVCCUnavailable, "give a toolkit of CUDA "+p.nvcc,
			"the toolkit %s holds CUDA %s, and cuda.nvcc says %s", toolkit, nvcc, p.nvcc)}
	}
	return nil
}

// isNVCCAlwaysRefused reports whether an nvcc is refused whatever the toolchain is.
// Callers use it to avoid trying every pair of the two.
func (s *solver) isNVCCAlwaysRefused(p subproblem, nvcc string) bool {
	p.constraints = constraints{settings: p.settings, nvcc: nvcc}
	return memoize(s.refusedNVCCs, p, func() bool {
		cuda, findings := s.planCUDA(p, nvcc)
		if cuda == nil {
			return false
		}
		facts := p.facts()
		facts.CUDA = cuda.predict(p.release.wheel)
		findings = append(findings, rules.Check(facts, p.topic)...)
		return abi.VerdictOf(rules.Waive(findings, p.settings.Waivers)) == abi.Refused
	})
}

// isEveryNVCCRefused reports whether the wheel's own CUDA is refused, so that no compiler can help.
func (s *solver) isEveryNVCCRefused(p subproblem) bool {
	return s.isNVCCAlwaysRefused(p, "")
}

// lacksKernelsForDriver reports whether a site's driver would have to compile an nvcc's PTX, and cannot.
func (s *solver) lacksKernelsForDriver(p subproblem, nvcc string) bool {
	if len(p.settings.Architectures) == 0 {
		return false
	}
	cuda, _ := s.planCUDA(p, nvcc)
	facts := p.facts()
	p.addKernels(facts, cuda)
	findings := rules.Check(facts, p.topic)
	return slices.ContainsFunc(findings, func(finding abi.Finding) bool { return finding.Rule == rules.SitePTX.ID })
}

// addKernels adds the GPU code that a build would have to some facts. cuda is nil for a CPU wheel.
func (p subproblem) addKernels(facts *rules.Facts, cuda *CUDA) {
	if cuda == nil {
		return
	}
	facts.CUDA = cuda.predict(p.release.wheel)
	if len(cuda.Architectures) == 0 {
		return
	}

	// Horovod and the extensions are all compiled alike, so one entry stands for them.
	name := "each extension"
	if p.horovodUsesCUDA() {
		name = "horovod"
	}
	libraries := []rules.LibraryKernels{{NVCC: cuda.NVCC, GPUCode: cuda.compiledCode()}}
	facts.Kernels = []rules.PackageKernels{{Package: name, IsExtension: true, Libraries: libraries}}
}

// compiledCode returns the kernels of what the build compiles, which has PTX for the last of its architectures.
func (c *CUDA) compiledCode() abi.GPUCode {
	return abi.GPUCode{Architectures: c.Architectures, PTX: c.Architectures[len(c.Architectures)-1:]}
}

// predict returns the CUDA section of the image's manifest.
// Its GPUs are those that can run both the wheel and Horovod.
func (c *CUDA) predict(wheel abi.Wheel) *abi.CUDA {
	predicted := &abi.CUDA{Runtime: c.Runtime, NVCC: c.NVCC, MinDriver: rules.MinDriver(c.Runtime, c.NVCC)}
	predicted.Compat = c.Compat
	switch {
	case c.NVCC == "":
		predicted.GPUCode = wheel.GPUCode
	case len(c.Architectures) > 0:
		predicted.GPUCode = abi.CommonGPUCode(wheel.GPUCode, c.compiledCode())
	}
	return predicted
}
