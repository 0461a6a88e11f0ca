package depfile

import (
	"path/filepath"
	"regexp"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

func (f *Found) addRequiresPython(text string, at Place) {
	if text == "" {
		return
	}
	allowed, err := version.ParseConstraint(strings.TrimRight(text, ", "))
	if err != nil {
		f.Fail(at, "requires-python", err)
		return
	}
	f.RequiresPython = append(f.RequiresPython, Value{Text: string(allowed), At: at})
}

// pythonRequest captures the version in the forms that uv and pyenv write for CPython.
var pythonRequest = regexp.MustCompile(`^(?:c?python[@-]?)?(\d+(?:\.\d+)*|[<>=~].*)(?:-linux-.*)?$`)

// readPythonVersion reads the first version in the .python-version of the project, or else of its workspace.
func (w *walk) readPythonVersion() {
	for _, dir := range []string{w.top.dir, w.root.dir} {
		path := filepath.Join(dir, ".python-version")
		source, _ := ReadText(path) // It need not exist.
		lines := logicalLines(path, string(source))
		if len(lines) == 0 {
			continue
		}

		first := lines[0]
		preferred, err := version.ParseConstraint(pythonRequest.ReplaceAllString(strings.TrimSpace(first.Text), "$1"))
		if err != nil {
			w.Remark(abi.Warning, first.At, ".python-version is ignored, as it names no release of CPython",
				"set python in the stack")
			return
		}
		w.Python = append(w.Python, Value{Text: string(preferred), At: first.At})
		return
	}
}
