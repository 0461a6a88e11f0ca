package runtimes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
)

// A Bind makes a path of the host visible in a container.
type Bind struct {
	Source   string
	Target   string
	ReadOnly bool
	// FromSite is set if the site file lists the bind, and not if stackbuild found it necessary.
	FromSite bool
}

// ParseBind reads SOURCE[:TARGET[:ro]], which is how a site file writes a bind.
func ParseBind(text string) Bind {
	source, rest, _ := strings.Cut(text, ":")
	target, mode, _ := strings.Cut(rest, ":")
	return Bind{Source: source, Target: cmp.Or(target, source), ReadOnly: mode == "ro", FromSite: true}
}

// InPlace returns the bind that gives a container a directory under its own path. It is not read-only, because
// the directory may be one that the job writes to, as when a library is installed in the user's home.
func InPlace(dir string) Bind {
	return Bind{Source: dir, Target: dir}
}

// Covers reports whether a path of the container is the bind's target, or lies under it.
func (b Bind) Covers(name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(b.Target, "/")+"/")
}

func (b Bind) isInPlace() bool {
	return b.Source == b.Target
}

// AddBind appends a bind to a list, unless an earlier one has the same target or already shows the same files there.
func AddBind(binds []Bind, added Bind) []Bind {
	for _, bind := range binds {
		showsSameFiles := bind.isInPlace() && added.isInPlace() && bind.Covers(added.Target)
		if bind.Target == added.Target || showsSameFiles {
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
	case b.isInPlace():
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

// bindLimits say which binds a runtime refuses.
type bindLimits struct {
	// characters cannot be written in a path, because the runtime has no way to quote them.
	characters string
	// prefixes are the starts of the targets that only an administrator may mount on.
	prefixes []string
	// onlyAliases is set if a user can only give a second path to a directory that the runtime's configuration mounts.
	onlyAliases bool
}

// refusesInPlace reports whether a bind fails because its target is its source.
func (l bindLimits) refusesInPlace(bind Bind) bool {
	return l.onlyAliases && bind.isInPlace()
}

func (l bindLimits) reserves(target string) bool {
	return slices.ContainsFunc(l.prefixes, func(prefix string) bool { return strings.HasPrefix(target, prefix) })
}

// allowed leaves out the binds that would stop the container from starting. It keeps a reserved target that the site
// asked for, since its administrators may have lifted the limit.
func (l bindLimits) allowed(binds []Bind) []Bind {
	return slices.DeleteFunc(slices.Clone(binds), func(bind Bind) bool {
		return l.refusesInPlace(bind) || !bind.FromSite && l.reserves(bind.Target)
	})
}

// A BindProblem is a reason why a runtime would refuse a bind.
type BindProblem struct {
	// Severity is only a warning if the runtime's configuration can make up for the bind.
	Severity     abi.Severity
	Message, Fix string
}

// CheckBind returns the reason why the runtime would refuse a bind, or nil.
func (r Runtime) CheckBind(bind Bind) *BindProblem {
	paths := bind.Source + bind.Target
	switch index := strings.IndexAny(paths, r.limits.characters); {
	case r.limits.refusesInPlace(bind) && bind.FromSite:
		return &BindProblem{
			Severity: abi.Warning,
			Message:  fmt.Sprintf("a container has %s only if the configuration of %s mounts it", bind.Source, r.Name),
			Fix:      "take " + bind.Source + " out of the site's binds",
		}
	case index >= 0:
		return &BindProblem{
			Severity: abi.Error,
			Message:  fmt.Sprintf("%s cannot mount %s, as it has a %q", r.Name, bind.shortForm(), paths[index]),
			Fix:      "use a path without that character, such as a link to the directory",
		}
	case r.limits.reserves(bind.Target), r.limits.refusesInPlace(bind):
		return &BindProblem{
			Severity: abi.Warning,
			Message:  fmt.Sprintf("the job needs %s, which by default %s lets no user mount", bind.Target, r.Name),
			Fix:      fmt.Sprintf("have %s mounted in the configuration of %s", bind.Target, r.Name),
		}
	}
	return nil
}
