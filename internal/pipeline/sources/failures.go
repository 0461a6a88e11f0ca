package sources

import (
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/base/redact"
)

// wellKnownModules maps the modules that old sources import without declaring them to the requirements that
// provide them. Their authors had them installed, from the days before builds were isolated.
var wellKnownModules = map[string]string{
	"Cython":         "cython",
	"cffi":           "cffi",
	"numpy":          "numpy",
	"packaging":      "packaging",
	"pip":            "pip",
	"pkg_resources":  "setuptools<81",
	"pybind11":       "pybind11",
	"setuptools":     "setuptools",
	"setuptools_scm": "setuptools-scm",
	"six":            "six",
	"wheel":          "wheel",
}

// outdatedUses lists the failures of sources that use what a build tool has since dropped, each with the releases
// that still have it. The tools' changelogs give the versions.
var outdatedUses = []struct {
	symptom     *regexp.Regexp
	requirement string
}{
	{regexp.MustCompile(`cannot import name '?Feature'? from 'setuptools'`), "setuptools<46"},
	{regexp.MustCompile(`use_2to3 is invalid|cannot import name '\w*2to3'`), "setuptools<58"},
	{regexp.MustCompile(`No module named '(distutils\.(msvc9?compiler|command\.bdist_\w+))'`), "setuptools<65"},
	{regexp.MustCompile(`InvalidVersion: |Invalid specifier|valid project/version requirement spec`), "setuptools<66"},
	{regexp.MustCompile(`No module named 'setuptools\.(extern|command\.(test|upload|register))`), "setuptools<71"},
	{regexp.MustCompile(`cannot import name '\w+' from '(setuptools|distutils|pkg_resources)\b`), "setuptools<70"},
	{regexp.MustCompile(`Invalid (dash-separated|uppercase) key`), "setuptools<78"},
	{regexp.MustCompile(`(argument|attribute) 'dry_run'`), "setuptools<81"},
	{regexp.MustCompile(`(?s)/wheel/_?metadata\.py.*InvalidRequirement: `), "wheel<0.39"},
	{regexp.MustCompile(`AttributeError: .*cython_sources`), "cython<3"},
}

var missingModule = regexp.MustCompile(`No module named '(\w+)'`)

// undeclaredImports returns the well-known requirements that a setup.py is sure to need, and that are not declared.
func undeclaredImports(scripts buildScripts, declared []string) []string {
	var requirements []string
	for _, module := range scripts.imports {
		requirement, isWellKnown := wellKnownModules[module]
		// A source that limits setuptools itself may need a release that is newer than the limit here.
		isLimited := slices.ContainsFunc(declared, newSetuptools.MatchString) && module == "pkg_resources"
		if isWellKnown && !isLimited {
			requirements = append(requirements, requirement)
		}
	}
	return requirements
}

var newSetuptools = regexp.MustCompile(`^setuptools(>=?|[=~]=)(8[1-9]|9\d)`)

// A failure is the output of a hook that failed.
type failure string

func (f failure) Error() string {
	return f.reason()
}

// remedy returns a build requirement that may end the failure and is not among tried, or "".
func (f failure) remedy(tried []string) string {
	var candidates []string
	for _, match := range missingModule.FindAllStringSubmatch(string(f), -1) {
		candidates = append(candidates, wellKnownModules[match[1]])
	}
	for _, use := range outdatedUses {
		if use.symptom.MatchString(string(f)) {
			candidates = append(candidates, use.requirement)
		}
	}
	if asksForCython.MatchString(f.reason()) {
		candidates = append(candidates, "cython")
	}
	for _, candidate := range candidates {
		if candidate != "" && !slices.Contains(tried, candidate) {
			return candidate
		}
	}
	return ""
}

var asksForCython = regexp.MustCompile(`(?i)\bcython\b.*\b(required|needed|not found)|(install|need|require)s? cython`)

// missingFramework returns the framework that the hook could not import, or "".
func (f failure) missingFramework() string {
	for _, framework := range frameworks.All() {
		if strings.Contains(string(f), "No module named '"+framework.ImportName+"'") {
			return framework.Name
		}
	}
	return ""
}

var missingTool = regexp.MustCompile(
	`(?i)(^|\W)(g?cc|[cg]\+\+|gfortran|nvcc|cuda_home|mpicc|compilers?|c?make|swig|\w+[-_]config)(\W|$)`)

// lacksTool reports whether the hook seems to have wanted a compiler or the like, which only the real build has.
func (f failure) lacksTool() bool {
	return missingTool.MatchString(f.reason())
}

// maxReasonLength keeps a reason to a few lines of a terminal.
const maxReasonLength = 300

var (
	errorLine = regexp.MustCompile(`^([\w.]*(Error|Exception|Exit|Invalid\w+)\b|(?i:error)\b|\S+: ERROR: )`)
	// progressLine matches what setuptools prints when all is well, and the start and end of a warning.
	progressLine = regexp.MustCompile(`^(running|writing|creating|reading|adding|copying) |(?i:warning)|^!!`)
	hasWord      = regexp.MustCompile(`[A-Za-z]{2}`)
	stepPath     = regexp.MustCompile(`/build/source/?|/opt/[\w-]+/lib/python[\d.]+/(site-packages/)?|/tmp/\S*/`)
)

// reason returns the last line that reports an error. If there is none, the source probably exited with a message,
// and the reason is the line with which that starts.
func (f failure) reason() string {
	var lines []string
	lastError, messageStart := -1, 0
	for line := range strings.Lines(string(f)) {
		if !hasWord.MatchString(line) {
			continue
		}
		if errorLine.MatchString(line) {
			lastError = len(lines)
		}
		continuesProgress := messageStart == len(lines) && strings.HasPrefix(line, " ")
		lines = append(lines, strings.TrimSpace(line))
		if continuesProgress || progressLine.MatchString(line) {
			messageStart = len(lines)
		}
	}
	if len(lines) == 0 {
		return "its build backend failed"
	}
	last := lastError
	if last < 0 {
		last = min(messageStart, len(lines)-1)
	}

	reason := lines[last]
	if strings.HasSuffix(reason, ":") && last+1 < len(lines) {
		reason += " " + lines[last+1]
	}
	reason = quote.Printable(stepPath.ReplaceAllString(redact.WholeURLs(reason, "a URL"), ""))
	if characters := []rune(reason); len(characters) > maxReasonLength {
		return string(characters[:maxReasonLength]) + "..."
	}
	return reason
}
