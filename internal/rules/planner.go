package rules

import (
	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
)

// The planner reports these rules. The pipeline also reports some of them, while it resolves a plan.
var (
	Unavailable = &Rule{
		ID:    "unavailable",
		Title: "The indexes cannot supply the cell",
		Explanation: "A version is not on the index, or the requirements conflict, for every value of the axes " +
			"that the stack does not set. The message comes from the solver, and lists the nearest versions that " +
			"the index has. The lock records the failure.",
		Fix: "Change the versions that the message names. If the index has gained them since, run " +
			"`stackbuild lock --update`.",
		Source: "https://pip.pypa.io/en/stable/topics/dependency-resolution/",
	}

	ToolchainUnavailable = &Rule{
		ID:    "toolchain-unavailable",
		Title: "That compiler is not available",
		Explanation: "conda-forge has no GCC before 7. A toolchain image must have a GCC, as c++ or g++ on its " +
			"PATH or as $CXX, once its enable script has run.",
		Fix:    "Choose a later GCC, or supply an image in a toolchain block.",
		Source: "https://github.com/conda-forge/ctng-compilers-feedstock",
	}

	NVCCUnavailable = &Rule{
		ID:    "nvcc-unavailable",
		Title: "That nvcc is not available",
		Explanation: "conda-forge has no complete nvcc before 12.1. The planner takes that one for an older wheel, " +
			"unless a site's driver or GPUs or a PyTorch extension rule it out. The rule also fires if a toolkit " +
			"is not of the release that cuda.nvcc names.",
		Fix:    "Set cuda.toolkit, or choose a newer cuda.nvcc.",
		Source: "https://github.com/conda-forge/cuda-nvcc-feedstock",
	}

	Unsupported = &Rule{
		ID:    "unsupported",
		Title: "stackbuild has no recipe for it",
		Explanation: "stackbuild builds Horovod from release 0.20, the first that uses CMake, for CPU and CUDA " +
			"wheels but not for ROCm or XPU. The rule also fires if a test names a launcher, or a library needs an " +
			"MPI or CUDA, that the cell does not have.",
		Fix:           "Choose something that stackbuild can build.",
		Source:        horovodChangelog,
		sourceIsAbout: "horovod",
	}

	ExtensionFit = &Rule{
		ID:    "extension-fit",
		Title: "An extension needs what the cell does not have",
		Explanation: "A well-known extension is for another framework, or needs CUDA, an MPI, a newer GPU or an " +
			"nvcc of the wheel's major release. The rule also fires if an extension sets cuda for a framework " +
			"without CUDA, or needs Horovod in a cell that has none.",
		Fix:           "Give the cell what the extension needs, or move the extension to a stack of its own.",
		Source:        "https://docs.pytorch.org/docs/stable/cpp_extension.html",
		sourceIsAbout: frameworks.PyTorch,
	}

	FrameworkHeld = &Rule{
		ID:    "framework-held",
		Title: "The framework is not the newest in its range",
		Explanation: "The stack's range includes a newer release, but that release breaks a rule. This is a note, " +
			"which names the rule.",
		Fix:    "Ask for that release by its version, to see what it would need.",
		Source: "https://packaging.python.org/en/latest/specifications/version-specifiers/",
	}

	Unjudged = &Rule{
		ID:    "unjudged",
		Title: "Something could not be checked",
		Explanation: "Offline, it is a warning if a wheel is in neither the catalogue nor the lock, or if an image " +
			"has not been pulled. It is also a warning if a site does not give the driver, GPUs or launcher that " +
			"the image needs. Its other missing settings get a note, as do facts that were inferred from a sibling " +
			"build. A wheel whose symbols do not show its string ABI is an error.",
		Fix: "Run `stackbuild lock` where there is a network, or set cxx11_abi. For a site, add the " +
			"missing settings.",
		Source: "https://gcc.gnu.org/onlinedocs/libstdc++/manual/using_dual_abi.html",
	}

	CondaOverlap = &Rule{
		ID:    "conda-overlap",
		Title: "A conda package also comes as a wheel",
		Explanation: "The image holds each Python package once, and the wheel takes precedence. It is a warning if " +
			"conda-forge chose another version, because its other packages were resolved for that version.",
		Fix:      "Move the Python packages from conda to packages, or ask for the same version in both.",
		Source:   "https://docs.conda.io/projects/conda/en/latest/user-guide/tasks/manage-environments.html",
		Waivable: true,
	}

	SourceFix = &Rule{
		ID:    "source-fix",
		Title: "Horovod's source is edited",
		Explanation: "Horovod's last release is older than today's compilers, launchers and frameworks, and has " +
			"bugs of its own. The planner selects small edits. Each is shown as a note and listed in the manifest. " +
			"An edit that no longer applies fails the build.",
		Fix:    "No action is needed.",
		Source: "https://github.com/horovod/horovod",
	}

	SiteConflict = &Rule{
		ID:    "site-conflict",
		Title: "No single image suits all the sites",
		Explanation: "Each site can have an image, but no one image works on all of them. This note accompanies " +
			"the errors, and names a smallest set of sites that conflict.",
		Fix:    "Set per_site = true, or move a site to a stack of its own.",
		Source: "https://slurm.schedmd.com/mpi_guide.html",
	}
)

// NotChecked returns a finding of [Unjudged], for a check that lacks its facts.
// The finding cites no source, because the rule's source is only about the string ABI.
func NotChecked(severity abi.Severity, message, fix string) abi.Finding {
	finding := Unjudged.Finding(severity, message, fix)
	finding.Source = ""
	return finding
}
