package install

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"stackbuild/internal/image/layer"
)

// entryPointPattern matches "command = module:function [extras]". The function may be an attribute, as in App.main.
var entryPointPattern = regexp.MustCompile(`^\s*(\w[^/=\s]*)\s*=\s*([\w.]+)\s*:\s*(\w[\w.]*)\s*(\[.*\])?\s*$`)

// entryPointScript takes the shebang line, the module, the name to import from it and the function to call.
const entryPointScript = `%s
import sys

from %s import %s

if __name__ == "__main__":
    sys.exit(%s())
`

// addEntryPoint writes the command that "name = module:function" declares.
// It returns the command's path, or "" if the target leaves it out.
func addEntryPoint(tree *layer.Tree, target Target, declaration string) (string, error) {
	match := entryPointPattern.FindStringSubmatch(declaration)
	if match == nil {
		return "", fmt.Errorf("its entry point %q is not of the form name = module:function", declaration)
	}
	command := match[1]
	module := match[2]
	function := match[3]

	name := target.destination("bin/" + command)
	if name == "" {
		return "", nil
	}
	imported, _, _ := strings.Cut(function, ".")
	tree.PutBytes(name, 0o755, fmt.Appendf(nil, entryPointScript, target.shebang(), module, imported, function))
	return name, nil
}

func (t Target) shebang() string { return "#!" + cmp.Or(t.Interpreter, t.Prefix+"/bin/python") }

// scriptDeclarations returns the lines of an entry_points.txt that declare commands.
func scriptDeclarations(entryPoints string) []string {
	commands, _ := splitEntryPoints(entryPoints)
	return commands
}

// splitEntryPoints separates the lines of an entry_points.txt that declare commands from those that declare plugins.
func splitEntryPoints(entryPoints string) (commands, plugins []string) {
	var section string
	for line := range strings.Lines(entryPoints) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
			continue
		case line[0] == '[':
			section = line
		case section == "[console_scripts]" || section == "[gui_scripts]":
			commands = append(commands, line)
		default:
			plugins = append(plugins, line)
		}
	}
	return commands, plugins
}
