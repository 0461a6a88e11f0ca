package image

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/squashfs"
)

// Where enroot and Apptainer keep what an OCI image has in its configuration.
const (
	enrootEnvironment  = "/etc/environment"
	apptainerEnvDir    = "/.singularity.d/env"
	apptainerLabels    = "/.singularity.d/labels.json"
	apptainerRunscript = "/.singularity.d/runscript"
)

const (
	maxScriptBytes = 256 << 10
	maxScripts     = 256
)

// UndeterminedVariables returns the variables that the scripts of a SIF file set in a way that cannot be followed,
// each with the script and line. AnyVariable may be among them. The configuration has their values from before that line.
func (i *Image) UndeterminedVariables() (map[string]string, error) {
	if i.filesystem == nil {
		return nil, nil
	}
	env, err := environmentIn(i.filesystem, i.reference.Form)
	if err != nil {
		return nil, err
	}
	return env.undetermined, nil
}

func environmentIn(root *squashfs.FS, form Form) (*environment, error) {
	env := newEnvironment()
	if form == Squashfs {
		lines, err := root.ReadFile(enrootEnvironment, maxScriptBytes)
		if err != nil {
			return nil, err
		}
		env.addLines(string(lines))
	}
	// A squashfs may have been cut out of a SIF file, so it is searched for Apptainer's files too.
	return env, addApptainerScripts(env, root)
}

func settingsIn(root *squashfs.FS, form Form) (settings ocispec.ImageConfig, err error) {
	env, err := environmentIn(root, form)
	if err != nil {
		return settings, err
	}
	settings.Env = env.list()
	runscript, err := root.ReadFile(apptainerRunscript, maxFileBytes)
	if err != nil {
		return settings, err
	} else if runscript != nil {
		settings.Cmd = []string{apptainerRunscript}
	}
	settings.Labels, err = labelsIn(root)
	return settings, err
}

func addApptainerScripts(env *environment, root *squashfs.FS) error {
	names, err := root.List(apptainerEnvDir)
	if err != nil || names == nil {
		return err
	} else if len(names) > maxScripts {
		return damaged("%s holds more than the limit of %d scripts", apptainerEnvDir, maxScripts)
	}
	env.values["PATH"] = cmp.Or(env.values["PATH"], abi.DefaultPath)
	slices.Sort(names)
	for _, name := range names {
		if path.Ext(name) != ".sh" {
			continue
		}
		script, err := root.ReadFile(path.Join(apptainerEnvDir, name), maxScriptBytes)
		if err != nil {
			return err
		}
		env.addScript(path.Join(apptainerEnvDir, name), string(script))
	}
	return nil
}

func labelsIn(root *squashfs.FS) (map[string]string, error) {
	encoded, err := root.ReadFile(apptainerLabels, maxJSONBytes)
	if err != nil || strings.TrimSpace(string(encoded)) == "" {
		return nil, err
	}
	var labels map[string]string
	// A value that is no string is no reason to refuse the image.
	if err := json.Unmarshal(encoded, &labels); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return nil, damaged("its %s is not JSON: %v", apptainerLabels, err)
	}
	return labels, nil
}
