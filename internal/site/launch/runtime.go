package launch

import "stackbuild/internal/site/runtimes"

// beforeSrun returns what goes in front of an srun whose options end with containerUnderSrun. It is often nil.
func (j Job) beforeSrun() []string {
	runtime := runtimes.Of(j.Site)
	if j.Prefix != "" || runtime.BeforeSrun == nil {
		return nil
	}
	return runtime.BeforeSrun(j.container())
}

// Definition returns the file that must be written before the job starts, or nil if its runtime needs none.
func (j Job) Definition() *runtimes.Definition {
	runtime := runtimes.Of(j.Site)
	if j.Prefix != "" || runtime.Definition == nil {
		return nil
	}
	definition := runtime.Definition(j.container())
	return &definition
}

// ModuleDefinition returns the content of the file with which a module's users start the image, or "" if the
// runtime needs none. imageVariables are those that the image sets, as NAME=VALUE.
func (j Job) ModuleDefinition(imageVariables []string) string {
	runtime := runtimes.Of(j.Site)
	if runtime.ModuleDefinition == nil {
		return ""
	}
	return runtime.ModuleDefinition(j.container(), imageVariables)
}

// moduleSrunOption returns shell text for the option with which srun enters a module's image.
// It is empty if the module's commands do that themselves.
func (j Job) moduleSrunOption() string {
	option := runtimes.Of(j.Site).SrunOption
	if option == "" {
		return ""
	}
	return option + `="$` + runtimes.DefinitionVariable + `"`
}
