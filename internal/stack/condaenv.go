package stack

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/stack/depfile"
)

// addCondaPackages adds those of environment files.
func (f *flattener) addCondaPackages() {
	f.settings.Conda = f.declared.Conda
	for _, spec := range f.found.Conda {
		canonical, err := parseConda(spec.Text)
		if f.declared.From.Text != "" {
			err = errors.New("a stack with from cannot add conda packages; move this to the pip section, or remove it")
		}
		if err != nil {
			f.found.Fail(spec.At, "dependency", err)
			continue
		}
		f.settings.Conda = set.Sorted(f.settings.Conda, []string{canonical})
	}
}

// addCondaVariables adds those of environment files, unless the stack sets them. It leaves out one whose name ends
// like a credential's, since anyone who has an image can read its env.
func (f *flattener) addCondaVariables() {
	if len(f.found.Env) == 0 {
		return
	}
	f.settings.Env = map[string]string{}
	maps.Copy(f.settings.Env, f.declared.Env)
	for _, name := range slices.Sorted(maps.Keys(f.found.Env)) {
		if _, isDeclared := f.declared.Env[name]; isDeclared {
			continue
		}
		value := f.found.Env[name]
		if err := checkEnvName(name); err != nil {
			f.found.Fail(value.At, "variable", err)
		}
		if depfile.IsCredentialVariable(name) {
			f.found.Remark(abi.Warning, value.At, name+" is left out of the image, as it is named like a credential",
				"remove it and set it when you run the image, or put it in the stack's env if anyone may read it")
			continue
		}
		// conda expands no reference in a value.
		f.settings.Env[name] = strings.ReplaceAll(value.Text, "$", "$$")
	}
}
