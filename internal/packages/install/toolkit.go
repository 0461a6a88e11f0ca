package install

import (
	"archive/tar"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/image/layer"
)

// unusedToolkitFiles matches the parts of a CUDA toolkit that no compile of Horovod uses. They are most of its size.
var unusedToolkitFiles = regexp.MustCompile(
	`^/(nsight|libnvvp|libnsight|doc/|samples/|extras/|compute-sanitizer/|gds)|` +
		`/lib(64)?/lib(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|npp|nvblas|nvgraph|nvjpeg|nvJitLink|nvrtc)` +
		`[^/]*$`)

var errNoNVCC = errors.New("it has no bin/nvcc")

// AddToolkit adds what a compile needs from a CUDA toolkit on the host to a tree, with the toolkit's top at /.
func AddToolkit(ctx context.Context, tree *layer.Tree, dir string) error {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	root, err = filepath.Abs(root)
	if err != nil {
		return err
	}
	if prefix, found := debianPrefix(root); found {
		return addDebianToolkit(ctx, tree, prefix)
	}

	// Check these first, because walking a wrong directory would take a long time.
	if !exists(filepath.Join(root, "bin/nvcc")) {
		return errNoNVCC
	}
	if exists(filepath.Join(root, "bin/env")) && !exists(filepath.Join(root, "nvvm")) {
		return errors.New("it holds a whole system, in which the toolkit is not laid out as in Debian and Ubuntu")
	}

	return filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(file, root)
		if entry.IsDir() || unusedToolkitFiles.MatchString(name) {
			return nil
		}
		return addToolkitFile(ctx, tree, root, file, name)
	})
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// has reports whether a path leads to a file of a toolkit.
func has(toolkit *layer.Tree, name string) bool {
	_, found := toolkit.Get(toolkit.Resolve(name))
	return found
}

// addToolkitFile adds a file or symlink of the toolkit at root. A symlink within the toolkit stays a symlink.
// One that leaves it would be broken in the build, so its target is copied. One that is already broken is skipped.
func addToolkitFile(ctx context.Context, tree *layer.Tree, root, file, name string) error {
	target, err := filepath.EvalSymlinks(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if target != file && strings.HasPrefix(target, root+"/") {
		relative, err := filepath.Rel(filepath.Dir(file), target)
		if err != nil {
			return err
		}
		tree.PutLink(name, relative)
		return nil
	}
	return copyHostFile(ctx, tree, target, name)
}

// copyHostFile adds the content of a regular file, or of a symlink to one. It skips anything else.
func copyHostFile(ctx context.Context, tree *layer.Tree, file, name string) error {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	return tree.PutFile(name, int64(info.Mode().Perm()), layer.Interruptible(ctx, content))
}

// FindToolkit returns what a compile needs from the CUDA toolkit in an image, with the toolkit's top at /.
// The result is valid until the image's tree is closed.
func FindToolkit(image *layer.Tree) (*layer.Tree, error) {
	root, found := toolkitRoot(image)
	if !found {
		for _, name := range image.Paths() {
			if prefix, isCompiler := strings.CutSuffix(name, "/"+debianPrivateDir+"/bin/nvcc"); isCompiler {
				return findDebianToolkit(image, prefix)
			}
		}
		return nil, errNoNVCC
	}
	toolkit := image.Subtree(root)
	for _, name := range toolkit.Paths() {
		if unusedToolkitFiles.MatchString(name) {
			toolkit.Remove(name)
		}
	}

	// CUDA 10.1 and 10.2 keep the headers of cuBLAS outside the toolkit.
	for _, name := range image.Paths() {
		entry, _ := image.Get(name)
		if strings.HasPrefix(name, "/usr/include/cublas") && entry.Type == tar.TypeReg {
			toolkit.Put(path.Join(toolkit.Resolve("/include"), path.Base(name)), entry)
		}
	}
	return toolkit, nil
}

// toolkitRoot returns the directory of an image that holds the CUDA compiler.
// Of several, it prefers the one that /usr/local/cuda points to, and otherwise the last by name.
func toolkitRoot(image *layer.Tree) (string, bool) {
	var roots []string
	for _, name := range image.Paths() {
		if root, isCompiler := strings.CutSuffix(name, "/nvvm/bin/cicc"); isCompiler {
			roots = append(roots, root)
		}
	}
	if len(roots) == 0 {
		return "", false
	}
	if preferred := image.Resolve("/usr/local/cuda"); slices.Contains(roots, preferred) {
		return preferred, true
	}
	return roots[len(roots)-1], true
}
