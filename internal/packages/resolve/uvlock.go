package resolve

import (
	"context"
	"errors"
	"os"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/process"
	"stackbuild/internal/packages/store"
)

// ExportUVLock has uv convert the part of a project's uv.lock that some extras and groups need to a pylock.toml.
// It uses no network, changes no file, and runs none of the project's code.
//
// The local packages that it needs are listed as directories, whose paths start from dir.
func ExportUVLock(ctx context.Context, downloads *store.Store, dir string, extras, groups []string) ([]byte, error) {
	backend := newHostBackend(downloads)
	scratch, err := backend.tempDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// An export covers every Python, so the version does not matter.
	python, err := writeInertPython(scratch, "3.12.0")
	if err != nil {
		return nil, err
	}

	args := []string{
		"export", "--directory", dir, "--frozen", "--offline", "--no-config", "--python", python,
		"--format", "pylock.toml", "--no-header", "--no-default-groups",
	}
	for _, extra := range extras {
		args = append(args, "--extra="+extra)
	}
	for _, group := range groups {
		args = append(args, "--group="+group)
	}

	output, err := backend.runUV(ctx, args)
	if failure, exited := errors.AsType[*process.Failure](err); exited {
		return nil, errkind.Usage("uv cannot export the uv.lock of %s: %s; "+
			"check the extras and groups, or run `uv lock` there", dir, uvMessage(failure))
	}
	return output, err
}
