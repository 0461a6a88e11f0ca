package compare

import (
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func TestChangesToACompiledLibrary(t *testing.T) {
	with := func(release, soname, hash string) Contents {
		contents := gpuImage()
		contents.Manifest.Schema = abi.ManifestSchema
		if soname != "" {
			contents.Manifest.Libraries = []abi.CompiledLibrary{
				{Name: "geo", Version: release, Sonames: []string{soname}, SHA256: hash},
			}
		}
		return contents
	}
	before := with("1.2", "libgeo.so.1", "aa")

	for want, after := range map[string]Contents{
		"libraries.geo.sonames breaking":   with("2.0", "libgeo.so.2", "bb"),
		"libraries.geo.version breaking":   with("1.1", "libgeo.so.1", "bb"),
		"libraries.geo.version compatible": with("1.3", "libgeo.so.1", "bb"),
		"libraries.geo.sha256 compatible":  with("1.2", "libgeo.so.1", "bb"),
		"libraries.geo breaking":           with("", "", ""),
	} {
		if got := effects(Images(before, after)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expectEqual(t, effects(Images(before, before)), "")
}
