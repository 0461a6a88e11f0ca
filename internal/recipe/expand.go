package recipe

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/set"
)

// variableReference matches $NAME and ${NAME}, with one more dollar sign if it is escaped.
// Its groups are the name without braces, the name after a brace, and the closing brace if that follows at once.
var variableReference = regexp.MustCompile(`\$?\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}?))`)

// loaderTokens look like variables, but glibc's loader expands them, in LD_LIBRARY_PATH and LD_PRELOAD.
var loaderTokens = []string{"ORIGIN", "LIB", "PLATFORM"}

// withDeclaredEnv adds a stack's env to an image's variables. A value may refer to those, and to the rest of env.
// unset describes the references that stay as they were written, because the image has no such variable.
func withDeclaredEnv(image []string, declared map[string]string) (env, unset []string) {
	e := &expander{image: environ.Parse(image), declared: declared}
	expanded := map[string]string{}
	for name := range declared {
		expanded[name], _ = e.lookup(name)
	}
	return setVariables(image, expanded), set.Sorted(e.unset)
}

// An expander replaces the references in a stack's env with their values.
type expander struct {
	// image holds the variables that the image has without the stack's.
	image map[string]string
	// declared holds the stack's variables, not yet expanded.
	declared map[string]string
	// expanding is the stack of variables that are being expanded. A reference to one of them means the image's
	// value, as in PATH = "/mine:$PATH".
	expanding []string
	// unset collects the references that could not be expanded.
	unset []string
}

// lookup returns the expanded value of a variable, and whether the stack or the image has that variable.
func (e *expander) lookup(name string) (string, bool) {
	value, isDeclared := e.declared[name]
	if !isDeclared || slices.Contains(e.expanding, name) {
		imageValue, inImage := e.image[name]
		return imageValue, inImage || isDeclared
	}

	e.expanding = append(e.expanding, name)
	expanded := e.expand(value)
	e.expanding = e.expanding[:len(e.expanding)-1]
	return expanded, true
}

// expand replaces the references in a value, which it treats as a search path. It drops an element that expands to
// nothing, because an empty element would mean the current directory.
func (e *expander) expand(value string) string {
	var elements []string
	for element := range strings.SplitSeq(value, ":") {
		expanded := variableReference.ReplaceAllStringFunc(element, e.replace)
		if expanded != "" || element == "" {
			elements = append(elements, expanded)
		}
	}
	return strings.Join(elements, ":")
}

// replace returns the text that takes the place of one match of variableReference.
func (e *expander) replace(reference string) string {
	match := variableReference.FindStringSubmatch(reference)
	name := match[1] + match[2]
	value, known := e.lookup(name)

	// Other text after a dollar sign, as in a password, is left as it is.
	looksLikeVariable := name == strings.ToUpper(name) && !slices.Contains(loaderTokens, name)
	if !known && !looksLikeVariable {
		return reference
	}
	if strings.HasPrefix(reference, "$$") {
		return reference[1:]
	}
	// A form such as ${NAME:-default} is not expanded.
	isSimple := match[1] != "" || match[3] != ""
	if known && isSimple {
		return value
	}
	current := e.expanding[len(e.expanding)-1]
	e.unset = append(e.unset, fmt.Sprintf("$%s in %s", name, current))
	return reference
}
