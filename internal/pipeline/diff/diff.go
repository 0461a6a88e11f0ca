// Package diff reads the two operands of `stackbuild diff`, each an image or a lock, and has package compare say what
// changed between them.
package diff

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/compare"
	"stackbuild/internal/image"
	"stackbuild/internal/lock"
)

// A Request names two images or locks.
type Request struct {
	Before string
	After  string
	// Access says how to reach registries and containerd.
	Access image.Access
	// Scratch returns the directory for temporary files. It is called only if one is needed.
	Scratch func() string
	// OnAudit is called when an audit starts, and the function that it returns when the audit ends.
	OnAudit func() (done func())
}

// Diff compares two images by their files. If either operand is a lock, it compares locks, and takes the other lock
// out of the image.
func Diff(ctx context.Context, request Request) (compare.Diff, error) {
	layers := targets.KnownLayers{}
	before, err := request.readOperand(ctx, request.Before, layers)
	if err != nil {
		return compare.Diff{}, err
	}
	after, err := request.readOperand(ctx, request.After, layers)
	if err != nil {
		return compare.Diff{}, err
	}

	switch {
	case before.image != nil && after.image != nil:
		return compare.Images(*before.image, *after.image), nil
	case before.image != nil:
		cell, err := after.cellOf(before)
		if err != nil {
			return compare.Diff{}, err
		}
		return withNoteAbout(before, compare.Locks(before.lock, cell)), nil
	case after.image != nil:
		cell, err := before.cellOf(after)
		if err != nil {
			return compare.Diff{}, err
		}
		return withNoteAbout(after, compare.Locks(cell, after.lock)), nil
	default:
		return compare.Locks(before.lock, after.lock), nil
	}
}

// Fails reports whether a diff should fail the command: it breaks the ABI, or may do so and that is not allowed.
func Fails(diff compare.Diff, allowUnknown bool) bool {
	return diff.Verdict == compare.Breaking || diff.Verdict == compare.Unknown && !allowUnknown
}

func withNoteAbout(img operand, diff compare.Diff) compare.Diff {
	note := "the lock was compared with the one inside " + img.name + ", and not with its files"
	diff.Notes = append(diff.Notes, note)
	return diff
}

// An operand is a lock, or an image together with the lock that it may hold.
type operand struct {
	name string
	lock lock.Lock
	// image is nil for a lock.
	image *compare.Contents
}

// cellOf narrows a lock to the cell that an image was built as. A lock of one cell is used whatever that is named.
func (o operand) cellOf(img operand) (lock.Lock, error) {
	if len(img.lock) != 1 {
		return nil, errkind.Usage("%s is a lock, and the image %s holds none to compare it with; "+
			"build the stack, and compare the two images", o.name, img.name)
	}

	cell := slices.Collect(maps.Keys(img.lock))[0]
	if inputs := o.lock[cell]; inputs != nil {
		return lock.Lock{cell: inputs}, nil
	}
	if len(o.lock) > 1 {
		return nil, errkind.Usage("%s was built as %.200q, and %s has no such cell; "+
			"compare it with an image of the cell that you mean", img.name, cell, o.name)
	}
	return o.lock, nil
}

func (r Request) readOperand(ctx context.Context, name string, layers targets.KnownLayers) (operand, error) {
	info, statErr := os.Stat(name)
	exists := statErr == nil
	isDir := exists && info.IsDir()

	switch {
	case strings.HasSuffix(name, ".hcl") && !isDir:
		lockName := strings.TrimSuffix(name, ".hcl") + ".lock.json"
		return operand{}, errkind.Usage("%s is a stack file; give its lock, %s", name, lockName)
	case strings.HasSuffix(name, ".json") && !exists:
		return operand{}, errkind.Usage("cannot read the lock: %v; `stackbuild lock` writes one", statErr)
	case exists && isLock(name, info):
		return readLock(name)
	default:
		return r.readImage(ctx, name, layers)
	}
}

func readLock(name string) (operand, error) {
	locked, err := lock.Read(name)
	if err != nil {
		return operand{}, err
	}
	if len(locked) == 0 {
		return operand{}, errkind.Usage("%s has no cells, so it is not a lock; give a NAME.lock.json", name)
	}
	return operand{name: name, lock: locked}, nil
}

func (r Request) readImage(ctx context.Context, name string, layers targets.KnownLayers) (operand, error) {
	done := r.OnAudit()
	defer done()
	audited, err := targets.Audit(ctx, name, targets.Options{Access: r.Access, Scratch: r.Scratch, KnownLayers: layers})
	if err != nil {
		return operand{}, err
	}

	// The lock says more about its own packages than the inventory does.
	packages := slices.DeleteFunc(audited.Inventory, func(pkg abi.Package) bool { return pkg.Path == abi.LockPath })
	contents := compare.Contents{Manifest: audited.Manifest, Packages: packages}
	for _, onlyCell := range audited.Lock {
		contents.Lock = onlyCell
	}
	return operand{name: name, lock: audited.Lock, image: &contents}, nil
}

// isLock tells a JSON file from the archives that hold images.
// A pipe is taken for a lock, because it cannot be read twice and no image can be read from one.
func isLock(name string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return info.Mode()&fs.ModeNamedPipe != 0
	}
	if strings.HasSuffix(name, ".json") {
		return true
	}

	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	decoded := transform.NewReader(io.LimitReader(file, 512), unicode.BOMOverride(transform.Nop))
	start, _ := io.ReadAll(decoded) // What was read before an error is enough.
	return bytes.HasPrefix(bytes.TrimSpace(start), []byte("{"))
}
