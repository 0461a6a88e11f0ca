package runtimes

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

func apptainer() Runtime {
	return apptainerNamed(abi.Apptainer)
}

// singularity returns the entry of Apptainer's ancestor, which takes the same command line.
func singularity() Runtime {
	runtime := apptainerNamed(abi.Singularity)
	runtime.ProvidedBy = abi.Apptainer
	return runtime
}

func apptainerNamed(program string) Runtime {
	command := func(container Container) []string {
		return apptainerCommand(program, container)
	}
	return Runtime{
		Name:        program,
		InstallForm: oci.SIF,
		ImageName: func(reference oci.Reference) (string, string) {
			return apptainerImageName(program, reference)
		},
		Command:  command,
		SrunArgs: command,
	}
}

func apptainerImageName(program string, reference oci.Reference) (name, advice string) {
	switch reference.Form {
	case oci.SIF, oci.Squashfs:
		return absolute(reference).Location, ""
	case oci.Registry:
		return reference.String(), "each rank would convert the image as it starts, which Apptainer before 1.4 " +
			"cannot do with zstd layers: build with --to sif:FILE, or use `stackbuild pin --install`"
	default:
		// Releases of Apptainer disagree on how to name an image in a layout or an archive.
		return imagePlaceholder, program + " runs a SIF file: build with --to sif:FILE, and check that"
	}
}

// cleanEnvironmentSwitches make the runtime drop the launcher's variables, so they must be unset.
// Apptainer reads Singularity's switches too, and may be installed under Singularity's name.
var cleanEnvironmentSwitches = []string{
	"APPTAINER_CLEANENV", "SINGULARITY_CLEANENV",
	"APPTAINER_COMPAT", "SINGULARITY_COMPAT",
	"APPTAINER_CONTAINALL", "SINGULARITY_CONTAINALL",
}

// apptainerBindLimits are those of --bind, and the directories that the runtime mounts by itself.
// The --mount option can quote any character, but older releases lack it.
var apptainerBindLimits = bindLimits{characters: `,:"\`, prefixes: []string{"/tmp/", "/var/tmp/"}}

// apptainerCommand leaves the start directory, the home directory, /tmp and the devices to the runtime.
func apptainerCommand(program string, container Container) []string {
	unmountable := strings.Join(container.unmountable(apptainerBindLimits), "|")
	args := shell(
		container.unsetHostOnly(cleanEnvironmentSwitches...),
		unsetBrokenTMPDIR,
		// An unset TMPDIR gives a lone slash.
		"case $TMPDIR/ in /|"+unmountable+") ;; *) "+addOption("--bind=$TMPDIR")+" ;; esac",
		"exec "+program+` exec "$@"`,
	)
	if container.NeedsGPUs {
		args = append(args, "--nv")
	}
	for _, bind := range container.Binds {
		if strings.ContainsAny(bind.Source+bind.Target, apptainerBindLimits.characters) {
			args = append(args, "--mount", bind.mountForm())
		} else {
			args = append(args, "--bind", bind.shortForm())
		}
	}
	return slices.Concat(args, []string{container.Image}, container.inside())
}
