package rules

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
