package sources

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/sdist"
)

// maxHelpers limits how many of a source's own modules are read, for a setup.py that imports the whole package.
const maxHelpers = 100

// buildScripts holds the code that a source's build runs, without its comment lines. It is only ever searched.
type buildScripts struct {
	setupPy, setupCfg string
	// others are the source's modules that setup.py imports, the hooks of other backends, and the CMake files.
	others []string
	// imports names the top-level modules from outside the source that setup.py is sure to import.
	imports []string
}

var (
	commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	docstring   = regexp.MustCompile(`(?ms)^r?""".*?"""|^r?'''.*?'''`)
	// importLine captures the indentation, the module after any "from", and the names after "import".
	importLine = regexp.MustCompile(`(?m)^([ \t]*)(?:from +([\w.]+) +)?import +\(?\s*([\w., ]+)`)
)

func readBuildScripts(src source) buildScripts {
	scripts := buildScripts{setupPy: code(src, "setup.py"), setupCfg: code(src, "setup.cfg")}
	for _, name := range []string{"CMakeLists.txt", "hatch_build.py", "pdm_build.py", "build.py"} {
		scripts.others = append(scripts.others, code(src, name))
	}
	walker := importWalker{src: src, scripts: &scripts, seen: map[string]bool{}}
	walker.follow("setup.py", scripts.setupPy, true)
	return scripts
}

func code(src source, name string) string {
	return docstring.ReplaceAllString(commentLine.ReplaceAllString(src.text(name), ""), "")
}

// An importWalker follows the imports of a setup.py through the source's own modules.
type importWalker struct {
	src     source
	scripts *buildScripts
	seen    map[string]bool
}

// follow visits what a file imports. isCertain says whether the file itself is sure to be imported.
func (w importWalker) follow(file, text string, isCertain bool) {
	for _, match := range importLine.FindAllStringSubmatch(text, -1) {
		isIndented := match[1] != ""
		// The functions of a package's own modules are for its users, not for its build.
		if isIndented && file != "setup.py" {
			continue
		}
		for _, module := range importedModules(match[2], match[3]) {
			w.visit(path.Dir(file), module, isCertain && !isIndented)
		}
	}
}

// importedModules returns the modules that a statement may import. In "from a import b", b may be one.
func importedModules(from, names string) []string {
	var modules []string
	for name := range strings.SplitSeq(names, ",") {
		name, _, _ = strings.Cut(strings.TrimSpace(name), " ")
		if from != "" {
			name = strings.TrimSuffix(from, ".") + "." + name
		}
		modules = append(modules, name)
	}
	return modules
}

// visit reads a module and the packages above it, if the source has them. dir is that of the importing file.
func (w importWalker) visit(dir, module string, isCertain bool) {
	absolute := strings.TrimLeft(module, ".")
	dots := len(module) - len(absolute)
	current := "."
	if dots > 0 {
		current = path.Join(dir, strings.Repeat("../", dots-1))
	}

	isOwn := dots > 0
	parts := strings.Split(absolute, ".")
	for _, part := range parts {
		current = path.Join(current, part)
		for _, file := range []string{current + "/__init__.py", current + ".py"} {
			if w.src.read(file) != nil {
				isOwn = true
				w.readHelper(file, isCertain)
			}
		}
	}
	if !isOwn && isCertain {
		w.scripts.imports = append(w.scripts.imports, parts[0])
	}
}

func (w importWalker) readHelper(file string, isCertain bool) {
	if w.seen[file] || len(w.seen) >= maxHelpers {
		return
	}
	w.seen[file] = true
	text := code(w.src, file)
	w.scripts.others = append(w.scripts.others, text)
	w.follow(file, text, isCertain)
}

// match reports whether any of the scripts matches a pattern.
func (s buildScripts) match(pattern *regexp.Regexp) bool {
	return pattern.MatchString(s.setupPy) || slices.ContainsFunc(s.others, pattern.MatchString)
}

var (
	nameInSetupPy  = regexp.MustCompile(`(?s)\bsetup\(.*?\bname\s*=\s*(?:['"]([\w.-]+)['"])?`)
	nameInSetupCfg = regexp.MustCompile(`(?m)^name *= *([\w.-]+)`)
)

// packageName returns the name that is given to setuptools, if it is a literal, and otherwise "".
func (s buildScripts) packageName() string {
	if match := nameInSetupPy.FindStringSubmatch(s.setupPy); match != nil {
		return match[1]
	}
	if match := nameInSetupCfg.FindStringSubmatch(s.setupCfg); match != nil {
		return match[1]
	}
	return ""
}

var (
	setupRequiresUse = regexp.MustCompile(`\b(setup_requires|fetch_build_eggs)\b`)
	setupRequiresPy  = regexp.MustCompile(`\bsetup_requires\s*=\s*[\[(]((?:"[^"]*"|'[^']*'|#.*|[\s,])*)[\])]`)
	setupRequiresCfg = regexp.MustCompile(`(?m)^setup_requires *=(.*(?:\n[ \t].*|\n$)*)`)
	stringLiteral    = regexp.MustCompile(`"([^"]*)"|'([^']*)'|#.*`)
)

func (s buildScripts) usesSetupRequires() bool {
	return s.match(setupRequiresUse) || setupRequiresUse.MatchString(s.setupCfg)
}

// setupRequires returns the entries of setup_requires, if it is a list of literals.
func (s buildScripts) setupRequires() []string {
	var entries []string
	if list := setupRequiresPy.FindStringSubmatch(s.setupPy); list != nil {
		for _, literal := range stringLiteral.FindAllStringSubmatch(list[1], -1) {
			entries = append(entries, literal[1]+literal[2])
		}
	}
	if list := setupRequiresCfg.FindStringSubmatch(s.setupCfg); list != nil {
		entries = append(entries, strings.Split(list[1], "\n")...)
	}
	entries = slices.DeleteFunc(entries, func(entry string) bool { return strings.TrimSpace(entry) == "" })
	return sdist.Canonical(entries)
}
