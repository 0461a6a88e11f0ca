// Package hostfiles reads files of the host into a layer.
//
// [Copy] reads those of a copy block or of a package's directory. It leaves out what the project ignores
// (filter.go, gitignore.go), environments and caches (tools.go) and what stackbuild itself wrote (outputs.go), refuses
// credentials (credentials.go), and makes sure that symlinks work in the image (links.go). [AddAll] takes a directory
// as it is. A [Hasher] gives the digest of either, and reads only the files that have changed.
//
// It imports none of its sibling packages. Package index uses it to archive a git checkout.
package hostfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// Hasher, if set, hashes the files that are added.
	Hasher *Hasher
	// Visit, if set, is called with the relative path of each file and symlink that is taken from a directory.
	Visit func(relative string)
}

// fileAdder returns how the request's regular files are added.
func (r Request) fileAdder() addFileFunc {
	switch {
	case r.CheckOnly:
		return checkFile
	case r.Hasher != nil:
		return r.Hasher.addFile
	}
	return addFileChecked
}

// A copier holds the state of one Copy.
type copier struct {
	tree *layer.Tree
	// root is the copied directory, with its links resolved.
	root    string
	to      string
	filter  *filter
	leftOut LeftOut
	addFile addFileFunc
	visit   func(relative string)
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
		_, err := addEntry(ctx, tree, newFile(root, ".", info), request.To, request.fileAdder())
		return nil, err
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
		tree: tree, root: root, to: request.To, filter: filter, addFile: request.fileAdder(), visit: request.Visit,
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

	entries, err := readDir(dir.host)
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
		if reason == kept && child.mode.IsRegular() {
			child.info, err = entry.Info()
			if err != nil {
				return false, err
			}
		}
		added, err := c.copyEntry(ctx, child, rules, reason)
		if err != nil {
			return false, err
		}
		inFreshCheckout := inherited == kept && reason.isInCheckout()
		belongs = belongs || added || inFreshCheckout
	}
	return belongs, nil
}

// readDir is os.ReadDir, with entries whose Info costs no further system call if they are regular files.
func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	for i, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		// An error comes back if the file turns out to be wanted.
		if info, err := entry.Info(); err == nil {
			entries[i] = fs.FileInfoToDirEntry(info)
		}
	}
	return entries, err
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
		c.take(f)
		return true, c.add(ctx, f)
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
	return true, c.add(ctx, dir)
}

// take records that a file or a symlink is copied.
func (c *copier) take(f file) {
	c.files++
	if c.visit != nil {
		c.visit(f.relative)
	}
}

// add adds an entry to the layer, and records it if it looks like a credential that the stack does not name.
func (c *copier) add(ctx context.Context, f file) error {
	isCredential, err := addEntry(ctx, c.tree, f, path.Join(c.to, f.relative), c.addFile)
	if isCredential && !c.filter.isNamed(f.relative) {
		c.credentials = append(c.credentials, f.relative)
	}
	return err
}
