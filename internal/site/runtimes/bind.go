package runtimes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	return l.onlyAliases && bind.Source == bind.Target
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

// BindAdvice says what the user must do about each bind that the runtime would refuse.
func (r Runtime) BindAdvice(binds []Bind) []string {
	var advice []string
	for _, bind := range binds {
		paths := bind.Source + bind.Target
		switch index := strings.IndexAny(paths, r.limits.characters); {
		case r.limits.refusesInPlace(bind) && bind.FromSite:
			advice = append(advice, fmt.Sprintf("take %s out of the site's binds: "+
				"a container has it only if the configuration of %s mounts it", bind.Source, r.Name))
		case index >= 0:
			advice = append(advice, fmt.Sprintf("bind %s through a path with no %q, which %s cannot mount",
				bind.Source, paths[index], r.Name))
		case r.limits.reserves(bind.Target), r.limits.refusesInPlace(bind):
			advice = append(advice, fmt.Sprintf("have %s mounted in the configuration of %s, "+
				"which by default lets no user mount it", bind.Target, r.Name))
		}
	}
	return advice
}
