package rules

import "stackbuild/internal/abi/frameworks"

// These rules report what locking did about the stack's packages.
var (
	SourceBuild = &Rule{
		ID:    "source-build",
		Title: "A package is built from source",
		Explanation: "The release that pip or uv would take has no wheel for the image, so a build step makes one, " +
			"with locked build requirements and no network. A package that compiles against the framework is " +
			"built as an extension. This is a note.",
		Fix:    "To change how such a package is compiled, add an extension block with its name.",
		Source: "https://packaging.python.org/en/latest/discussions/package-formats/",
	}

	OlderWheel = &Rule{
		ID:    "older-wheel",
		Title: "An older release was taken for its wheel",
		Explanation: "A newer release has Linux wheels, but none for the image's Python and glibc. pip and uv would " +
			"try to compile it, which often takes long or fails. This is a note.",
		Fix:    "Require the newer release to have it compiled, or choose a Python that it has a wheel for.",
		Source: "https://pip.pypa.io/en/stable/cli/pip_install/#cmdoption-prefer-binary",
	}

	Substitute = &Rule{
		ID:    "substitute",
		Title: "Other packages take the place of conda-forge's",
		Explanation: "A mirror of conda-forge may have little for arm64. Debian's packages then supply the shell and " +
			"the basic commands, and wheels supply the MPI and the build tools. This is a note.",
		Fix:    "To replace them, run `stackbuild lock --update` with a mirror that has all of conda-forge.",
		Source: "https://conda-forge.org/docs/user/introduction/",
	}

	WheelLibraries = &Rule{
		ID:    "wheel-libraries",
		Title: "A wheel expects libraries from the system",
		Explanation: "Some wheels load libraries or run programs that they do not bundle, as opencv-python does " +
			"libGL. stackbuild adds them from conda-forge, and says so in a note. It is a warning if it cannot " +
			"add them: to a pinned image, or to a lock that must not change.",
		Fix:    "To choose their versions, list those packages in conda.",
		Source: "https://peps.python.org/pep-0725/",
	}
)

// These rules report whether an extension has to be compiled.
var (
	PrebuiltWheel = &Rule{
		ID:    "prebuilt-wheel",
		Title: "An extension may come from a prebuilt wheel",
		Explanation: "The wheels in an extension's prebuilt places are audited against the image's own Python, " +
			"framework and libraries, and against the sites. The first that fits is locked and installed. If none " +
			"does, the source is compiled. This is a note, which names the wheel or says why each was declined.",
		Fix: "To get a wheel that fits, build the stack once with --to wheels:DIR. To look again, run " +
			"`stackbuild lock --update PACKAGE`.",
		Source:        "https://docs.pytorch.org/docs/stable/cpp_extension.html",
		sourceIsAbout: frameworks.PyTorch,
	}

	LongCompile = &Rule{
		ID:    "long-compile",
		Title: "An extension takes hours to compile",
		Explanation: "Some packages have so many CUDA kernels that they take hours to compile on a few cores, and " +
			"longer for each further GPU architecture. This is a note, which a build prints before it starts.",
		Fix: "Give the extension's block a prebuilt place, name fewer GPUs in cuda.architectures, or use a " +
			"--builder with many cores.",
		Source: "https://github.com/Dao-AILab/flash-attention/issues/1486",
	}
)
