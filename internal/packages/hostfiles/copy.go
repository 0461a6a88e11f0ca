// Package hostfiles reads files of the host into a layer.
//
// [Copy] reads those of a copy block or of a package's directory. It leaves out what the project ignores
// (filter.go, gitignore.go), environments and caches (tools.go) and what stackbuild itself wrote (outputs.go), refuses
// credentials (credentials.go), and makes sure that symlinks work in the image (links.go). [AddAll] takes a directory
// as it is.
//
// It imports none of its sibling packages. Package index uses it to archive a git checkout.
package hostfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"stackbuild/internal/image/layer"
)

// A Request names a file or a directory, and says which of its files to take.
type Request struct {
	// Path is on the host.
	Path string
	// To is where its content goes in the layer.
	To string
	// StackDir is the directory of the stack file.
	StackDir string
	// Exclude and Include are patterns as in a .dockerignore. Include overrides the ignore files, but not Exclude.
	Exclude, Include []string
	// Outputs are the paths, or filepath.Match patterns, that this command writes.
	Outputs []string
	// StateDir is stackbuild's state directory, which CI jobs often keep inside the project.
	StateDir string
	// CheckOnly finds what would be left out or refused, and adds no file to the layer.
	CheckOnly bool
	// Visit, if set, is called with the relative path of each file and symlink that is taken from a directory.
	Visit func(relative string)
}

// A file is an entry of the directory that is being copied.
type file struct {
	// host is its absolute path, with no symlink in its directories.
	host string
	// relative is its path under the copied directory.
	relative string
	mode     fs.FileMode
}

// A copier holds the state of one Copy.
type copier struct {
	tree *layer.Tree
	// root is the copied directory, with its links resolved.
	root      string
	to        string
	filter    *filter
	leftOut   LeftOut
	checkOnly bool
	visit     func(relative string)
	// entered holds the directories that are being read, to detect a cycle of links.
	entered []string
	// credentials lists the files that look like credentials, so that one error can name them all.
	credentials []string
	// files counts the files and symlinks that were copied.
	files int
	// tally limits the number of entries that are visited.
	tally layer.Tally
}

// Copy adds a file as request.To, or a directory's content under it, and says what it left out.
func Copy(ctx context.Context, tree *layer.Tree, request Request) (LeftOut, error) {
	root, err := realPath(request.Path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		// The stack names this file itself, so there is nothing to leave out or refuse.
		if request.CheckOnly {
			return nil, nil
		}
		return nil, addEntry(ctx, tree, root, request.To, info.Mode())
	}

	filter, err := newFilter(root, request)
	if err != nil {
		return nil, err
	}
	// The stack names the directory, so it is copied even if these rules ignore it.
	rules, _, err := rulesAbove(filter.topOfIgnoreRules(root), root, true)
	if err != nil {
		return nil, err
	}
	c := &copier{
		tree: tree, root: root, to: request.To, filter: filter, checkOnly: request.CheckOnly, visit: request.Visit,
	}
	tree.PutDir(request.To, 0o755)
	if _, err := c.copyChildren(ctx, file{host: root, relative: "."}, rules, kept); err != nil {
		return nil, err
	}

	if len(c.credentials) > 0 {
		return nil, credentialsError(c.credentials)
	}
	ignored := cmp.Or(c.leftOut.find(gitignored), c.leftOut.find(dockerignored))
	if c.files == 0 && ignored != nil {
		return nil, fmt.Errorf("a %s lists every file in it; name those to copy, as in include = [%q]",
			ignored.Reason, ignored.Example)
	}
	return c.leftOut, nil
}

// realPath returns an absolute path with no symlinks.
func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// copyChildren copies a directory's entries, and reports whether the directory itself belongs in the layer.
// One that holds only ignored files and build outputs does not, since a fresh checkout would not have it.
//
// A directory that is left out is still read if an include pattern may match something in it.
// inherited is then the reason why it is left out, and otherwise kept.
func (c *copier) copyChildren(ctx context.Context, dir file, rules gitRules, inherited Reason) (bool, error) {
	if slices.Contains(c.entered, dir.host) {
		return false, fmt.Errorf("the link %s leads to a directory that holds it; add it to exclude", dir.relative)
	}
	c.entered = append(c.entered, dir.host)
	defer func() { c.entered = c.entered[:len(c.entered)-1] }()

	entries, err := os.ReadDir(dir.host)
	if err != nil {
		return false, err
	}
	rules, err = rules.withDirectory(dir.host)
	if err != nil {
		return false, err
	}

	written := writtenByStackbuild(dir.host, entries)
	belongs := len(entries) == 0 && !c.filter.leadsToOutput(dir.host)
	for _, entry := range entries {
		child := file{
			host:     filepath.Join(dir.host, entry.Name()),
			relative: path.Join(dir.relative, entry.Name()),
			mode:     entry.Type(),
		}
		reason := c.filter.reasonToLeaveOut(child, rules, inherited, written[entry.Name()])
		added, err := c.copyEntry(ctx, child, rules, reason)
		if err != nil {
			return false, err
		}
		inFreshCheckout := inherited == kept && reason.isInCheckout()
		belongs = belongs || added || inFreshCheckout
	}
	return belongs, nil
}

// copyEntry copies one entry or records why it is left out, and reports whether it added anything to the layer.
func (c *copier) copyEntry(ctx context.Context, f file, rules gitRules, reason Reason) (added bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if err := c.tally.Add(0); err != nil {
		return false, err
	}

	isLink := f.mode == fs.ModeSymlink
	mayHoldFiles := f.mode.IsDir() || isLink
	worthVisiting := reason == kept || (mayHoldFiles && c.filter.mayKeepUnder(f, reason))
	if !worthVisiting {
		c.leftOut.add(reason, f)
		return false, nil
	}

	switch {
	case isLink:
		return c.copyLink(ctx, f, reason)
	case f.mode.IsDir():
		return c.copyDirectory(ctx, f, rules, reason)
	case f.mode.IsRegular():
		return true, c.copyFile(ctx, f)
	}
	// A socket or a device has no content to copy.
	return false, nil
}

// copyDirectory copies a subdirectory. One that has a reason to be left out is added only if a file in it is included.
func (c *copier) copyDirectory(ctx context.Context, dir file, rules gitRules, reason Reason) (added bool, err error) {
	filesBefore := c.files
	belongs, err := c.copyChildren(ctx, dir, rules, reason)
	if reason != kept {
		belongs = c.files > filesBefore
		// Nothing was wanted from it so far, so it need not be readable.
		if !belongs && errors.Is(err, fs.ErrPermission) {
			c.leftOut.add(reason, dir)
			return false, nil
		}
	}
	if err != nil || !belongs {
		return false, err
	}
	return true, addEntry(ctx, c.tree, dir.host, path.Join(c.to, dir.relative), dir.mode)
}

// take records that a file or a symlink is copied.
func (c *copier) take(f file) {
	c.files++
	if c.visit != nil {
		c.visit(f.relative)
	}
}

func (c *copier) copyFile(ctx context.Context, f file) error {
	c.take(f)
	if c.checkOnly {
		return c.checkFile(f)
	}
	name := path.Join(c.to, f.relative)
	if err := addEntry(ctx, c.tree, f.host, name, f.mode); err != nil {
		return err
	}
	entry, _ := c.tree.Get(name)
	return c.checkForCredential(f, entry.Open())
}

// checkFile looks for a credential in a file that is not added to the layer.
func (c *copier) checkFile(f file) error {
	opened, err := os.Open(f.host)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	return c.checkForCredential(f, io.NewSectionReader(opened, 0, info.Size()))
}
