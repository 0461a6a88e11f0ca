package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/base/errkind"
)

// A Mount shows one of the host's files or directories in the sandbox.
type Mount struct {
	// Source is a path on the host, and Target one in the sandbox. Both are clean and absolute.
	Source string
	Target string
	// ReadOnly also applies to the mounts below Source.
	ReadOnly bool
	// Optional marks a mount that is left out if it cannot be made.
	Optional bool
}

// ParseBinds reads the values of --bind. As for Apptainer, each is a comma-separated list of SRC[:DST[:ro|rw]],
// and a backslash escapes a comma or a colon. A mount is returned after any whose target contains its own.
func ParseBinds(values []string) ([]Mount, error) {
	var mounts []Mount
	for _, value := range values {
		for _, text := range splitUnescaped(value, ',') {
			text = strings.TrimSpace(text)
			if text == "" {
				continue
			}
			mount, err := parseBind(text)
			if err != nil {
				return nil, errkind.Usage("--bind %s: %w", text, err)
			}
			if slices.Contains(mounts, mount) {
				continue
			}
			if slices.ContainsFunc(mounts, func(other Mount) bool { return other.Target == mount.Target }) {
				return nil, errkind.Usage("--bind %s: another bind has the destination %s; remove one of them",
					text, mount.Target)
			}
			mounts = append(mounts, mount)
		}
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts, nil
}

// parseBind reads one SRC[:DST[:ro|rw]]. A relative source is taken from the current directory.
func parseBind(text string) (Mount, error) {
	var source, target, mode string
	fields := []*string{&source, &target, &mode}
	parts := splitUnescaped(text, ':')
	if len(parts) > len(fields) || parts[0] == "" {
		return Mount{}, errors.New(`write SRC[:DST[:ro]], with \: for a colon in a path`)
	}
	unescaper := strings.NewReplacer(`\:`, ":", `\,`, ",")
	for i, part := range parts {
		*fields[i] = unescaper.Replace(part)
	}

	if mode != "" && mode != "ro" && mode != "rw" {
		return Mount{}, fmt.Errorf("the mode must be ro or rw, not %q", mode)
	}
	if target == "ro" || target == "rw" {
		return Mount{}, fmt.Errorf("the mode comes after the destination; to keep the path, write %s::%s",
			parts[0], target)
	}
	if target != "" && !filepath.IsAbs(target) {
		return Mount{}, fmt.Errorf("the destination must be an absolute path, such as %s", filepath.Join("/", target))
	}

	source, err := filepath.Abs(source)
	if err != nil {
		return Mount{}, err
	}
	mount := Mount{Source: source, Target: filepath.Clean(cmp.Or(target, source)), ReadOnly: mode == "ro"}
	return mount, mount.check()
}

// check returns an error if a bind can work in no image.
func (m Mount) check() error {
	if m.Target == "/" || m.Target == "/run" {
		return fmt.Errorf("%s cannot be replaced; bind a directory in it, or give another destination, such as /host",
			m.Target)
	}
	_, err := os.Stat(m.Source)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no file or directory %s", m.Source)
	}
	return err
}

// splitUnescaped splits a text at each separator that has no backslash before it. It keeps the backslashes.
func splitUnescaped(text string, separator byte) []string {
	var parts []string
	start := 0
	for i := range len(text) {
		if text[i] == separator && !strings.HasSuffix(text[:i], `\`) {
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}
