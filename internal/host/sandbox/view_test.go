package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stackbuild/test/check"
)

// imageWith returns the directory of an unpacked image that has some empty files.
func imageWith(t *testing.T, files ...string) string {
	t.Helper()
	rootFS := t.TempDir()
	for _, file := range files {
		check.NoError(t, os.MkdirAll(filepath.Dir(rootFS+file), 0o755))
		check.NoError(t, os.WriteFile(rootFS+file, nil, 0o644))
	}
	return rootFS
}

func TestDirectoriesKeepTheirPathsUnlessTheyWouldHideTheImage(t *testing.T) {
	// Every host has /usr/bin and /usr/lib, and neither is in a temporary directory.
	const home, workDir = "/usr/lib", "/usr/bin"
	tests := []struct {
		name     string
		files    []string
		binds    []Mount
		wantHome string
		wantWork string
	}{
		{name: "files beside them", files: []string{"/usr/share/x"}, wantHome: home, wantWork: workDir},
		{name: "a shell's profile", files: []string{home + "/.bashrc"}, wantHome: home, wantWork: workDir},
		{name: "packages in home", files: []string{home + "/.local/x"}, wantHome: "/run/home", wantWork: workDir},
		{name: "a file for a parent", files: []string{"/usr"}, wantHome: "/run/home", wantWork: "/work"},
		{name: "/work too", files: []string{workDir + "/.x", "/work/x"}, wantHome: home, wantWork: "/run/work"},
		{
			name: "a bind above", binds: []Mount{{Source: "/a", Target: "/usr"}},
			wantHome: "/run/home", wantWork: "/work",
		},
		{name: "a bind on home", binds: []Mount{{Source: "/a", Target: home}}, wantHome: home, wantWork: workDir},
		{
			name: "a bind on /work", files: []string{workDir + "/x"}, binds: []Mount{{Source: "/a", Target: "/work"}},
			wantHome: home, wantWork: "/run/work",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			view, notes := NewView(imageWith(t, test.files...), Host{WorkDir: workDir, Home: home, Binds: test.binds})
			check.Equal(t, []string{view.Home, view.WorkDir}, []string{test.wantHome, test.wantWork})
			check.Equal(t, slices.Contains(view.Mounts, Mount{Source: home, Target: test.wantHome}), true)
			check.Equal(t, len(notes) > 0, test.wantHome != home)
		})
	}
}

func TestAnUnusableHomeIsReplacedWithANote(t *testing.T) {
	for _, home := range []string{"", "/", ".", t.TempDir() + "/absent"} {
		view, notes := NewView(imageWith(t), Host{WorkDir: t.TempDir(), Home: home})
		check.Equal(t, view.HasTemporaryHome, true)
		check.Contains(t, notes[0], "/run/home is lost")
	}
}

func TestAContainedViewHasOnlyTheWorkingDirectory(t *testing.T) {
	view, notes := NewView(imageWith(t, "/usr/share/x"), Host{WorkDir: "/usr/bin", Home: t.TempDir(), Contain: true})
	check.Equal(t, view.Mounts, []Mount{{Source: "/usr/bin", Target: "/work"}})
	check.Equal(t, view.Home, "/run/home")
	check.Empty(t, notes)
}
