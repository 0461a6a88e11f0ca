package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/set"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/pipeline/verify"
	"stackbuild/internal/stack"
)

// A VerifyRequest asks whether an image is what a stack file and its lock build.
type VerifyRequest struct {
	StackFile string
	// Variables and CellGlobs are as in Stacks.
	Variables []string
	CellGlobs []string
	// Image is the image as the command line names it.
	Image string
}

// Verify builds an image's cell again, from its lock and with no cache, and compares the two images.
func Verify(ctx context.Context, env Environment, request VerifyRequest) (verify.Verification, error) {
	s, err := openSession(ctx, env, nil)
	if err != nil {
		return verify.Verification{}, err
	}
	defer s.close()

	stacks := Stacks{
		Paths:     []string{request.StackFile},
		Variables: request.Variables,
		CellGlobs: request.CellGlobs,
		Locked:    true,
	}
	planned, err := s.planStacks(ctx, stacks, locking.Options{Measure: true, RereadFiles: true})
	if _, isStale := errors.AsType[locking.StaleError](err); isStale {
		return verify.Verification{}, explainStaleLock(request.StackFile, err)
	}
	if err != nil {
		return verify.Verification{}, err
	}

	given, err := openImageToVerify(ctx, env, request.Image, planned.cells)
	if err != nil {
		return verify.Verification{}, err
	}
	defer given.Close()

	verifier := verify.Verifier{Workspace: s.workspace, Builders: s.builders, Progress: env.Progress}
	return verifier.Verify(ctx, planned.cells, given)
}

// explainStaleLock rewords an error that speaks of --locked, a flag that the user of verify did not give.
func explainStaleLock(stackFile string, err error) error {
	lockPath := stack.File{Path: stackFile}.LockPath()
	if _, statErr := os.Stat(lockPath); errors.Is(statErr, fs.ErrNotExist) {
		return errkind.Usage("%s does not exist, and verify builds from a lock; "+
			"restore it, or take the one that `stackbuild inspect --lock` prints", lockPath)
	}
	return fmt.Errorf("verify builds as with --locked: %w", err)
}

// openImageToVerify opens the image for the platform of some cells. It refuses an index that has one for several of
// them, since only one would be verified.
func openImageToVerify(ctx context.Context, env Environment, name string, cells []Cell) (*oci.Image, error) {
	var platforms []platform.Name
	for _, cell := range cells {
		platforms = append(platforms, cell.Declared.Platform)
	}
	platforms = set.Sorted(platforms)
	open := func(preferred platform.Name) (*oci.Image, error) {
		env.Access.Platform.Preferred = preferred.Get()
		return openImage(ctx, env.Access, name, env.Home.Scratch())
	}

	given, err := open(platforms[0])
	if err != nil {
		return nil, err
	}
	for _, each := range platforms[1:] {
		other, err := open(each)
		if err == nil {
			other.Close()
			if other.Descriptor.Digest != given.Descriptor.Digest {
				err = errkind.Usage("%s has an image for each of several platforms; verify each, with --cell", name)
			}
		}
		if err != nil {
			given.Close()
			return nil, err
		}
	}
	return given, nil
}
