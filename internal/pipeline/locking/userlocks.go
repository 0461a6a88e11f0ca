package locking

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// A project's own uv.lock or pylock.toml goes before stackbuild's lock, so only its tool can move what it pins.

const uvLockName = "uv.lock"

// isFromUsersLock reports whether a requirement or a constraint is a pin in a lock that another tool writes.
func isFromUsersLock(pkg stack.Package) bool {
	name := filepath.Base(pkg.File)
	isPylock, _ := filepath.Match("pylock*.toml", name)
	return isPylock || name == uvLockName
}

// usersLockFindings warns if an update is asked for a package that the user's own lock keeps where it is.
func (c *cellLocker) usersLockFindings() []abi.Finding {
	pins := slices.Concat(c.written.Packages, c.written.Constraints, c.written.Overrides)
	pins = slices.DeleteFunc(pins, func(pkg stack.Package) bool { return !isFromUsersLock(pkg) })
	if c.options.UpdateAll && len(pins) > 0 {
		message := "the packages that " + filepath.Base(pins[0].File) + " pins do not move"
		return []abi.Finding{c.usersLockFinding(pins[0], message, "--upgrade")}
	}

	var findings []abi.Finding
	for _, name := range c.options.Update {
		name = version.PackageName(name)
		if i := slices.IndexFunc(pins, func(pin stack.Package) bool { return pin.Name == name }); i >= 0 {
			message := fmt.Sprintf("%s does not move, as %s pins it", name, filepath.Base(pins[i].File))
			findings = append(findings, c.usersLockFinding(pins[i], message, "--upgrade-package "+name))
		}
	}
	return findings
}

// usersLockFinding returns a warning about a pin. uvFlags would move it, if its lock is uv's.
func (c *cellLocker) usersLockFinding(pin stack.Package, message, uvFlags string) abi.Finding {
	finding := rules.ProjectFiles.Finding(abi.Warning, message, c.howToRelock(pin, uvFlags))
	finding.Location = pin.Location
	return finding
}

// howToRelock says how to move a pin of the user's own lock, to the date of this command if it has one.
func (c *cellLocker) howToRelock(pin stack.Package, uvFlags string) string {
	if filepath.Base(pin.File) != uvLockName {
		return "write " + pin.File + " again with the tool that made it"
	}
	if !c.options.AsOf.IsZero() {
		uvFlags += " --exclude-newer " + c.options.AsOf.UTC().Format(time.RFC3339)
	}
	return "run `uv lock " + uvFlags + "` beside " + pin.File + " first"
}
