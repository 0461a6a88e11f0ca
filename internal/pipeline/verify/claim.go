package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/buildinfo"
	"stackbuild/internal/compare"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/pipeline/locking"
	"stackbuild/internal/stack"
)

// A claim is what an image says that it was made from. Any field may be empty.
type claim struct {
	cell string
	// version is that of the stackbuild that made the image.
	version string
	// inputHash is empty if the image's format dropped its labels.
	inputHash digest.Digest
	origin    build.Origin
	// lock is origin.Lock, parsed.
	lock lock.Lock
}

// readClaim returns nil for an image that stackbuild did not build.
// It reads the image's files as well as its labels, because some formats drop the labels.
func readClaim(ctx context.Context, given *oci.Image) (*claim, error) {
	origin, err := readOriginIfAny(ctx, given)
	if err != nil {
		return nil, err
	}
	labels := given.Config.Config.Labels
	c := &claim{
		cell:      labels[ocispec.AnnotationTitle],
		version:   labels[build.VersionLabel],
		inputHash: digest.Digest(labels[oci.InputHashLabel]),
		origin:    origin,
	}
	if c.inputHash == "" && origin.Stack == nil {
		return nil, nil
	}

	// A lock that does not parse has been changed, which the comparison will show.
	c.lock, _ = lock.Parse(abi.LockPath, origin.Lock)
	// The lock has one cell. Its name is preferred to the title, which a stack may override.
	for name := range c.lock {
		c.cell = name
	}
	if c.version == "" {
		c.version = writerOf(origin.Lock)
	}
	return c, nil
}

// readOriginIfAny is like build.ReadOrigin, except that a missing file is not an error.
func readOriginIfAny(ctx context.Context, given *oci.Image) (build.Origin, error) {
	lockFile, err := given.ReadFile(ctx, abi.LockPath)
	if err != nil || lockFile == nil {
		return build.Origin{}, err
	}
	stackFile, err := given.ReadFile(ctx, abi.StackPath)
	return build.Origin{Stack: stackFile, Lock: lockFile}, err
}

// writerOf returns the version of stackbuild that wrote a lock file, or "" if the file does not say.
// It decodes that field alone, so that it also works for a lock whose schema is too new to parse.
func writerOf(lockFile []byte) string {
	var header struct {
		Stackbuild string `json:"stackbuild"`
	}
	if err := json.Unmarshal(lockFile, &header); err != nil {
		return ""
	}
	return header.Stackbuild
}

// findCell returns the cell that has the claimed name, or else the only cell, or else the one that has the claimed
// input hash. The hash covers the name, but in a large matrix the name is much cheaper to compare.
func (c *claim) findCell(cells []locking.Cell) (locking.Cell, bool) {
	cells = slices.Concat(cells, c.develCells(cells))
	for _, cell := range cells {
		if cell.Declared.Name == c.cell {
			return cell, true
		}
	}

	if len(cells) > 1 {
		cells = slices.DeleteFunc(cells, func(cell locking.Cell) bool { return cell.Build == nil })
	}
	if len(cells) == 1 {
		return cells[0], true
	}

	for _, cell := range cells {
		spec, err := build.SpecOf(cell)
		if err == nil && spec.InputHash == c.inputHash {
			return cell, true
		}
	}
	return locking.Cell{}, false
}

// develCells returns the further cells to consider if the image may have come from `build --devel`.
func (c *claim) develCells(cells []locking.Cell) []locking.Cell {
	ordinaryName, isDevel := strings.CutSuffix(c.cell, stack.DevelSuffix)
	if !isDevel {
		return nil
	}
	i := slices.IndexFunc(cells, func(cell locking.Cell) bool { return cell.Declared.Name == ordinaryName })
	if i < 0 {
		return nil
	}
	// If the cell can have no devel image, then this image is not one.
	withDevel, _ := locking.WithDevel(cells[i : i+1])
	return withDevel
}

// mismatchWith returns nil unless a rebuild from spec is sure to differ from the image.
func (c *claim) mismatchWith(spec build.Spec) *Mismatch {
	sameFiles := bytes.Equal(c.origin.Stack, spec.Origin.Stack) && bytes.Equal(c.origin.Lock, spec.Origin.Lock)
	sameInputs := c.inputHash == spec.InputHash || c.inputHash == "" && sameFiles
	sameVersion := c.version == buildinfo.Version || c.version == ""
	if sameVersion && sameInputs {
		return nil
	}

	m := &Mismatch{Stack: c.stackChanges(spec), Lock: c.lockChanges(spec)}
	switch {
	case !sameVersion:
		m.Reason = fmt.Sprintf("the image was built by stackbuild %.40s, and this is %s; "+
			"each release makes its own bytes", c.version, buildinfo.Version)
		m.Fix = fmt.Sprintf("verify it with stackbuild %.40s", c.version)
	case sameFiles:
		m.Reason = "the image has this stack and lock but another input hash, " +
			"so a --var or a file that the stack names has changed, or stackbuild's recipes have"
		m.Fix = "pass the --var that it was built with, restore the files that it copies or tests with, " +
			"or use the very stackbuild that built it"
	default:
		m.Reason = "the image was built from another stack or lock"
		m.Fix = "verify it against the stack and lock that `stackbuild inspect --lock` prints, " +
			"saved in place of these and with any --var that it was built with, or build it again from these"
	}
	return m
}

// stackChanges returns nil if the image has no stack file, or the same one as spec.
func (c *claim) stackChanges(spec build.Spec) *compare.Lines {
	if c.origin.Stack == nil {
		return nil
	}
	lines := compare.StackFiles(c.origin.Stack, spec.Origin.Stack)
	if len(lines.Removed) == 0 && len(lines.Added) == 0 {
		return nil
	}
	return &lines
}

// lockChanges returns nil if the image has no readable lock, or the same one as spec.
func (c *claim) lockChanges(spec build.Spec) *compare.Diff {
	if c.lock == nil {
		return nil
	}
	diff := compare.Locks(c.lock, lock.Lock{spec.Name(): spec.Cell.Inputs})
	if diff.Verdict == compare.Same {
		return nil
	}
	return &diff
}
