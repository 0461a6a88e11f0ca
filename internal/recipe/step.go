package recipe

import (
	"fmt"
	"slices"

	"stackbuild/internal/image/layer"
)

// A Step is a command that runs in a container with no network, and writes its result to /out.
type Step struct {
	Name Name
	// Title is how progress and error messages refer to the step.
	Title string
	// Root names what is merged to form its root filesystem, lowest first.
	Root []Name
	// Additions are copied onto that root, which saves merging another. They hold no whiteouts.
	Additions []Name `json:",omitempty"`
	Mounts    []Mount
	// Scope says which layers [Recipe.Narrowed] may take out of Root. It lists those that the step then lacks in
	// Without, and those that are mounted under [OnRequestDir] in OnRequest.
	Scope     Scope  `json:",omitempty"`
	Without   []Name `json:"-"`
	OnRequest []Name `json:"-"`
	// Scripts are the files of /recipe, by their paths relative to it.
	Scripts map[string][]byte
	Command []string
	Env     []string
	// UserCommands are the commands of the stack file that Command runs, for the history of a debugging shell.
	UserCommands []string `json:"-"`
	// Dir is the working directory, if that is not the root.
	Dir string `json:",omitempty"`
	// SharesJobs mounts a directory at /jobs, in which steps that run at the same time use locks to take turns.
	SharesJobs bool `json:",omitempty"`
	// IsTest is set for the steps that start ranks, which talk on loopback. Their output never enters the image.
	IsTest bool `json:",omitempty"`
	// IgnoresCache runs the step even if the builder has its result.
	IgnoresCache bool `json:",omitempty"`
	// Intermediate is set if only other steps read the step's output, so that it need not be exported.
	Intermediate bool `json:",omitempty"`
}

// A Mount makes a layer, or the output of another step, visible to a step. It is read-only.
type Mount struct {
	From Name
	At   string
	// Dir, if set, is the only directory of From that is visible.
	// The step is then cached by that directory's content, whichever step wrote it.
	Dir string `json:",omitempty"`
}

// Needs names the layers and steps that the step reads, apart from those on request.
func (s Step) Needs() []Name {
	names := slices.Concat(s.Root, s.Additions)
	for _, mount := range s.Mounts {
		names = append(names, mount.From)
	}
	return names
}

// bashCommand returns the command that runs one of a step's scripts with Bash.
func bashCommand(script string, args ...string) []string {
	return append([]string{"/bin/bash", "/recipe/" + script}, args...)
}

// stepEnv returns the variables that make a step reproducible, with more added. A later entry overrides an earlier
// one, so more can replace the PATH but none of the others.
func stepEnv(more ...string) []string {
	fixed := []string{
		"LANG=C.UTF-8",
		"HOME=/tmp",
		"PYTHONHASHSEED=0",
		"PYTHONDONTWRITEBYTECODE=1",
		fmt.Sprint("SOURCE_DATE_EPOCH=", layer.Epoch.Unix()),
	}
	return slices.Concat([]string{"PATH=" + defaultPATH}, withoutPythonPaths(more), fixed)
}
