package rules

// ProjectFiles is reported by the reader of stack files, about the projects and requirements files that they name.
var ProjectFiles = &Rule{
	ID:    "project-files",
	Title: "The image departs from a project's files",
	Explanation: "stackbuild reads requirements files, projects, locks and conda environments as their own tools " +
		"do. It is a note where the image gets the same thing in another way, such as the wheel of a conda " +
		"package. It is a warning where a package is left out or an option has no effect.",
	Fix:      "Follow the finding's own fix if the difference matters, or waive the rule.",
	Source:   "https://pip.pypa.io/en/stable/reference/requirements-file-format/",
	Waivable: true,
}
