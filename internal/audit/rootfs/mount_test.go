package rootfs

import (
	"os"
	"testing"

	"stackbuild/test/check"
)

func TestMountsCoverFilesAndLeaveTheOriginalRoot(t *testing.T) {
	host := t.TempDir()
	check.NoError(t, os.WriteFile(host+"/file", []byte("host"), 0o644))
	image := stacked(t, []string{"usr/lib/a=image", "usr/lib/b=image", "lib->usr/lib", "data/hidden=image"})

	mounted := image.WithMounts([]Mount{
		{Source: host + "/file", Target: "/lib/a"},
		{Source: host + "/file", Target: "/new/dir/file"},
		{Source: host + "/absent", Target: "/lib/b"},
		{Source: host, Target: "/data"},
	})
	for name, want := range map[string]string{
		"/usr/lib/a": "host", "/usr/lib/b": "image", "/new/dir/file": "host", "/data/file": "host",
	} {
		check.Equal(t, string(check.Must(mounted.ReadFile(name))), want)
	}
	check.Equal(t, mounted.IsFile("/data/hidden"), false)
	check.Equal(t, string(check.Must(image.ReadFile("/lib/a"))), "image")

	mounted.Walk("/", func(string) bool { return true }, func(name string) {
		if name == "/data/file" {
			t.Error("the walk entered a mounted directory")
		}
	})
}
