package depfile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// An option is one of pip's, by its long name.
type option struct{ name, value string }

// takesValue lists the options that pip accepts in a requirements file.
var takesValue = map[string]bool{
	"--config-settings": true,
	"--constraint":      true,
	"--editable":        true,
	"--extra-index-url": true,
	"--find-links":      true,
	"--global-option":   true,
	"--hash":            true,
	"--index-url":       true,
	"--install-option":  true,
	"--no-binary":       true,
	"--no-index":        false,
	"--only-binary":     true,
	"--pre":             false,
	"--prefer-binary":   false,
	"--require-hashes":  false,
	"--requirement":     true,
	"--trusted-host":    true,
	"--use-feature":     true,
}

var optionAliases = map[string]string{
	"-C":         "--config-settings",
	"-c":         "--constraint",
	"-e":         "--editable",
	"-f":         "--find-links",
	"-i":         "--index-url",
	"-r":         "--requirement",
	"--pypi-url": "--index-url",
}

// optionPattern captures the name of an option.
var optionPattern = regexp.MustCompile(`(?:^|\s)(--[\w-]+|-[A-Za-z])`)

// splitOptions splits a line into its requirement, which may be "", and its options.
// A value runs to the next option, so that a path may hold spaces and backslashes.
func splitOptions(line string) (string, []option, error) {
	matches := optionPattern.FindAllStringSubmatchIndex(line, -1)
	var options []option
	end := len(line)
	for _, match := range slices.Backward(matches) {
		name, err := longName(line[match[2]:match[3]])
		if err != nil {
			return "", nil, err
		}
		value := strings.Trim(strings.TrimLeft(line[match[3]:end], "= \t"), "\"' \t")
		if takesValue[name] && value == "" {
			return "", nil, fmt.Errorf("%s lacks its value; add it, or remove the option", name)
		}
		if !takesValue[name] && value != "" {
			return "", nil, fmt.Errorf("%s takes no value; move what follows it to a line of its own", name)
		}
		options = append(options, option{name: name, value: value})
		end = match[0]
	}
	slices.Reverse(options)
	return strings.TrimSpace(line[:end]), options, nil
}

// longName returns an option's full name. pip accepts any abbreviation that is not ambiguous.
func longName(given string) (string, error) {
	if alias, found := optionAliases[given]; found {
		return alias, nil
	}
	if _, found := takesValue[given]; found {
		return given, nil
	}
	candidates := slices.DeleteFunc(slices.Collect(maps.Keys(takesValue)), func(name string) bool {
		return !strings.HasPrefix(name, given)
	})
	if len(candidates) != 1 {
		return "", fmt.Errorf("%.40s is not an option of requirements files; remove it", given)
	}
	return candidates[0], nil
}

func (p *pipRun) applyOptions(options []option, at Place) error {
	for _, o := range options {
		if err := p.applyOption(o, at); err != nil {
			return err
		}
	}
	return nil
}

// applyOption applies an option that is on a line without a requirement.
func (p *pipRun) applyOption(o option, at Place) error {
	dir := filepath.Dir(at.File)
	switch o.name {
	case "--requirement", "--constraint":
		if strings.Contains(o.value, "://") {
			return errors.New("cannot lock a file that is read from a URL; download it, and give its path")
		}
		return p.read(pipFile{path: ResolvePath(dir, o.value), isConstraints: o.name == "--constraint"})
	case "--index-url":
		return p.addIndex(Index{URL: o.value, Role: abi.DefaultIndex, At: at}, dir)
	case "--extra-index-url":
		return p.addIndex(Index{URL: o.value, Role: abi.ExtraIndex, At: at}, dir)
	case "--find-links":
		if !exists(ResolvePath(dir, o.value)) {
			dir = p.workDirs[0]
		}
		return p.addIndex(Index{URL: o.value, Role: abi.FindLinks, At: at}, dir)
	case "--no-index":
		p.noIndex = &at
	case "--require-hashes":
		p.requireHashes = &at
	case "--pre":
		p.Policy.Prereleases = true
	case "--only-binary":
		selectFormat(o.value, &p.Policy.OnlyBinary, &p.Policy.NoBinary)
	case "--no-binary":
		selectFormat(o.value, &p.Policy.NoBinary, &p.Policy.OnlyBinary)
	case "--prefer-binary":
		p.Remark(abi.Warning, at, "--prefer-binary has no effect, so a newest release that has no wheel is built",
			"write --only-binary NAME for a package that should stay at its last wheel")
	case "--trusted-host":
		p.Remark(abi.Note, at, "--trusted-host has no effect in a requirements file, and http:// needs none",
			"for a host with a private certificate, set cert in pip's configuration")
	case "--use-feature":
		// These change how pip works, and not what it installs.
	default:
		return fmt.Errorf("%s belongs to a requirement; end the line before it with a backslash", o.name)
	}
	return nil
}

// AllPackages stands for every package in a policy's OnlyBinary and NoBinary.
const AllPackages = ":all:"

// selectFormat adds packages to one of the lists of --only-binary and --no-binary, and takes them off the other.
func selectFormat(names string, list, opposite *[]string) {
	for name := range strings.SplitSeq(names, ",") {
		name = version.PackageName(strings.TrimSpace(name))
		switch name {
		case "":
		case ":none:":
			*list = nil
		case AllPackages:
			*list, *opposite = []string{AllPackages}, nil
		default:
			*list = set.Sorted(*list, []string{name})
			*opposite = slices.DeleteFunc(*opposite, func(other string) bool { return other == name })
		}
	}
}

// applyRequirementOptions applies the options that follow a requirement on its line.
func (p *pipRun) applyRequirementOptions(requirement *Requirement, options []option) error {
	hasOtherHash := false
	for _, o := range options {
		switch o.name {
		case "--hash":
			hash, isSHA256 := strings.CutPrefix(o.value, "sha256:")
			if !isSHA256 {
				hasOtherHash = true
			} else if err := requirement.addHash(hash); err != nil {
				return err
			}
		case "--config-settings", "--global-option", "--install-option":
			return fmt.Errorf("cannot pass %s to a build; remove it, and set the variables that the build reads "+
				"in the env of an extension block", o.name)
		default:
			p.Remark(abi.Warning, requirement.At,
				o.name+" has no effect after a requirement, as in pip", "put it on a line of its own")
		}
	}
	if hasOtherHash && len(requirement.Hashes) == 0 {
		p.Remark(abi.Warning, requirement.At,
			"the hashes of "+requirement.Name+" are not checked, as none is a SHA-256",
			"add --hash=sha256:DIGITS")
	}
	return nil
}
