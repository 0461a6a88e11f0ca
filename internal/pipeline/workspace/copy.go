package workspace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/packages/hostfiles"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/stack"
)

// A CopySummary describes the files of a copy block, or of an extension whose source is a directory.
type CopySummary struct {
	// Digest is a hash of the files' names, modes and content. CheckCopy leaves it empty.
	Digest string
	// LeftOut lists the files that were skipped.
	LeftOut hostfiles.LeftOut
}

// CheckCopy reports whether the files can be copied, and which would be skipped, without hashing them.
func (w *Workspace) CheckCopy(ctx context.Context, copied stack.Copy) (CopySummary, error) {
	tree := layer.NewTree(w.Home.Scratch())
	defer tree.Close()

	request := w.copyRequest(copied)
	request.CheckOnly = true
	leftOut, err := addFiles(ctx, tree, copied, request)
	return CopySummary{LeftOut: leftOut}, err
}

// HashCopy hashes the files. It opens only those that have changed since an earlier command read them.
func (w *Workspace) HashCopy(ctx context.Context, copied stack.Copy) (CopySummary, error) {
	tree := layer.NewTree(w.Home.Scratch())
	defer tree.Close()
	return w.hashFiles(ctx, tree, copied, false)
}

// ReadCopy adds the files to tree, which must be empty, and hashes what it has added.
func (w *Workspace) ReadCopy(ctx context.Context, tree *layer.Tree, copied stack.Copy) (CopySummary, error) {
	return w.hashFiles(ctx, tree, copied, true)
}

func (w *Workspace) hashFiles(
	ctx context.Context, tree *layer.Tree, copied stack.Copy, keepContent bool,
) (CopySummary, error) {
	// A wrong path can only cause a miss, as each record names its file.
	source, _ := filepath.Abs(copied.Path)
	key := statedir.ResultKey("file-hashes", fmt.Sprintf("%q %q %q", source, copied.Exclude, copied.Include))
	var records []byte
	w.Home.CacheGet(key, &records)

	request := w.copyRequest(copied)
	request.Hasher = hostfiles.NewHasher(records, keepContent)
	leftOut, err := addFiles(ctx, tree, copied, request)
	if err != nil {
		return CopySummary{}, err
	}
	if records, ok := request.Hasher.Records(); ok {
		// Without the entry, the files are only hashed once more.
		_ = w.Home.CachePut(key, records)
	}
	return CopySummary{Digest: request.Hasher.Digest(tree), LeftOut: leftOut}, nil
}

// AddCopy adds the files to tree.
func (w *Workspace) AddCopy(ctx context.Context, tree *layer.Tree, copied stack.Copy) error {
	_, err := addFiles(ctx, tree, copied, w.copyRequest(copied))
	return err
}

func (w *Workspace) copyRequest(copied stack.Copy) hostfiles.Request {
	return hostfiles.Request{
		Path:     copied.Path,
		To:       copied.To,
		StackDir: copied.StackDir,
		Exclude:  copied.Exclude,
		Include:  copied.Include,
		Outputs:  w.options.Outputs,
		StateDir: w.Home.String(),
	}
}

// addFiles selects the files by request, unless they come from a bundle, for which they were selected already.
func addFiles(
	ctx context.Context, tree *layer.Tree, copied stack.Copy, request hostfiles.Request,
) (hostfiles.LeftOut, error) {
	addAll := hostfiles.AddAll
	if request.Hasher != nil {
		addAll = request.Hasher.AddAll
	}

	var leftOut hostfiles.LeftOut
	var err error
	switch {
	case copied.Preselected:
		err = addAll(ctx, tree, copied.Path, copied.To, nil)
	case copied.Packed:
		err = addAll(ctx, tree, copied.Path, copied.To, copied.Exclude)
	default:
		leftOut, err = hostfiles.Copy(ctx, tree, request)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, errkind.Usage("%s: cannot copy %s: %w", copied.Location, copied.Source, err)
	}
	return leftOut, err
}

func hashTree(ctx context.Context, tree *layer.Tree) (string, error) {
	digester := digest.SHA256.Digester()
	if err := tree.WriteTar(ctx, digester.Hash()); err != nil {
		return "", err
	}
	return digester.Digest().String(), nil
}
