//go:build e2e

package resolve

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
)

// deadURL is never to be fetched.
const deadURL = "git+http://127.0.0.1:1/dead.git"

// withLocal adds a local package named mine.
func withLocal(request lock.Request, release string, requires ...string) lock.Request {
	local := lock.LocalPackage{Path: "mine", Metadata: installedMetadata("mine", release, requires)}
	request.Local = append(slices.Clone(request.Local), local)
	return request
}

func TestLocalPackagesBringTheirRequirementsAndNoFile(t *testing.T) {
	w := newWorld(t)
	w.wheel("six-1")
	w.wheel("six-2")
	w.wheel("gpu-1")
	w.wheel("mine-9")
	w.wheel("plugin-1")
	w.wheel("plugin-2", "mine>=3")

	requires := []string{"six<2", "gpu; extra == 'gpu'", "mine[gpu]; extra == 'all'"}
	w.expect(withLocal(packages("mine[all]", "plugin"), "1", requires...), "gpu==1 plugin==1 six==1")
	w.expect(withLocal(packages("mine[all]>5", "plugin"), "", requires...), "gpu==1 plugin==2 six==1")
	w.expect(withLocal(packages("mine"), ""), "")

	failure := w.expectRefusal(withLocal(packages("mine[gpu]", "gpu", "six>1"), "", requires...),
		"depend on six<2")
	if !slices.Equal(failure.Involved, []string{"mine", "six"}) || strings.Contains(failure.Reason, "==0") {
		t.Errorf("got %#v", failure)
	}
	w.expectRefusal(withLocal(packages("plugin>1"), "1"), "mine is at version 1")
}

func TestWheelsAndArchivesAtURLs(t *testing.T) {
	w := newWorld(t)
	w.wheel("six-1")
	files := newTestIndex(t)
	inner := files.wheel("inner-1", "six")
	files.wheel("outer-1", "inner @ "+files.url+"/"+inner.name+" ; extra == 'x'", "dead @ "+deadURL+" ; extra == 'y'")
	outer := files.url + "/outer-1-py3-none-any.whl"
	withPassword := strings.Replace(outer, "//", "//me:secret@", 1)
	w.options.Addresses = map[string]string{outer: withPassword}

	input := w.expect(packages(outer+"[x]", "dead @ "+deadURL+" ; sys_platform == 'win32'"), "inner==1 outer==1 six==1")
	file, _ := input.Find("outer")
	if file.From != "package.outer" || file.URL != outer || file.Address != withPassword {
		t.Errorf("got %+v", file)
	}

	// No index has inner, so uv fails until it is known that a URL gives it.
	w.wheel("user-1", "inner")
	w.expect(packages("user", "outer[x] @ "+outer), "inner==1 outer==1 six==1 user==1")
	for _, asOverride := range []bool{true, false} {
		request := packages("user")
		request.Constraints = []string{"inner @ " + files.url + "/" + inner.name, "unused @ " + deadURL}
		if asOverride {
			request.Overrides, request.Constraints = request.Constraints, nil
		}
		w.expect(request, "inner==1 six==1 user==1")
	}

	w.source("main-3", "six")
	w.expect(packages(w.url+"/main-3.tar.gz#subdirectory=src"), "main==3(source) six==1")
	w.expectRefusal(packages("other @ "+w.url+"/main-3.tar.gz"), "has the package main")
	w.expectRefusal(packages(files.url+"/"+files.wheel("old-1"+unfit).name), "old==1 has no wheels")
	w.source("greedy-1", "secret @ file:///etc/secret-1.tar.gz")
	w.expectRefusal(packages("greedy"), "a path on this machine")
}

func TestAWheelAtAPath(t *testing.T) {
	w := newWorld(t)
	wheel := newTestIndex(t).wheel("mine-1")
	path := filepath.Join(t.TempDir(), wheel.name)
	if err := os.WriteFile(path, wheel.content, 0o600); err != nil {
		t.Fatal(err)
	}
	written := "./my wheels/" + wheel.name + "#sha256=" + wheel.sha256()
	w.options.Addresses = map[string]string{written: fileURL(path) + "#sha256=" + wheel.sha256()}

	file := w.expect(packages("mine @ "+written), "mine==1").All()[0]
	if file.URL != "./my wheels/"+wheel.name || AddressOf(file, w.options) != fileURL(path) {
		t.Errorf("got %+v", file)
	}
}

func TestAGitRequirementKeepsItsCommitUntilItIsUpdated(t *testing.T) {
	w := newWorld(t)
	dir := t.TempDir()
	git := func(args ...string) string {
		settings := []string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.org"}
		output, err := exec.Command("git", append(settings, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return strings.TrimSpace(string(output))
	}
	commit := func(text string) string {
		if err := os.WriteFile(filepath.Join(dir, "setup.py"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		git("add", ".")
		git("commit", "-m", text)
		return git("rev-parse", "HEAD")
	}
	git("init", "-b", "main")
	repository := "git+file://" + dir
	w.sources[repository] = sdist.Metadata{Name: "lib", Version: "1"}
	expectCommit := func(spec, want string, previous ...lock.File) lock.Input {
		t.Helper()
		input := w.expect(packages(spec), "lib==1(source)", previous...)
		if file := input.All()[0]; file.URL != repository+"@"+want || file.Address != file.URL {
			t.Errorf("%s gives %+v, want %s", spec, file, want)
		}
		return input
	}

	first := commit("one")
	git("tag", "-a", "v1", "-m", "v1")
	pins := expectCommit("lib @ "+repository+"@main", first).All()
	second := commit("two")
	expectCommit("lib @ "+repository+"@main", first, pins...)
	expectCommit(repository, second, pins...)
	expectCommit(repository+"@v1#egg=lib", first)
	expectCommit("lib @ "+repository+"@"+first[:7], first)

	updated, err := w.resolver().Resolve(t.Context(), packages("lib @ "+repository+"@main"), pins,
		func(lock.File) bool { return true })
	if file, _ := updated.Find("lib"); !strings.HasSuffix(file.URL, second) {
		t.Errorf("the update gives %+v, %v", file, err)
	}

	// A build that would ask git for its version is given that of the tag, and a pin keeps it.
	resolver := w.resolver()
	resolver.options.ReadSource = func(_ context.Context, source lock.File, _ string) (sdist.Metadata, error) {
		return sdist.Metadata{Name: "lib", Version: source.Version}, nil
	}
	for want, previous := range map[string][]lock.File{"2.dev1+g" + second[:9]: nil, "1": updated.All()} {
		input, err := resolver.Resolve(t.Context(), packages("lib @ "+repository+"@main"), previous,
			func(lock.File) bool { return false })
		if file, _ := input.Find("lib"); file.Version != want {
			t.Errorf("got %+v, %v, want the version %s", file, err, want)
		}
		resolver = New(w.store, resolver.options)
	}

	_, err = w.resolve(packages("lib @ " + repository + "@nothing"))
	expectOtherError(t, err, `no branch, tag or commit "nothing"`)
	_, err = w.resolve(packages("dead @ " + deadURL))
	expectOtherError(t, err, "cannot reach http://127.0.0.1:1/dead.git")
}

func TestExportUVLock(t *testing.T) {
	w := newWorld(t)
	for _, stem := range []string{"six-1", "six-2", "lint-1", "base-1", "plot-1"} {
		w.wheel(stem)
	}
	root := t.TempDir()
	member := filepath.Join(root, "member")
	projects := map[string]string{
		root: `[project]
name = "root"
version = "1"
requires-python = ">=3.8"
dependencies = ["member"]
optional-dependencies = { old = ["six<2"], new = ["six>=2"] }
[dependency-groups]
dev = ["lint"]
viz = ["plot"]
[tool.uv]
conflicts = [[{ extra = "old" }, { extra = "new" }]]
workspace = { members = ["member"] }
sources = { member = { workspace = true } }
`,
		member: "[project]\nname = 'member'\nversion = '1'\ndependencies = ['base']\n",
	}
	for dir, text := range projects {
		err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/pyproject.toml", []byte(text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	args := []string{"lock", "--directory", root, "--default-index", w.url}
	if _, err := newHostBackend(w.store).runUV(t.Context(), args); err != nil {
		t.Fatal(err)
	}
	// The lock is honoured whichever Python and uv the project asks for.
	writeErr := errors.Join(
		os.WriteFile(root+"/.python-version", []byte("3.99\n"), 0o600),
		os.WriteFile(root+"/pyproject.toml", []byte(projects[root]+"required-version = '<0.1'\n"), 0o600),
	)
	if writeErr != nil {
		t.Fatal(writeErr)
	}

	export := func(dir string, extras, groups []string) string {
		text, err := ExportUVLock(t.Context(), w.store, dir, extras, groups)
		if err != nil {
			return err.Error()
		}
		solved, _ := readPylock(text, time.Time{})
		var names []string
		for _, pkg := range solved {
			names = append(names, pkg.Name+pkg.Version)
		}
		return strings.Join(names, " ")
	}
	for _, c := range []struct{ got, want string }{
		{export(root, nil, nil), "base1 member"},
		{export(root, []string{"old"}, []string{"viz"}), "base1 member plot1 six1"},
		{export(member, nil, nil), "base1 member"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	if message := export(root, []string{"old", "new"}, nil); !strings.Contains(message, "conflicts") {
		t.Errorf("conflicting extras give %q", message)
	}

	// An index that is a plain listing of files gives no hashes.
	hashPattern := regexp.MustCompile(`, hash = "[^"]*"|(hashes = )\{[^}]*\}`)
	lockText, _ := os.ReadFile(root + "/uv.lock")
	withHashes, _ := ExportUVLock(t.Context(), w.store, member, nil, nil)
	if err := os.WriteFile(root+"/uv.lock", hashPattern.ReplaceAll(lockText, nil), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := ExportUVLock(t.Context(), w.store, member, nil, nil)
	if want := hashPattern.ReplaceAllString(string(withHashes), `$1{ sha256 = "" }`); string(got) != want || err != nil {
		t.Errorf("without hashes, got %v and\n%s\nwant\n%s", err, got, want)
	}
	if got := export(root, []string{"old"}, []string{"viz"}); got != "base1 member plot1 six1" {
		t.Errorf("without hashes, got %q", got)
	}

	if entries, _ := os.ReadDir(root); len(entries) != 4 {
		t.Errorf("the project now has %v", entries)
	}
}
