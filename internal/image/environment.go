package image

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxExpandedBytes stops variables that are made of each other from doubling without end.
const maxExpandedBytes = 16 << 20

// An environment gathers variables from files that are parsed and never run.
type environment struct {
	values   map[string]string
	exported map[string]bool
	expanded int
	// undetermined holds, by variable, the script and line that give it a value which only running them would show.
	undetermined map[string]string
	// script is the one that is being read.
	script string
}

func newEnvironment() *environment {
	return &environment{values: map[string]string{}, exported: map[string]bool{}, undetermined: map[string]string{}}
}

func (e *environment) list() (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(e.values)) {
		if e.exported[name] || name == "PATH" {
			variables = append(variables, name+"="+e.values[name])
		}
	}
	return variables
}

// addLines reads NAME=VALUE lines. enroot writes the values bare, and distributions quote them.
func (e *environment) addLines(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		name, value, assigns := strings.Cut(strings.TrimPrefix(strings.TrimLeft(line, " \t"), "export "), "=")
		if !assigns || !syntax.ValidName(name) {
			continue
		}
		if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
			value = value[1:last]
		}
		e.values[name], e.exported[name] = value, true
	}
}

func (e *environment) get(name string) string {
	if e.expanded += len(e.values[name]); e.expanded > maxExpandedBytes {
		return ""
	}
	return e.values[name]
}
