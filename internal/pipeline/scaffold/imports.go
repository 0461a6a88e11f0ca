package scaffold

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/packages/hostfiles"
)

// These limit the search for imports, since a project's directory may also hold a data set.
const (
	maxScannedDirectories  = 2000
	maxEntriesPerDirectory = 2000
	maxScannedFiles        = 2000
	maxScannedBytes        = 32 << 10
)

// importStatement captures the modules of an import. A notebook has each line of code in quotes.
var importStatement = regexp.MustCompile(
	`(?m)^[ \t"]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+(\w[\w., \t]*))`)

// An importedFramework is a framework that a project's code imports.
type importedFramework struct {
	frameworks.Spec
	// files are the paths of the files that import it, from the project's directory.
	files []string
}

// mostImportedFramework returns the framework that the most Python files under dir import. It is zero if none does.
func mostImportedFramework(dir string) importedFramework {
	importers := map[string][]string{}
	for _, file := range pythonFilesUnder(dir) {
		for module := range importsOf(filepath.Join(dir, file)) {
			importers[module] = append(importers[module], file)
		}
	}

	var most importedFramework
	for _, spec := range frameworks.All() {
		if files := importers[spec.ImportName]; len(files) > len(most.files) {
			most = importedFramework{Spec: spec, files: files}
		}
	}
	return most
}

// pythonFilesUnder lists the project's own code, breadth first, so that the limits cut off only the deepest files.
func pythonFilesUnder(root string) []string {
	var files []string
	queue := []string{"."}
	for i := 0; i < len(queue) && len(files) < maxScannedFiles; i++ {
		for _, entry := range firstEntries(filepath.Join(root, queue[i])) {
			path := filepath.Join(queue[i], entry.Name())
			switch {
			case strings.HasPrefix(entry.Name(), "."):
				continue
			case entry.IsDir() && len(queue) < maxScannedDirectories:
				if !hostfiles.IsEnvironment(filepath.Join(root, path)) {
					queue = append(queue, path)
				}
			case entry.Type().IsRegular() && slices.Contains([]string{".py", ".ipynb"}, filepath.Ext(path)):
				files = append(files, path)
			}
		}
	}
	return files[:min(len(files), maxScannedFiles)]
}

// firstEntries returns a limited number of a directory's entries, sorted. It returns none if it cannot be read.
func firstEntries(dir string) []fs.DirEntry {
	opened, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer opened.Close()
	entries, _ := opened.ReadDir(maxEntriesPerDirectory)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// importsOf returns the top-level modules that the start of a Python file imports.
func importsOf(path string) map[string]bool {
	opened, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer opened.Close()
	start, _ := io.ReadAll(io.LimitReader(opened, maxScannedBytes))

	modules := map[string]bool{}
	for _, match := range importStatement.FindAllStringSubmatch(string(textfile.Decode(start)), -1) {
		for clause := range strings.SplitSeq(match[1]+match[2], ",") {
			name, _, _ := strings.Cut(strings.TrimSpace(clause), " ")
			module, _, _ := strings.Cut(name, ".")
			modules[module] = true
		}
	}
	return modules
}
