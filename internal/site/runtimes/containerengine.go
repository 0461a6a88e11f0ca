package runtimes

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/pelletier/go-toml/v2"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/image/oci"
)

// DefinitionVariable is the variable in which a module gives the path of its [Definition].
const DefinitionVariable = "STACKBUILD_EDF"

const environmentOption = "--environment"

// containerEngine returns the entry of CSCS's Container Engine. That is enroot under a modified Pyxis,
// which reads the container from an environment definition file, or EDF.
func containerEngine() Runtime {
	return Runtime{
		Name:        abi.ContainerEngine,
		SrunOption:  environmentOption,
		limits:      enrootLimits,
		InstallForm: oci.Squashfs,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameOfSquashfs(abi.ContainerEngine, reference)
		},
		Command: refuseWithoutSrun,
		SrunArgs: func(container Container) []string {
			option := environmentOption + "=" + launchEDF(container).Path
			return append([]string{option}, container.inside(dropHostLibraryPath)...)
		},
		BeforeSrun:       func(container Container) []string { return container.aroundSrun(`exec "$@"`) },
		Definition:       launchEDF,
		ModuleDefinition: moduleEDF,
	}
}

// refuseWithoutSrun is what a module's command does on the host. It must not call srun itself:
// under the user's srun, each task would then start a world of its own.
func refuseWithoutSrun(Container) []string {
	const advice = `only srun can enter the image here; run: srun ` + environmentOption + `=\$` + DefinitionVariable
	return shell(`echo "`+advice+` $*" >&2`, "exit 2")
}

// A Definition is a file that describes a container to its runtime.
type Definition struct {
	// Path is relative to the directory in which the job starts.
	Path    string `json:"path"`
	Content string `json:"content"`
}

// ShellCommand returns the lines of shell that write the file.
func (d Definition) ShellCommand() string {
	return "cat >" + quote.Shell(d.Path) + " <<'EOF'\n" + d.Content + "EOF"
}

// launchEDF returns the file for a launch line. It is named by its content, so that a line never reads a stale one.
func launchEDF(container Container) Definition {
	// The search paths are left to the line, which sets them for the program alone.
	variables := slices.DeleteFunc(slices.Clone(container.Variables), func(variable string) bool {
		return strings.HasPrefix(variable, "LD_") || strings.HasPrefix(variable, "PATH=")
	})
	content := renderEDF(container, variables)
	return Definition{Path: "./stackbuild-" + digest.FromString(content).Encoded()[:12] + ".toml", Content: content}
}

// moduleEDF returns a file that also does what the scripts of a launch line do.
// It cannot test the host's TMPDIR, so the program uses the container's /tmp.
func moduleEDF(container Container, imageVariables []string) string {
	image := environ.Parse(imageVariables)

	// An empty value unsets a variable, whether it is the host's or the image's.
	variables := []string{noLoginShell}
	for _, name := range append(container.HostOnlyVariables(), "TMPDIR") {
		variables = append(variables, name+"="+image[name])
	}
	variables = append(variables, "LD_LIBRARY_PATH="+environ.JoinPath(container.LibraryPath, image["LD_LIBRARY_PATH"]))
	return renderEDF(container, append(variables, container.programVariables()...))
}

// An edf has the fields of an environment definition file. The engine expands ${NAME} in each as a job starts.
type edf struct {
	Image       string            `toml:"image"`
	Mounts      []string          `toml:"mounts,multiline"`
	Workdir     string            `toml:"workdir"`
	Env         map[string]string `toml:"env,omitempty"`
	Annotations *edfAnnotations   `toml:"annotations,omitempty"`
}

// edfAnnotations switch on the engine's hooks, whose names are dotted keys.
type edfAnnotations struct {
	Com struct {
		Hooks struct {
			NCCL struct {
				Enabled string `toml:"enabled"`
				Variant string `toml:"variant"`
			} `toml:"aws_ofi_nccl"`
		} `toml:"hooks"`
	} `toml:"com"`
}

func renderEDF(container Container, variables []string) string {
	literal := strings.NewReplacer("$", "$$").Replace
	file := edf{
		Image:   literal(container.Image),
		Mounts:  []string{"${PWD}:${PWD}"},
		Workdir: "${PWD}",
		Env:     map[string]string{},
	}
	for _, bind := range container.Binds {
		file.Mounts = append(file.Mounts, literal(bind.longForm()))
	}
	if container.HasNoGPUs {
		file.Env["NVIDIA_VISIBLE_DEVICES"] = "void"
	}
	for name, value := range environ.Parse(variables) {
		file.Env[name] = literal(value)
	}
	if container.NeedsNCCLHook {
		// This variant works with any release of CUDA. The hook switches on the one for Slingshot too.
		file.Annotations = &edfAnnotations{}
		file.Annotations.Com.Hooks.NCCL.Enabled = "true"
		file.Annotations.Com.Hooks.NCCL.Variant = "cuda-dl"
	}

	// Strings and tables of them always encode.
	content, _ := toml.Marshal(file)
	return string(content)
}
