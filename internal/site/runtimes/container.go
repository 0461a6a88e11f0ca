package runtimes

import (
	"cmp"
	"slices"
	"strings"
)

// A Container describes what a job needs of a runtime, in terms that do not depend on the runtime.
type Container struct {
	// Image is a name that the runtime's ImageName returned, or the path of an installed file.
	Image string
	Binds []Bind
	// Variables are set for the program, each as NAME=VALUE.
	Variables []string
	// LibraryPath replaces the image's LD_LIBRARY_PATH, unless it is empty.
	LibraryPath string
	// Preload lists the libraries for LD_PRELOAD, by their paths in the container.
	Preload []string
	// Fabric is the site's fast network, whose devices the container needs. It is empty if there is none.
	Fabric string
	// NeedsGPUs asks for the host's GPUs and their driver.
	NeedsGPUs bool
	// NeedsMPIHook asks a runtime that has an MPI hook to use it.
	NeedsMPIHook bool
	// NeedsNCCLHook asks a runtime that has a hook for NCCL's network plugin to use it.
	NeedsNCCLHook bool
}

// shadowingVariables would make the image load the user's code in place of what it was tested with.
var shadowingVariables = []string{"PYTHONPATH", "PYTHONHOME", "LD_PRELOAD"}

// env returns an env command that sets the container's variables, and unsets the shadowing ones and those given.
// It keeps all others, because without the launcher's variables each rank would be a world of its own.
func (c Container) env(alsoUnset ...string) []string {
	args := []string{"env"}
	for _, name := range slices.Concat(shadowingVariables, alsoUnset) {
		args = append(args, "-u", name)
	}
	return append(args, c.Variables...)
}

// envInside returns the env command for a runtime that runs it inside the container,
// where it can set the library path too.
func (c Container) envInside() []string {
	args := c.env()
	if c.LibraryPath != "" {
		args = append(args, "LD_LIBRARY_PATH="+c.LibraryPath)
	}
	return args
}

// A Bind makes a path of the host visible in a container.
type Bind struct {
	Source   string
	Target   string
	ReadOnly bool
}

// ParseBind reads SOURCE[:TARGET[:ro]], which is how a site file writes a bind.
func ParseBind(text string) Bind {
	source, rest, _ := strings.Cut(text, ":")
	target, mode, _ := strings.Cut(rest, ":")
	return Bind{Source: source, Target: cmp.Or(target, source), ReadOnly: mode == "ro"}
}

// AddBind appends a bind to a list, unless an earlier one has the same target.
func AddBind(binds []Bind, added Bind) []Bind {
	for _, bind := range binds {
		if bind.Target == added.Target {
			return binds
		}
	}
	return append(binds, added)
}

// shortForm is the reverse of ParseBind.
func (b Bind) shortForm() string {
	switch {
	case b.ReadOnly:
		return b.Source + ":" + b.Target + ":ro"
	case b.Source == b.Target:
		return b.Source
	default:
		return b.Source + ":" + b.Target
	}
}

// longForm is like shortForm, but always names the target.
func (b Bind) longForm() string {
	if b.ReadOnly {
		return b.shortForm()
	}
	return b.Source + ":" + b.Target
}

// mountForm writes the bind as the value of Docker's --mount option, which is a line of CSV.
func (b Bind) mountForm() string {
	fields := []string{"type=bind", "source=" + b.Source, "destination=" + b.Target}
	for i, field := range fields {
		if strings.ContainsAny(field, `,"`) {
			fields[i] = `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
		}
	}
	if b.ReadOnly {
		fields = append(fields, "readonly")
	}
	return strings.Join(fields, ",")
}
