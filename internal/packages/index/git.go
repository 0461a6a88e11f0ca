package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"stackbuild/internal/image/layer"
	"stackbuild/internal/packages/hostfiles"
)

// GitPrefix starts an address of the form git+REPOSITORY@COMMIT.
const GitPrefix = "git+"

var (
	fullCommitPattern  = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	shortCommitPattern = regexp.MustCompile(`^[0-9a-fA-F]{4,39}$`)
)

// ResolveCommit returns the commit that a branch, a tag or a short commit names, or that of the default branch if
// revision is "". If the repository has no such revision, the error is ErrNotFound.
func (i *Indexes) ResolveCommit(ctx context.Context, repository, revision string) (string, error) {
	if fullCommitPattern.MatchString(revision) {
		return strings.ToLower(revision), nil
	}
	remote, err := newGitRemote(repository)
	if err != nil {
		return "", err
	}

	// These are in git's own order of precedence. An annotated tag has its commit under the name that ends in ^{}.
	name := cmp.Or(revision, "HEAD")
	candidates := []string{name + "^{}", name, "refs/tags/" + name + "^{}", "refs/tags/" + name, "refs/heads/" + name}
	references, err := remote.references(ctx, candidates...)
	if err != nil {
		return "", err
	}
	for _, candidate := range candidates {
		if commit := references[candidate]; commit != "" {
			return commit, nil
		}
	}
	if !shortCommitPattern.MatchString(revision) {
		return "", ErrNotFound
	}
	return expandCommit(ctx, remote, revision, i.scratch)
}

// expandCommit fetches a repository's history, since a server cannot be asked about a short commit.
func expandCommit(ctx context.Context, remote gitRemote, short, scratch string) (string, error) {
	commit, err := remote.askHistory(ctx, scratch, "rev-parse", "--verify", "--quiet", short+"^{commit}")
	if err == nil && commit == "" {
		return "", ErrNotFound
	}
	return commit, err
}

// archiveCommit passes a commit and its submodules to read as one tar archive.
// The archive's bytes depend only on the files, so it can be pinned by its hash like any other download.
func archiveCommit(ctx context.Context, address, scratch string, read func(io.Reader) error) error {
	at := strings.LastIndexByte(address, '@')
	commit := address[at+1:]
	if at < 0 || !fullCommitPattern.MatchString(commit) {
		return errors.New("its git address does not end with a commit of 40 digits")
	}
	remote, err := newGitRemote(address[len(GitPrefix):at])
	if err != nil {
		return err
	}
	// A fetch cannot be given a time limit, so this is what notices a host that does not answer.
	if _, err := remote.references(ctx, "HEAD"); err != nil {
		return err
	}

	dir, err := os.MkdirTemp(scratch, "git")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	checkout := filepath.Join(dir, "source")
	err = checkOut(ctx, remote, commit, checkout)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("git cannot check the commit out: %w; "+
			"see that `git clone` reaches the repository, and that the commit is pushed", err)
	}

	tree := layer.NewTree(dir)
	defer tree.Close()
	if err := hostfiles.AddAll(ctx, tree, checkout, "/source", []string{"**/.git"}); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(tree.WriteTar(ctx, writer)) }()
	return read(reader)
}

// checkOut creates dir with the files of a commit and its submodules.
func checkOut(ctx context.Context, remote gitRemote, commit, dir string) error {
	git := func(args ...string) error {
		_, err := remote.run(ctx, args...)
		return err
	}
	if err := git("init", "--quiet", dir); err != nil {
		return err
	}
	if err := git("-C", dir, "remote", "add", "--", "origin", remote.url); err != nil {
		return err
	}
	if err := git("-C", dir, "fetch", "--quiet", "--depth=1", "origin", commit); err != nil {
		// Some servers refuse to send a single commit, so fetch all branches and tags.
		if err := git("-C", dir, "fetch", "--quiet", "--tags", "origin"); err != nil {
			return err
		}
	}
	if err := git("-C", dir, "checkout", "--quiet", commit); err != nil {
		return err
	}
	return git("-C", dir, "submodule", "update", "--quiet", "--init", "--recursive")
}
