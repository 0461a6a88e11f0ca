package rules

import "stackbuild/internal/abi"

// These are applied by the planner and the pipeline, where their facts arise.
var (
	Unavailable = &Rule{
		ID: "unavailable", Title: "The indexes cannot supply the cell",
		Explanation: "A version is not on the index, or the requirements conflict, for every value of the axes that were left open. " +
			"The message is the solver's, with the nearest versions that the index has. The lock remembers it.",
		Cure:   "Change the versions that it names. If the index has gained them since, run `stackbuild lock --update`.",
		Source: "https://pip.pypa.io/en/stable/topics/dependency-resolution/",
	}
	ToolchainUnavailable = &Rule{
		ID: "toolchain-unavailable", Title: "That compiler cannot be had",
		Explanation: "conda-forge has no GCC before 7. A toolchain image must have a GCC, as c++ or g++ on its PATH or as $CXX, once its enable script has run.",
		Cure:        "Choose a later GCC, or bring an image in a toolchain block.",
		Source:      "https://github.com/conda-forge/ctng-compilers-feedstock",
	}
	NVCCUnavailable = &Rule{
		ID: "nvcc-unavailable", Title: "That nvcc cannot be had",
		Explanation: "conda-forge has no complete nvcc before 12.1, and stackbuild does not raise the driver that an image needs unless asked. " +
			"It also fires when a toolkit is not of the release that cuda.nvcc names.",
		Cure:   "Give cuda.toolkit, or name a newer cuda.nvcc.",
		Source: "https://github.com/conda-forge/cuda-nvcc-feedstock",
	}
	Unsupported = &Rule{
		ID: "unsupported", Title: "stackbuild has no recipe for it",
		Explanation: "It builds Horovod's releases from 0.20, which brought CMake, for CPU and CUDA wheels but not ROCm or XPU. " +
			"It also fires when a test names a launcher that the cell does not have.",
		Cure:   "Choose something that it builds.",
		Source: horovodChangelog,
	}
	ExtensionFit = &Rule{
		ID: "extension-fit", Title: "An extension needs what the cell does not have",
		Explanation: "A well-known extension is for another framework, or needs CUDA, an MPI, a newer GPU or an nvcc of the wheel's major release. It also fires when an extension " +
			"sets cuda for a framework that has none, or needs a Horovod that is left out.",
		Cure:   "Give the cell what it needs, or move the extension to a stack of its own.",
		Source: "https://docs.pytorch.org/docs/stable/cpp_extension.html",
	}
	FrameworkHeld = &Rule{
		ID: "framework-held", Title: "The framework is not the newest in its range",
		Explanation: "A newer release is in the stack's range, and breaks a rule. A note, which says which rule.",
		Cure:        "Ask for that release by its version to see what it would take.",
		Source:      "https://packaging.python.org/en/latest/specifications/version-specifiers/",
	}
	Unjudged = &Rule{
		ID: "unjudged", Title: "Something could not be judged",
		Explanation: "Offline, a wheel is in neither the catalogue nor the lock, or an image has not been pulled: a warning. " +
			"So is a site that does not give `check` its driver, GPUs or launcher. Facts that were inferred from a sibling build are a note. A wheel whose symbols do not show its string ABI is an error.",
		Cure:   "Run `stackbuild lock` where there is a network, or set cxx11_abi. For a site, add what it lacks.",
		Source: "https://gcc.gnu.org/onlinedocs/libstdc++/manual/using_dual_abi.html",
	}
	CondaOverlap = &Rule{
		ID: "conda-overlap", Title: "A conda package also comes as a wheel",
		Explanation: "The image holds each Python package once, and the wheel wins. A warning if conda-forge chose another version, " +
			"since its other packages were resolved for that one.",
		Cure:   "Move the Python packages from conda to packages, or ask for the same version in both.",
		Source: "https://docs.conda.io/projects/conda/en/latest/user-guide/tasks/manage-environments.html", Waivable: true,
	}
	SourceFix = &Rule{
		ID: "source-fix", Title: "Horovod's source is edited",
		Explanation: "Horovod's last release is older than today's compilers, launchers and frameworks, and has faults of its own. The planner selects small edits, " +
			"each shown as a note and listed in the manifest. One that no longer applies fails the build.",
		Cure:   "Nothing needs doing.",
		Source: "https://github.com/horovod/horovod",
	}
	HostNetwork = &Rule{
		ID: "host-network", Title: "The tests ran on the host's network",
		Explanation: "The build machine forbids network namespaces, so the tests' ranks used its loopback, and could have reached its network. " +
			"The steps that make the image's files were denied IP sockets. A warning, which the image's manifest records.",
		Cure:   "Ask for `sysctl user.max_net_namespaces=15000`.",
		Source: "https://man7.org/linux/man-pages/man7/namespaces.7.html",
	}
)

// NotJudged reports facts that are lacking. It cites nothing, as the rule's source is about the string ABI alone.
func NotJudged(severity abi.Severity, message, fix string) abi.Finding {
	finding := Unjudged.Finding(severity, message, fix)
	finding.Source = ""
	return finding
}
