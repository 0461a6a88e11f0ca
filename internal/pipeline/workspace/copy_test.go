package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stackbuild/internal/base/fileid"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/stack"
)

func newWorkspace(t *testing.T) *Workspace {
	t.Helper()
	t.Setenv("STACKBUILD_HOME", t.TempDir())
	home, err := statedir.Open()
	if err != nil {
		t.Fatal(err)
	}
	return New(t.Context(), home, Options{Offline: true}, NoProgress{})
}

func runShell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

// newProject returns the copy of a new directory, in which a script has then run.
func newProject(t *testing.T, script string) stack.Copy {
	t.Helper()
	dir := t.TempDir()
	runShell(t, dir, `mkdir -p app/aws lib
		echo 'aaaaaaaaaaaaaaaaaaaaaaaaaaa' > app/a; echo b > app/b; echo c > app/aws/credentials; echo d > lib/d
		echo '*.log' > .gitignore; echo log > app/x.log; ln -s a app/link; ln -s ../lib/d app/outside
		`+script)
	return stack.Copy{Source: "app", Path: filepath.Join(dir, "app"), To: "/app", StackDir: dir}
}

func hashCopy(t *testing.T, w *Workspace, copied stack.Copy) CopySummary {
	t.Helper()
	summary, err := w.HashCopy(t.Context(), copied)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

// watchOpens returns a function that returns the raw inotify events of the files in dir opened since its last call.
func watchOpens(t *testing.T, dir string) func() string {
	t.Helper()
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(watcher) })
	if _, err := unix.InotifyAddWatch(watcher, dir, unix.IN_OPEN); err != nil {
		t.Fatal(err)
	}
	return func() string {
		events := make([]byte, 1<<16)
		size, _ := unix.Read(watcher, events)
		return string(events[:max(size, 0)])
	}
}

func TestHashesOfUnchangedFilesAreReused(t *testing.T) {
	const keepingTime = "touch -r app/a time; %s; touch -r time app/a"
	changes := map[string]struct{ script, refusal string }{
		"an edit that keeps the size and time": {
			script: fmt.Sprintf(keepingTime, "echo 'bbbbbbbbbbbbbbbbbbbbbbbbbbb' > app/a"),
		},
		"a key that keeps the size and time": {
			script:  fmt.Sprintf(keepingTime, "echo '-----BEGIN PRIVATE KEY-----' > app/a"),
			refusal: `["a"]`,
		},
		"a directory renamed to that of credentials": {script: "mv app/aws app/.aws", refusal: `[".aws/credentials"]`},

		"a chmod":                {script: "chmod +x app/a"},
		"a rename":               {script: "mv app/b app/c"},
		"two files swapped":      {script: "mv app/a app/t; mv app/b app/a; mv app/t app/b"},
		"a removal":              {script: "rm app/b"},
		"an empty directory":     {script: "mkdir app/empty"},
		"a longer ignore file":   {script: "echo b >> .gitignore"},
		"a shorter ignore file":  {script: ": > .gitignore"},
		"a changed link":         {script: "ln -sf b app/link"},
		"an edit through a link": {script: "echo e > lib/d"},
	}
	projects := map[string]stack.Copy{}
	for name := range changes {
		projects[name] = newProject(t, "")
	}
	large := newProject(t, "echo > app/untouched; echo > app/edited")
	withKey := newProject(t, "echo '-----BEGIN PRIVATE KEY-----' > app/key")
	time.Sleep(fileid.Granularity)

	for name, change := range changes {
		t.Run(name+" is noticed", func(t *testing.T) {
			w, copied := newWorkspace(t), projects[name]
			before := hashCopy(t, w, copied)
			if again := hashCopy(t, w, copied); !reflect.DeepEqual(again, before) {
				t.Fatalf("got %v, and then %v", before, again)
			}

			runShell(t, copied.StackDir, change.script)
			warm, err := w.HashCopy(t.Context(), copied)
			if change.refusal != "" {
				if !strings.Contains(fmt.Sprint(err), change.refusal) {
					t.Errorf("got %v", err)
				}
				return
			}
			cold := hashCopy(t, newWorkspace(t), copied)
			if err != nil || warm.Digest == before.Digest || !reflect.DeepEqual(warm, cold) {
				t.Errorf("got %v and %v; it was %v, and is %v without a cache", warm, err, before, cold)
			}
		})
	}

	t.Run("only an edited file is opened, and it is until its times can be relied on", func(t *testing.T) {
		w := newWorkspace(t)
		hashCopy(t, w, large)
		runShell(t, large.Path, "echo more >> edited")
		opened := watchOpens(t, large.Path)
		for range 2 {
			hashCopy(t, w, large)
			if events := opened(); strings.Contains(events, "untouched") || !strings.Contains(events, "edited") {
				t.Errorf("got the events %q", events)
			}
		}
	})

	t.Run("a credential is refused once the stack stops naming it", func(t *testing.T) {
		w := newWorkspace(t)
		named := withKey
		named.Include = []string{"key"}
		hashCopy(t, w, named)
		if _, err := w.HashCopy(t.Context(), withKey); !strings.Contains(fmt.Sprint(err), `["key"]`) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheFilesOfALayerAndOfABundleHaveThePlannedDigest(t *testing.T) {
	w := newWorkspace(t)
	copied := newProject(t, "chmod 700 app/b; mkdir -p app/empty app/old.log/empty")
	copied.Include = []string{"old.log/empty"}
	planned := hashCopy(t, w, copied)

	tree := layer.NewTree(t.TempDir())
	defer tree.Close()
	read, err := w.ReadCopy(t.Context(), tree, copied)
	if err != nil || !reflect.DeepEqual(read, planned) {
		t.Fatalf("got %v and %v, want %v", read, err, planned)
	}

	packed := stack.Copy{Path: filepath.Join(t.TempDir(), "app"), To: copied.To, Packed: true, Preselected: true}
	if err := tree.Extract(t.Context(), filepath.Dir(packed.Path)); err != nil {
		t.Fatal(err)
	}
	if content, _ := os.ReadFile(filepath.Join(packed.Path, "outside")); string(content) != "d\n" {
		t.Errorf("the layer has %q", content)
	}
	if got := hashCopy(t, w, packed); got.Digest != planned.Digest {
		t.Errorf("got %s, want %s", got.Digest, planned.Digest)
	}
}
