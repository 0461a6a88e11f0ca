package index

import (
	"os/exec"
	"strings"
	"testing"
)

func TestACommitGetsItsVersionFromTheTags(t *testing.T) {
	dir := t.TempDir()
	git := func(args ...string) string {
		t.Helper()
		settings := []string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.org"}
		output, err := exec.Command("git", append(settings, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return strings.TrimSpace(string(output))
	}
	git("init")

	// Each is a new commit, with the arguments of `git tag` if it has a tag.
	for _, step := range []struct{ tag, want string }{
		{},
		{tag: "-a -m release v1.2.9", want: "1.2.9"},
		{want: "1.2.10.dev1+gCOMMIT"},
		{tag: "stable", want: "1.2.10.dev2+gCOMMIT"},
		{tag: "my-lib-2.0rc1", want: "2.0rc1"},
		{want: "2.0rc2.dev1+gCOMMIT"},
		{tag: "v3.0.dev0", want: "3.0.dev0"},
		{want: "3.0.dev1+gCOMMIT"},
		{tag: "v3.0-for-the-paper"},
	} {
		git("commit", "--allow-empty", "-m", "change")
		if step.tag != "" {
			git(strings.Fields("tag " + step.tag)...)
		}
		commit := git("rev-parse", "HEAD")
		want := strings.Replace(step.want, "COMMIT", commit[:shortCommitLength], 1)
		got, err := (&Indexes{scratch: t.TempDir()}).VersionOfCommit(t.Context(), "file://"+dir, commit)
		if got != want || err != nil {
			t.Errorf("%+v gives %q, %v", step, got, err)
		}
	}
}
