package pipeline

import (
	"maps"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/image"
	"stackbuild/internal/rules"
)

// imageConfig returns the settings that a cell's image has. baseUser is the user of the image that it is built on, if any.
func imageConfig(cell Cell, env []string, baseUser string, manifest abi.Manifest, annotations map[string]string) ocispec.ImageConfig {
	labels := standardLabels(cell.Declared.Name, manifest)
	maps.Copy(labels, cell.Declared.Labels)
	maps.Copy(labels, annotations)
	config := ocispec.ImageConfig{Env: env, Cmd: []string{defaultCommand}, Labels: labels}
	if baseUser != image.RootUser {
		config.User = baseUser
	}
	return config
}

// unknownUserFindings warns if the stored copy of a base does not say which user it runs as, and it could not be pulled.
func unknownUserFindings(cell Cell, baseUser string) []abi.Finding {
	if cell.Declared.Base == "" || baseUser != "" {
		return nil
	}
	return []abi.Finding{rules.NotJudged(abi.Warning,
		"the stored copy of "+cell.Declared.Base+" does not say which user it runs as, so the image runs as root",
		"build once with --no-cache and without --offline, or make the bundle again")}
}
