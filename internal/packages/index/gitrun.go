package index

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/base/process"
	"stackbuild/internal/base/redact"
)

// gitAnswerTimeout is how long a repository has to list its references. git itself would wait for minutes.
const gitAnswerTimeout = 30 * time.Second

// credentialHelper gives git the credentials that are in its environment.
const credentialHelper = `!f() { echo "username=$STACKBUILD_GIT_USER"; echo "password=$STACKBUILD_GIT_PASSWORD"; }; f`

// A gitRemote runs git for one repository. Its credentials are kept out of the arguments, which other users can see.
type gitRemote struct {
	// url has no credentials but the name of an SSH account.
	url       string
	settings  []string
	variables []string
}

// newGitRemote moves any credentials in a repository's address to a credential helper.
func newGitRemote(repository string) (gitRemote, error) {
	if !strings.HasPrefix(repository, "http") {
		return gitRemote{url: redact.StoredURL(repository)}, nil
	}
	address, err := parseURL("the address of a git repository", repository)
	if err != nil {
		return gitRemote{}, err
	}
	if address.User == nil {
		return gitRemote{url: repository}, nil
	}

	var remote gitRemote
	password, hasPassword := address.User.Password()
	remote.variables = []string{"STACKBUILD_GIT_USER=" + address.User.Username(), "STACKBUILD_GIT_PASSWORD=" + password}
	address.User = nil
	remote.url = address.String()

	// The setting is for this host alone, since submodules may be on others.
	host := url.URL{Scheme: address.Scheme, Host: address.Host}
	setting := "credential." + host.String() + ".helper="
	if hasPassword {
		// An empty value turns off the user's own helpers, which would answer first, and would save the password.
		remote.settings = []string{"-c", setting}
	}
	remote.settings = append(remote.settings, "-c", setting+credentialHelper)
	return remote, nil
}

// run runs git without prompts and hooks, and without the user's settings that would change the files.
func (r gitRemote) run(ctx context.Context, args ...string) (string, error) {
	// The names without a value are unset, since they would point git at another repository.
	variables := []string{"GIT_TERMINAL_PROMPT=0", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}
	settings := []string{"-c", "core.autocrlf=false", "-c", "core.symlinks=true", "-c", "core.hooksPath=" + os.DevNull}
	output, err := process.Output(ctx, append(variables, r.variables...), "git",
		slices.Concat(settings, r.settings, args)...)
	return string(output), err
}

// references returns the commit or tag that each of the named references points to, if the repository has it.
func (r gitRemote) references(ctx context.Context, names ...string) (map[string]string, error) {
	limited, cancel := context.WithTimeout(ctx, gitAnswerTimeout)
	defer cancel()
	output, err := r.run(limited, append([]string{"ls-remote", "--", r.url}, names...)...)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("git cannot reach %s: %s; see that `git clone` reaches the repository",
			redact.URLs(r.url), whyUnreachable(err))
	}

	references := map[string]string{}
	for line := range strings.Lines(output) {
		hash, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		references[name] = hash
	}
	return references, nil
}

// askHistory runs a command in a copy of the repository that has its commits and tags, and no files.
// It returns "" if the command has no answer.
func (r gitRemote) askHistory(ctx context.Context, scratch string, args ...string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "git")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)

	if _, err := r.run(ctx, "clone", "--quiet", "--bare", "--filter=tree:0", "--", r.url, dir); err != nil {
		return "", err
	}
	answer, err := r.run(ctx, append([]string{"--git-dir", dir}, args...)...)
	if err != nil {
		return "", ctx.Err()
	}
	return strings.TrimSpace(answer), nil
}

// whyUnreachable returns git's first line, since its last ones are general advice.
func whyUnreachable(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in " + gitAnswerTimeout.String()
	}
	failure, exited := errors.AsType[*process.Failure](err)
	if !exited {
		return err.Error()
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(failure.Stderr), "\n")
	return redact.URLs(strings.TrimPrefix(strings.TrimSpace(firstLine), "fatal: "))
}
