package store

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
)

// A Tool is a program that stackbuild runs on the host. It is a list of pinned packages: first the program's own,
// then those of the libraries that it loads. If the first has only a name, the program is taken from the PATH.
type Tool []lock.File

func (t Tool) isPinned() bool {
	return t[0].SHA256 != ""
}

// PackagesOf lists the pinned packages of some tools.
func PackagesOf(tools ...Tool) []lock.File {
	var packages []lock.File
	for _, tool := range tools {
		if len(tool) > 0 && tool.isPinned() {
			packages = append(packages, tool...)
		}
	}
	return packages
}

var hostTools = pinnedTools[platform.Host().String()]

var (
	// Runc runs the steps of a build.
	Runc = hostTools.runc
	// UV resolves wheels.
	UV = hostTools.uv
)

// ToolPackages lists the packages of every tool.
func ToolPackages() []lock.File {
	packages := PackagesOf(hostTools.runc, hostTools.uv, hostTools.micromamba)
	for _, emulator := range hostTools.emulators {
		packages = append(packages, emulator...)
	}
	return packages
}

// Micromamba returns the path of the user's micromamba if there is one, and otherwise that of the pinned one.
func (s *Store) Micromamba(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("micromamba"); err == nil {
		return path, nil
	}
	return s.Tool(ctx, hostTools.micromamba)
}

// Tool returns the path of a tool's program. It installs the tool on first use, and again if its files have changed.
func (s *Store) Tool(ctx context.Context, tool Tool) (string, error) {
	mainPackage := tool[0]
	program := mainPackage.Name
	if !tool.isPinned() {
		return findOnPath(program)
	}

	// runc finds its library by an absolute path, so a state directory that was moved needs a new copy.
	dirName := fmt.Sprintf("%s-%s-%s", mainPackage.Name, mainPackage.Version, s.Home.ID())
	prefix := filepath.Join(s.Home.Tools(), dirName)

	err := atomicfile.EnsureIntactDir(ctx, prefix, func(staging string) error {
		return s.installTool(ctx, tool, prefix, staging)
	})
	// A copy that stackbuild 0.1.0 installed has no checksum, and its packages may have been pruned.
	// Offline it is the only copy there is, so it is used unchecked.
	if err != nil && !errors.Is(err, atomicfile.ErrUnchecked) {
		return "", err
	}

	return filepath.Join(prefix, "bin", program), nil
}

// findOnPath returns the absolute path of a program that the user has installed.
func findOnPath(program string) (string, error) {
	found, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("on %s, stackbuild needs %s on the PATH; install it "+
			"from your distribution or from conda-forge", platform.Host().Title, program)
	}
	return filepath.Abs(found)
}

// installTool writes a tool's files into staging, ready to work once that is renamed to prefix.
func (s *Store) installTool(ctx context.Context, tool Tool, prefix, staging string) error {
	tree := layer.NewTree(s.Home.Scratch())
	defer tree.Close()
	if err := s.unpackTool(ctx, tree, tool, install.Target{Prefix: prefix}); err != nil {
		return err
	}
	return tree.Subtree(prefix).Extract(ctx, staging)
}

// unpackTool downloads a tool's packages, and installs them in a tree.
func (s *Store) unpackTool(ctx context.Context, tree *layer.Tree, tool Tool, target install.Target) error {
	for _, file := range tool {
		download, err := s.Get(ctx, file)
		if err != nil {
			return err
		}
		if err := install.Package(ctx, tree, file, download, target); err != nil {
			return err
		}
	}
	return nil
}
