package scaffold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/stack"
	"stackbuild/stacks"
)

// testScriptPattern matches the paths of the test scripts that a shipped stack names.
var testScriptPattern = regexp.MustCompile(`tests/\w+\.py`)

// Examples returns the names of the shipped stacks, and then those of the shipped sites.
func Examples() []string {
	return append(stacks.Names(), stacks.SiteNames()...)
}

// DescribeExamples lists the examples by their kind, for a message.
func DescribeExamples() string {
	return fmt.Sprintf("the stacks %s, or the sites %s",
		strings.Join(stacks.Names(), ", "), strings.Join(stacks.SiteNames(), ", "))
}

// WriteExample writes a shipped site file, or a shipped stack file with its lock and its test scripts beside it.
// output is as in Request. If any of those files exists with other content, it writes none of them.
func WriteExample(name, output string) (Result, error) {
	if !slices.Contains(Examples(), name) {
		return Result{}, errkind.Usage("there is no example %q; choose one of %s", name, DescribeExamples())
	}

	result := Result{
		Path:   cmp.Or(output, name+".hcl"),
		IsSite: slices.Contains(stacks.SiteNames(), name),
		Notes:  []string{},
		Errors: []abi.Finding{},
	}
	files := exampleFiles(name, result.Path, result.IsSite)
	result.Text = string(files[result.Path])
	if result.Path == standardOutput {
		return result, nil
	}
	return result, writeMissing(files)
}

// exampleFiles returns the content of all the files of an example, by the paths to write them at.
// The files are embedded, so reading them cannot fail.
func exampleFiles(name, output string, isSite bool) map[string][]byte {
	files := map[string][]byte{}
	if isSite {
		files[output], _ = stacks.Files.ReadFile(stacks.SiteDir + "/" + name + ".hcl")
		return files
	}

	files[output], _ = stacks.Files.ReadFile(name + ".hcl")
	lockPath := stack.File{Path: output}.LockPath()
	files[lockPath], _ = stacks.Files.ReadFile(name + ".lock.json")
	for _, script := range testScriptPattern.FindAllString(string(files[output]), -1) {
		files[filepath.Join(filepath.Dir(output), script)], _ = stacks.Files.ReadFile(script)
	}
	return files
}

// writeMissing writes the files that do not exist, after checking that the others already have the same content.
func writeMissing(files map[string][]byte) error {
	var missing []string
	for _, path := range slices.Sorted(maps.Keys(files)) {
		existing, err := textfile.Read(path, int64(len(files[path])))
		if bytes.Equal(existing, files[path]) {
			continue
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return errkind.Usage("%s exists; remove it, or choose another directory with --output", path)
		}
		missing = append(missing, path)
	}

	for _, path := range missing {
		if err := writeWithParents(path, files[path]); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
	}
	return nil
}

func writeWithParents(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteNew(path, content)
}
