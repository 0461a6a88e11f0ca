package launch

import (
	"slices"
	"strings"
)

// An option is one of a site's options for sbatch or qsub.
type option struct {
	// name includes its dashes, and value has no quotes around it.
	name, value string
	// args is the option as the site wrote it: two arguments for "-A ml", and one for "--comment=my job".
	args []string
}

// parseOptions reads options of the forms "--name", "--name=value", "--name value", "-n value" and "-nvalue".
func parseOptions(texts []string) []option {
	var options []option
	for _, text := range texts {
		end := min(2, len(text))
		if strings.HasPrefix(text, "--") {
			end = strings.IndexAny(text+" ", " =")
		}
		name, rest := text[:end], text[end:]

		parsed := option{name: name}
		switch {
		case strings.HasPrefix(rest, " "):
			parsed.value = unquote(strings.TrimSpace(rest))
			parsed.args = []string{name, parsed.value}
		case strings.HasPrefix(rest, "="):
			parsed.value = unquote(strings.TrimSpace(rest[1:]))
			parsed.args = []string{name + "=" + parsed.value}
		default:
			parsed.value = unquote(rest)
			parsed.args = []string{name + parsed.value}
		}
		options = append(options, parsed)
	}
	return options
}

// unquote removes one pair of single or double quotes from around a value.
func unquote(value string) string {
	for _, mark := range []string{`"`, `'`} {
		if len(value) >= 2 && strings.HasPrefix(value, mark) && strings.HasSuffix(value, mark) {
			return value[1 : len(value)-1]
		}
	}
	return value
}

// is reports whether the option has one of the names.
func (o option) is(names ...string) bool {
	return slices.Contains(names, o.name)
}

// lastOption returns the last option that has one of the names, which is the one that counts.
func lastOption(options []option, names ...string) (option, bool) {
	for _, candidate := range slices.Backward(options) {
		if candidate.is(names...) {
			return candidate, true
		}
	}
	return option{}, false
}

func hasOption(options []option, names ...string) bool {
	_, found := lastOption(options, names...)
	return found
}

// selectOptions returns the options that have one of the names, and the others.
func selectOptions(options []option, names ...string) (named, others []option) {
	for _, candidate := range options {
		if candidate.is(names...) {
			named = append(named, candidate)
		} else {
			others = append(others, candidate)
		}
	}
	return named, others
}

// argsOf returns options as the arguments of a command.
func argsOf(options []option) []string {
	var args []string
	for _, each := range options {
		args = append(args, each.args...)
	}
	return args
}
