package rules

// SiteBind is reported by `check` and `pin`, which know all the binds of a job.
var SiteBind = &Rule{
	ID:    "site-bind",
	Title: "A bind would fail, or would hide the image's Python",
	Explanation: "A bind covers whatever the image has at its target, so one of `/opt` hides all of a stack. " +
		"Each entry is one literal path, in which no variable is expanded. " +
		"enroot, the Container Engine and Shifter cannot mount a path that has certain characters. By default, " +
		"Sarus and Shifter let no user mount on `/etc` or `/var`, and a Shifter container has only the file " +
		"systems that its configuration mounts. Those two limits give warnings, since a site can lift them.",
	Fix:    "Bind a narrower directory, or a link to it, or have the runtime's configuration mount it.",
	Source: "https://apptainer.org/docs/user/main/bind_paths_and_mounts.html",
}
