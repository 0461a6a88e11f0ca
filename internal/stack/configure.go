package stack

import (
	"fmt"
	"slices"
	"strings"
)

// ConfigureOptions are the options that an mpi or library block gives to a configure script or to CMake.
type ConfigureOptions []string

// With reports whether an option enables one of the features,
// as "--with-ucx" and "--with-device=ch4:ucx" both do for "ucx".
func (o ConfigureOptions) With(features ...string) bool {
	for _, option := range o {
		for _, enabled := range featuresEnabledBy(option) {
			if slices.Contains(features, enabled) {
				return true
			}
		}
	}
	return false
}

// WithExternal is like With, but is false for a feature that is to come from the project's own copy of it.
func (o ConfigureOptions) WithExternal(feature string) bool {
	isBundled := slices.Contains(o, "--with-"+feature+"=internal") || slices.Contains(o, "--with-"+feature+"=embedded")
	return o.With(feature) && !isBundled
}

// enabledLibraries names the libraries that the options enable, as "--with-ucx" does one named ucx.
func (o ConfigureOptions) enabledLibraries(libraries []Library) []string {
	var names []string
	for _, library := range libraries {
		if slices.ContainsFunc(library.Features(), o.WithExternal) {
			names = append(names, library.Name)
		}
	}
	return names
}

func featuresEnabledBy(option string) []string {
	name, value, _ := strings.Cut(option, "=")
	if value == "no" {
		return nil
	}
	features := []string{strings.TrimPrefix(name, "--with-")}
	if name == "--with-device" || name == "--with-pmi" {
		isSeparator := func(r rune) bool { return r == ':' || r == ',' }
		features = append(features, strings.FieldsFunc(value, isSeparator)...)
	}
	return features
}

// reservedConfigureOptions would change where or how an MPI or a library is installed.
var reservedConfigureOptions = []string{
	"--prefix", "--libdir", "--bindir", "--includedir", "--disable-shared",
	"-DCMAKE_INSTALL_PREFIX", "-DCMAKE_INSTALL_LIBDIR", "--install-prefix",
}

func errReserved(option string) error {
	return fmt.Errorf("what is compiled from source is a shared library under /opt/stack; remove %s", option)
}

// parseConfigureOption accepts a single option of configure or CMake, or an assignment such as CFLAGS=-O2.
func parseConfigureOption(text string) (string, error) {
	name, _, hasValue := strings.Cut(text, "=")
	// A CMake variable may be followed by its type.
	name, _, _ = strings.Cut(name, ":")
	if slices.Contains(reservedConfigureOptions, name) {
		return "", errReserved(name)
	}

	isOneOption := strings.HasPrefix(text, "-") && !hasSecondOption(text)
	isAssignment := hasValue && envNamePattern.MatchString(name)
	if !isOneOption && !isAssignment {
		return "", fmt.Errorf(
			`%q is not one option of configure; list each by itself, as ["--with-ucx", "CFLAGS=-O2"]`, text)
	}
	return parseText(text)
}

// hasSecondOption reports whether an option is followed by another. The value of one for flags may hold any.
func hasSecondOption(text string) bool {
	name, _, _ := strings.Cut(text, "=")
	if strings.HasPrefix(name, "-D") && strings.Contains(name, "FLAGS") {
		return false
	}
	return strings.Contains(text, " --") || strings.HasPrefix(name, "-D") && strings.Contains(text, " -D")
}
