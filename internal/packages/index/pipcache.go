package index

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/packages/statedir"
)

// A pipProgram asks the machine's pip questions, and keeps the answers in the state directory.
// Starting pip takes longer than resolving most projects.
type pipProgram struct {
	python string
	home   statedir.Dir
	// identity covers all that the answers depend on, apart from the files of settings.
	// It is empty if that is not known, and nothing is cached then.
	identity string
}

func newPipProgram(ctx context.Context, python string, home statedir.Dir) pipProgram {
	pip := pipProgram{python: python, home: home}

	// The path of python does not say which interpreter it is, since it may be a version manager's shim.
	const program = `import importlib.util; print(importlib.util.find_spec("pip").origin); print(sys.prefix)`
	output, err := runPython(ctx, nil, python, program)
	if err != nil {
		return pip
	}
	module, _, _ := strings.Cut(string(output), "\n")
	installed, err := fileid.Stat(module)
	if err != nil {
		return pip
	}

	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !pipVariable.MatchString(variable) })
	slices.Sort(variables)
	pip.identity = fmt.Sprintf("%q %v %q", output, installed, variables)
	return pip
}

// pipVariable matches the environment variables that hold pip's settings, or say where it looks for them.
var pipVariable = regexp.MustCompile(`^(PIP_|XDG_CONFIG_|HOME=)`)

// usedPipOptions are the settings that stackbuild reads. Any other PIP_ variable may be a password.
var usedPipOptions = []string{
	"cert", "client-cert", "extra-index-url", "find-links", "index-url", "no-index", "proxy", "trusted-host",
}

// cachedPipOptions are pip's settings, and the files in which it looked for them.
type cachedPipOptions struct {
	Options map[string]string
	// Files has the zero identity for a file that does not exist.
	Files map[string]fileid.Identity
}

// options returns pip's settings.
func (p pipProgram) options(ctx context.Context) (map[string]string, error) {
	key := statedir.ResultKey("pip-options", p.identity)
	var cached cachedPipOptions
	if p.identity != "" && p.home.CacheGet(key, &cached) && areUnchanged(cached.Files) {
		return cached.Options, nil
	}

	started := time.Now()
	config, err := runPip(ctx, nil, p.python, "config", "list", "--verbose")
	if err != nil {
		return nil, fmt.Errorf("ask pip for its settings: %w; install pip for %s", err, p.python)
	}
	options := parsePipConfig(string(config))
	maps.DeleteFunc(options, func(name, _ string) bool { return !slices.Contains(usedPipOptions, name) })
	files, isReliable := identifyPipFiles(string(config), started)
	if p.identity != "" && isReliable && !mayHoldCredentials(options) {
		// Without the entry, pip is only asked once more.
		_ = p.home.CachePut(key, cachedPipOptions{Options: options, Files: files})
	}
	return options, nil
}

var triedFilePattern = regexp.MustCompile(`(?m)^For variant '\w+', will try loading '(.*)'$`)

// identifyPipFiles returns the files that pip says it has tried to read since some time.
// It returns false unless any later change to pip's files is sure to show in them.
func identifyPipFiles(config string, started time.Time) (map[string]fileid.Identity, bool) {
	tried := triedFilePattern.FindAllStringSubmatch(config, -1)
	files := map[string]fileid.Identity{}
	for _, match := range tried {
		file, _ := fileid.Stat(match[1])
		if !file.ShowsChangesAfter(started) {
			return nil, false
		}
		files[match[1]] = file
	}
	return files, len(tried) > 0 && len(tried) == strings.Count(config, "For variant")
}

func areUnchanged(files map[string]fileid.Identity) bool {
	for path, before := range files {
		now, _ := fileid.Stat(path)
		if now != before {
			return false
		}
	}
	return true
}

// tokenFreeURL matches a URL that has no user or query, and whose path is made of short words such as simple and cu126.
var tokenFreeURL = regexp.MustCompile(`^\w+://[^/@?]*(/[a-z+._-]{0,12}[0-9]{0,3})*$`)

// mayHoldCredentials reports whether a setting may hold a password or a token.
// Those stay out of the state directory, which CI jobs upload.
func mayHoldCredentials(options map[string]string) bool {
	for _, value := range options {
		for word := range strings.FieldsSeq(value) {
			isWebAddress := strings.Contains(word, "://") && !strings.HasPrefix(word, "file:")
			if strings.ContainsAny(word, "@?") || isWebAddress && !tokenFreeURL.MatchString(word) {
				return true
			}
		}
	}
	return false
}

// builtInIndex returns the index that pip uses when it is not configured.
func (p pipProgram) builtInIndex(ctx context.Context) (string, error) {
	key := statedir.ResultKey("pip-index", p.identity)
	var address string
	if p.identity != "" && p.home.CacheGet(key, &address) {
		return address, nil
	}
	address, err := pipDefaultIndex(ctx, p.python)
	if err == nil && p.identity != "" {
		_ = p.home.CachePut(key, address)
	}
	return address, err
}
