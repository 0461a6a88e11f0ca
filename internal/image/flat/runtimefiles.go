package flat

import (
	"archive/tar"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"mvdan.cc/sh/v3/syntax"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/shellenv"
	"stackbuild/internal/image/squashfs"
)

var (
	//go:embed apptainer/action.sh
	actionScript string
	//go:embed apptainer/99-base.sh
	baseScript string
)

// A runtimeFile is a file or directory that is added to a flat image for its runtime.
type runtimeFile struct {
	path    string
	isDir   bool
	mode    int64
	content string
	// onlyIfMissing leaves alone whatever the image has at that path.
	onlyIfMissing bool
}

// mountPoints have to exist, since a runtime with no overlay can mount only on what is there.
var mountPoints = []runtimeFile{
	{path: "/dev", isDir: true, mode: 0o755, onlyIfMissing: true},
	{path: "/proc", isDir: true, mode: 0o755, onlyIfMissing: true},
	{path: "/sys", isDir: true, mode: 0o755, onlyIfMissing: true},
	{path: "/home", isDir: true, mode: 0o755, onlyIfMissing: true},
	{path: "/root", isDir: true, mode: 0o700, onlyIfMissing: true},
	{path: "/tmp", isDir: true, mode: 0o1777, onlyIfMissing: true},
	{path: "/var/tmp", isDir: true, mode: 0o1777, onlyIfMissing: true},
	{path: "/etc/hosts", mode: 0o644, onlyIfMissing: true},
	{path: "/etc/resolv.conf", mode: 0o644, onlyIfMissing: true},
}

// RuntimeFiles returns the content, by path, of the files that stackbuild adds when it writes an image in a flat form.
// It leaves out the empty ones.
func RuntimeFiles(config ocispec.Image, form oci.Form) (map[string]string, error) {
	files, err := runtimeFilesFor(&oci.Image{Config: config}, form)
	if err != nil {
		return nil, err
	}
	contents := map[string]string{}
	for _, file := range files {
		if file.content != "" {
			contents[file.path] = file.content
		}
	}
	return contents, nil
}

// addRuntimeFiles adds the files in which a runtime looks for what an OCI image has in its configuration.
// They count as part of the top layer.
func (r mergedRoot) addRuntimeFiles(image *oci.Image, form oci.Form) error {
	files, err := runtimeFilesFor(image, form)
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.onlyIfMissing && r.tree.Lookup(file.path) != nil {
			continue
		}
		info := squashfs.File{Mode: file.mode, ModTime: layer.Epoch}
		member := layer.Member[squashfs.File]{Path: file.path, Type: tar.TypeDir, Value: info}
		if !file.isDir {
			member.Type = tar.TypeReg
			member.Value.Content, err = r.writer.AddContent(strings.NewReader(file.content), int64(len(file.content)))
			if err != nil {
				return err
			}
		}
		if err := r.tree.Add(member); err != nil {
			return oci.Corruptf("%w", err)
		}
	}
	return nil
}

func runtimeFilesFor(image *oci.Image, form oci.Form) ([]runtimeFile, error) {
	labels, err := json.MarshalIndent(labelsOf(image), "", "\t")
	if err != nil {
		return nil, err
	}
	files := []runtimeFile{{path: apptainerLabels, mode: 0o644, content: string(labels) + "\n"}}
	files = append(files, mountPoints...)

	config := image.Config.Config
	if form == oci.SIF {
		return append(files, apptainerFiles(config)...), nil
	}
	environment, err := enrootEnvironmentLines(config)
	if err != nil {
		return nil, err
	}
	return append(files,
		runtimeFile{path: enrootEnvironment, mode: 0o644, content: environment},
		runtimeFile{path: enrootCommand, mode: 0o755, content: commandScript(config)},
	), nil
}

func apptainerFiles(config ocispec.ImageConfig) []runtimeFile {
	// An image that was cut out of a SIF file has a runscript of its own, which is its command.
	hasRunscript := slices.Contains(config.Cmd, apptainerRunscript)
	files := []runtimeFile{
		{path: apptainerVariables, mode: 0o755, content: variablesScript(config)},
		{path: apptainerBase, mode: 0o755, content: baseScript},
		{path: apptainerLibs, isDir: true, mode: 0o755, onlyIfMissing: true},
		{path: apptainerRunscript, mode: 0o755, content: commandScript(config), onlyIfMissing: hasRunscript},
	}
	for _, action := range []string{"exec", "run", "shell", "start", "test"} {
		actionPath := path.Join(apptainerActions, action)
		files = append(files, runtimeFile{path: actionPath, mode: 0o755, content: actionScript})
	}
	return files
}

func enrootEnvironmentLines(config ocispec.ImageConfig) (string, error) {
	var lines strings.Builder
	for _, variable := range shellVariables(config) {
		name, value, _ := strings.Cut(variable, "=")
		if strings.Contains(value, "\n") {
			return "", errkind.Usage("the image's variable %s has a line break, which enroot's %s cannot hold; "+
				"take it out, or write a sif:", name, enrootEnvironment)
		}
		// One pair of quotes is removed when the file is read.
		if shellenv.IsQuoted(value) {
			value = `"` + value + `"`
		}
		fmt.Fprintf(&lines, "%s=%s\n", name, value)
	}
	return lines.String(), nil
}

// labelsOf returns the labels of an image's flat copy: its own, its ABI manifest, and a record of its origin.
func labelsOf(image *oci.Image) map[string]string {
	labels := map[string]string{}
	if manifest := image.Manifest.Annotations[abi.ManifestLabel]; manifest != "" {
		labels[abi.ManifestLabel] = manifest
	}
	maps.Copy(labels, image.Config.Config.Labels)
	labels[oci.SourceDigestLabel] = image.Descriptor.Digest.String()
	// Encoding lists of strings cannot fail.
	lineage, _ := json.Marshal(image.Lineage())
	labels[oci.LineageLabel] = string(lineage)
	return labels
}

// shellVariables returns those of an image's variables that a shell can set. It adds a PATH if there is none.
func shellVariables(config ocispec.ImageConfig) []string {
	var variables []string
	hasPath := false
	for _, variable := range config.Env {
		name, _, assigns := strings.Cut(variable, "=")
		if !assigns || !syntax.ValidName(name) {
			continue
		}
		variables = append(variables, variable)
		if name == "PATH" {
			hasPath = true
		}
	}
	if !hasPath {
		variables = append(variables, "PATH="+abi.DefaultPath)
	}
	return variables
}

// variablesScript returns a script that exports an image's variables.
func variablesScript(config ocispec.ImageConfig) string {
	var script strings.Builder
	script.WriteString("#!/bin/sh\n")
	for _, variable := range shellVariables(config) {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&script, "export %s=%s\n", name, quoteWords(value))
	}
	return script.String()
}

// commandScript returns a script that starts an image as Docker does:
// its arguments replace the command, and follow the entry point.
func commandScript(config ocispec.ImageConfig) string {
	command := config.Cmd
	if len(config.Entrypoint) == 0 && len(command) == 0 {
		command = []string{"/bin/sh"}
	}
	return fmt.Sprintf("#!/bin/sh\n[ $# -gt 0 ] || set -- %s\nexec %s \"$@\"\n",
		quoteWords(command...), quoteWords(config.Entrypoint...))
}

// quoteWords quotes every word for a shell. Its exact output is part of the bytes of a flat image.
func quoteWords(words ...string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'"'"'`)+"'")
	}
	return strings.Join(quoted, " ")
}
