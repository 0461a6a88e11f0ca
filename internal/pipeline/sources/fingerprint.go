package sources

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/set"
	"stackbuild/internal/stack"
)

// Fingerprint returns a hash of the files that commonly decide a directory's metadata. It leaves out the package's
// code, so that editing that does not make a lock stale. Line ends and byte order marks do not change it.
func Fingerprint(dir stack.Copy) (string, error) {
	src := directorySource(dir)
	project, err := sdist.ReadPyproject(src.read)
	if err != nil {
		return "", newBuildError(src.title, err.Error())
	}

	names := set.Sorted(
		[]string{"pyproject.toml", "setup.cfg", "setup.py"},
		requirementsFiles(src),
		dynamicFiles(project),
		setupCfgFiles(src.text("setup.cfg")),
	)
	hash := sha256.New()
	for _, name := range names {
		if src.read(name) != nil {
			fmt.Fprintf(hash, "%q %q\n", name, src.text(name))
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

var requirementsFile = regexp.MustCompile(`^([^/]*requirements[^/]*|requirements(/[^/]+){1,2})\.(txt|in)$`)

func requirementsFiles(src source) []string {
	var names []string
	for name := range src.files {
		if requirementsFile.MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// dynamicFiles returns the files from which tool.setuptools.dynamic takes the version and the requirements.
func dynamicFiles(project sdist.Pyproject) []string {
	dynamic := asTable(project.Setting("setuptools", "dynamic"))
	directives := []any{dynamic["version"], dynamic["dependencies"]}
	for _, directive := range asTable(dynamic["optional-dependencies"]) {
		directives = append(directives, directive)
	}

	var names []string
	for _, directive := range directives {
		value := asTable(directive)["file"]
		files, isList := value.([]any)
		if !isList {
			files = []any{value}
		}
		for _, file := range files {
			if name, isString := file.(string); isString {
				names = append(names, path.Clean(name))
			}
		}
	}
	return names
}

var fileDirective = regexp.MustCompile(`(?m)^([\w-]+) *= *file: *(.+)$`)

// setupCfgFiles returns the files that a setup.cfg reads, except for those that only describe the package.
func setupCfgFiles(text string) []string {
	var names []string
	for _, match := range fileDirective.FindAllStringSubmatch(text, -1) {
		if strings.HasSuffix(match[1], "description") {
			continue
		}
		for name := range strings.SplitSeq(match[2], ",") {
			names = append(names, path.Clean(strings.TrimSpace(name)))
		}
	}
	return names
}
