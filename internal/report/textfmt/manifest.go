package textfmt

import (
	"cmp"
	"fmt"
	"strings"

	"stackbuild/internal/abi"
)

// A rowWriter adds one labelled row to a formatted manifest.
type rowWriter func(label, format string, args ...any)

// Manifest formats an ABI manifest, with a labelled row for each part.
// It leaves out the parts that are missing, as any may be from an image that stackbuild did not build.
func Manifest(m abi.Manifest) string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		wrapped := Paragraph(11, OneLine(fmt.Sprintf(format, args...)))
		fmt.Fprintf(&text, "%-10s %s", label, strings.TrimLeft(wrapped, " "))
	}

	addSoftwareRows(m, row)
	addCommunicationRows(m, row)
	addCUDARows(m, row)
	addHardwareRows(m, row)
	addRuntimeRows(m, row)
	addResultRows(m, row)
	return text.String()
}

// addSoftwareRows adds the rows about Python, the framework and what was compiled for it.
func addSoftwareRows(m abi.Manifest, row rowWriter) {
	if m.Platform != "" {
		row("platform", "%s", m.Platform)
	}
	if m.Python != (abi.Python{}) {
		row("python", "%s", strings.TrimSpace(m.Python.Version+" ("+m.Python.ABI+")"))
	}
	if framework := m.Framework; framework.Package != "" {
		compilers := orUnknown(strings.Join(framework.Compilers, ", "))
		row("framework", "%s %s, std::string ABI %s, built by %s",
			framework.Package, framework.Version, framework.StringABI, compilers)
	}
	if toolchain := m.Toolchain; toolchain.Name != "" {
		row("toolchain", "%s: %s from %s, C++ ABI %d",
			toolchain.Name, toolchain.Compiler, toolchain.Origin, toolchain.GXXABIVersion)
	} else if toolchain.Compiler != "" {
		row("toolchain", "%s", toolchain.Compiler)
	}
	for _, extension := range m.Extensions {
		row("extension", "%s %s, std::string ABI %s; features: %s; fixes: %s",
			extension.Name, extension.Version, extension.StringABI, List(extension.Features), List(extension.Fixes))
		if wheel := extension.Prebuilt; wheel != nil {
			row("", "not compiled for this image, but installed from %s", wheel.File)
		}
	}
	for _, library := range m.Libraries {
		row("library", "%s; sonames: %s", strings.TrimSpace(library.Name+" "+library.Version), List(library.Sonames))
	}
}

// addCommunicationRows adds the rows about MPI and NCCL.
func addCommunicationRows(m abi.Manifest, row rowWriter) {
	if mpi := m.MPI; mpi != nil {
		row("mpi", "%s %s (%s), PMI: %s; fabrics: %s",
			mpi.Name, mpi.Version, mpi.Soname, List(mpi.PMI), List(mpi.Fabrics))
	}
	if nccl := m.NCCL; nccl != nil {
		row("nccl", "%s for CUDA %s, %s; fabrics: %s", nccl.Version, nccl.CUDA, nccl.Link, List(nccl.Fabrics))
	}
	if m.NCCLNetwork != nil {
		row("plugin", "%s", describeNCCLPlugin(m.NCCLNetwork))
	}
}

// addCUDARows adds the rows about NVIDIA's GPUs.
func addCUDARows(m abi.Manifest, row rowWriter) {
	if cuda := m.CUDA; cuda != nil {
		row("cuda", "%s libraries, nvcc %s, driver %s or later",
			cuda.Runtime, orUnknown(cuda.NVCC), orUnknown(cuda.MinDriver))
		if compat := cuda.Compat; compat != nil {
			row("compat", "driver %s, for data-centre GPUs on the branches %s",
				compat.Version, compat.JoinBranches(", "))
		}
		row("gpus", "kernels for %s; PTX: %s", gpuList(cuda.Architectures), gpuList(cuda.PTX))
	}
}

// addRuntimeRows adds the rows about the system libraries that the image has and needs.
func addRuntimeRows(m abi.Manifest, row rowWriter) {
	row("openmp", "%s", List(m.OpenMP))
	row("requires", "glibc %s; CPU: %s; host libraries: %s",
		orUnknown(m.Requires.GLIBC), List(m.Requires.CPU), List(m.Requires.HostLibraries))
	if m.Provides != (abi.Symbols{}) {
		row("provides", "GLIBC %s, GLIBCXX %s, CXXABI %s",
			orUnknown(m.Provides.GLIBC), orUnknown(m.Provides.GLIBCXX), orUnknown(m.Provides.CXXABI))
	}
}

// addResultRows adds the rows about the build's tests and findings.
func addResultRows(m abi.Manifest, row rowWriter) {
	for _, test := range m.Tests {
		row("passed", "%s under %s, %d ranks on %s", test.Name, test.Launcher, test.Ranks, test.Device)
	}
	for _, item := range m.Untested {
		row("untested", "%s: %s", item.Name, item.Reason)
	}
	for _, warning := range m.Warnings {
		row("warning", "%s, when it was built: %s", warning.Rule, warning.Message)
	}
	for _, waiver := range m.Waivers {
		row("waived", "%s: %s", waiver.Rule, waiver.Reason)
	}
}

func orUnknown(text string) string {
	return cmp.Or(text, "unknown")
}

func gpuList(capabilities []int) string {
	return cmp.Or(abi.JoinGPUs(capabilities, ", "), "none")
}
