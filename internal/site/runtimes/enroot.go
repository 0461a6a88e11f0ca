package runtimes

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/quote"
	"stackbuild/internal/image/oci"
)

// enrootLimits are those of `enroot start` and of Pyxis together. Pyxis writes its mounts into a shell script.
var enrootLimits = bindLimits{characters: ",:\"\\$`"}

func enroot() Runtime {
	return Runtime{
		Name:        abi.Enroot,
		limits:      enrootLimits,
		InstallForm: oci.Squashfs,
		ImageName: func(reference oci.Reference) (string, string) {
			return nameOfSquashfs(abi.Enroot, reference)
		},
		Command:    enrootCommand,
		SrunArgs:   pyxisArgs,
		BeforeSrun: beforePyxis,
	}
}

func nameOfSquashfs(runtime string, reference oci.Reference) (name, advice string) {
	if reference.Form != oci.Squashfs {
		return imagePlaceholder, runtime + " runs a squashfs: build with --to squashfs:FILE, and check that"
	}
	return absolute(reference).Location, ""
}

// disableGPUHook overrides a CUDA image's request for GPUs. On a node with no driver, enroot's hook would fail.
const disableGPUHook = "export NVIDIA_VISIBLE_DEVICES=void"

// noLoginShell keeps enroot from reading the image's /etc/profile, which would replace the image's PATH.
const noLoginShell = "ENROOT_LOGIN_SHELL=no"

// enrootMountOptions end a mount, which is an fstab entry with colons between its fields.
const enrootMountOptions = ":none:x-create=auto,rbind"

// enrootCommand names every variable, because enroot clears the environment. It passes on the host's /dev.
func enrootCommand(container Container) []string {
	// A module's command also runs on login nodes, whatever the site's compute nodes have.
	gpuStatement := "[ -e /dev/nvidiactl ] || [ -e /proc/driver/nvidia ] || " + disableGPUHook
	if container.HasNoGPUs {
		gpuStatement = disableGPUHook
	}
	const escapeSpaces = `_d=$(printf %s "$_d" | sed "s/ /\\\\040/g")`
	mount := escapeSpaces + " && " + addOption("--mount=$_d:$_d"+enrootMountOptions)

	args := shell(
		container.unsetHostOnly(),
		unsetBrokenTMPDIR,
		exportStartDir+" "+noLoginShell,
		gpuStatement,
		// enroot sets HOME, to a directory that exists in the container, and runs a script of sh's with SHELL.
		forwardVariables("HOME", "SHELL"),
		container.shareDirs(enrootLimits, mount, startDir, tempDir),
		`exec enroot start "$@"`,
	)
	for _, bind := range container.Binds {
		entry := strings.ReplaceAll(bind.Source+":"+bind.Target, " ", `\040`) + enrootMountOptions
		if bind.ReadOnly {
			entry += ",ro"
		}
		args = append(args, "--mount", entry)
	}
	return slices.Concat(args, []string{container.Image}, container.inside(enterStartDir))
}

// pyxisArgs starts the container through Pyxis, Slurm's plugin for enroot, which passes the job's variables on.
func pyxisArgs(container Container) []string {
	inside := container.inside(dropHostLibraryPath, enterStartDir)
	return append([]string{"--container-image=" + container.Image}, inside...)
}

// beforePyxis adds the mounts to srun's options. They are one option, because Slurm hands a plugin only the last.
// TMPDIR is not among them, since the compute nodes may not have the directory that this node has.
func beforePyxis(container Container) []string {
	var mounts []string
	for _, bind := range container.Binds {
		mounts = append(mounts, bind.shortForm())
	}
	return container.aroundSrun(
		exportStartDir,
		"_m="+quote.Shell(strings.Join(mounts, ",")),
		"case ${PWD%/}/ in "+container.unshared(enrootLimits)+`) ;; *) _m=$PWD${_m:+,$_m} ;; esac`,
		"shift",
		`exec srun ${_m:+"--container-mounts=$_m"} "$@"`,
	)
}

// Pyxis passes on the host's LD_LIBRARY_PATH unless the container has one. It cannot be unset on the host, where srun
// may need it, and srun's --export cannot override it. So the container compares its value with a copy of the host's.
const (
	copyHostLibraryPath = `STACKBUILD_HOST_LIBS="$LD_LIBRARY_PATH"`
	dropHostLibraryPath = `[ "$LD_LIBRARY_PATH" != "$STACKBUILD_HOST_LIBS" ] || unset LD_LIBRARY_PATH`
)

// aroundSrun returns the command that goes in front of srun where a plugin starts enroot.
// The last of the statements must start srun, whose command line is their arguments.
func (c Container) aroundSrun(statements ...string) []string {
	prepare := []string{c.unsetHostOnly(), "export " + noLoginShell + " " + copyHostLibraryPath}
	if c.HasNoGPUs {
		prepare = append(prepare, disableGPUHook)
	}
	return shell(append(prepare, statements...)...)
}
