// Package jobenv reads the environment variables that a job runs with, as given to --env.
//
// A file of variables may hold the output of env, env -0 or export -p (printed.go), with or without a launcher's
// rank labels (ranks.go), or a shell script of assignments (script.go, expand.go). A script is interpreted and
// never run. Whatever cannot be read for certain is an error that names its line.
package jobenv

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/textfile"
)

// Audited lists the variables whose values an audit reads.
var Audited = []string{
	"LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "PWD", "HOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE",
	"MKL_THREADING_LAYER", "KMP_DUPLICATE_LIB_OK", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "BNB_CUDA_VERSION",
	"GLIBC_TUNABLES", abi.NCCLPluginVariable,
}

func isAudited(name string) bool {
	return slices.Contains(Audited, name)
}

// inherited is a placeholder in a job's variable for the value that the audit's target gives it,
// as after PATH=/job:$PATH. No real value can contain this byte.
const inherited = "\x00"

const maxFileSize = 4 << 20

// Read returns the variables of this process if source is "current", and otherwise those in the file at that path.
// Pass the result to [Apply], since a value may extend the target's own.
func Read(source string) (map[string]string, error) {
	if source == "current" {
		variables := environ.Parse(os.Environ())
		variables["PWD"], _ = os.Getwd()
		return variables, nil
	}

	data, err := textfile.Read(source, maxFileSize)
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, errkind.Usage(
			"%s is over the limit of 4 MiB for a file of variables; give one that `env >FILE` wrote", source)
	}
	if err != nil {
		return nil, errkind.Usage(
			"cannot read the variables: %v; give --env current, or a file that `env >FILE` wrote in the job", err)
	}
	return parse(source, data)
}

// Apply returns a target's variables with a job's applied on top. Either map may be nil.
func Apply(job, target map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, target)
	for name, value := range job {
		original := target[name]
		if name == "PATH" && original == "" {
			original = abi.DefaultPath
		}
		if original == "" {
			// An empty entry in a path list would mean the working directory, so its separator goes too.
			value = strings.NewReplacer(":"+inherited, "", inherited+":", "").Replace(value)
		}
		merged[name] = strings.ReplaceAll(value, inherited, original)
	}
	return merged
}

// Replaces reports whether a job gives a variable a value that does not depend on the target's.
func Replaces(job map[string]string, name string) bool {
	value, isSet := job[name]
	return isSet && !strings.Contains(value, inherited)
}
