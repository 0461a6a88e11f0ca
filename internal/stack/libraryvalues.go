package stack

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var parseBuildSystem = oneOf("autotools", "cmake", "make", "headers")

var libraryVersionPattern = regexp.MustCompile(`^\d[A-Za-z0-9._+-]*$`)

func parseLibraryVersion(text string) (string, error) {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "=="), "v")
	if !libraryVersionPattern.MatchString(text) {
		return "", fmt.Errorf(`%q is not the version of this source; write it as "1.22.0"`, text)
	}
	return text, nil
}

// parseLibraryNeed accepts "MPI" and "CUDA" as they are usually written.
func parseLibraryNeed(text string) (string, error) {
	if lower := strings.ToLower(text); lower == NeedMPI || lower == NeedCUDA {
		return lower, nil
	}
	return parseText(text)
}

// parseLibraryConda reads a package to link against. An MPI is a need instead, so that the image has only one.
func parseLibraryConda(text string) (string, error) {
	if slices.Contains(MPINames, strings.ToLower(text)) {
		return "", errors.New(`write needs = ["mpi"] to compile against the stack's MPI`)
	}
	return parseConda(text)
}

var condaNamePattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9._-]*$`)

func parseReplacedPackage(text string) (string, error) {
	if !condaNamePattern.MatchString(strings.ToLower(text)) {
		return "", fmt.Errorf(`%q is not the name of a conda package; write the name alone, such as "libfabric1"`, text)
	}
	return parseConda(text)
}

// parseMakeArgument accepts a single target or option, or an assignment such as "CFLAGS=-O2 -g".
func parseMakeArgument(text string) (string, error) {
	name, _, _ := strings.Cut(text, "=")
	switch {
	case name == "" || strings.ContainsAny(name, " \t\n"):
		return "", fmt.Errorf(`%q is not one argument of make; list each by itself, as ["lib", "DEBUG=0"]`, text)
	case slices.Contains([]string{"prefix", "PREFIX", "DESTDIR"}, name):
		return "", errReserved(name)
	}
	return parseText(text)
}
