//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/imagetest"
	"stackbuild/internal/image/oci"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// These tests of pins use synthetic images, as those of the cli tier do, and install them as SIF files.

// installedSIF returns the path of an image's file in an installation.
func installedSIF(dir string, pinned digest.Digest) string {
	return dir + "/images/sha256-" + pinned.Encoded() + ".sif"
}

// expectReadableByAll checks that every user can read each file under dir, and enter or run what the owner can.
// It returns the files that a running job may have open, which are all but the modules.
func expectReadableByAll(t *testing.T, dir string) map[string]fs.FileInfo {
	t.Helper()
	inUse := map[string]fs.FileInfo{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info := check.Must(os.Stat(path))
		want := fs.FileMode(0o044)
		if info.Mode()&0o100 != 0 {
			want = 0o055
		}
		if info.Mode()&0o077 != want && entry.Name() != ".lock" {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		if !entry.IsDir() && !strings.Contains(path, "/modules/") {
			inUse[path] = info
		}
		return nil
	})
	check.NoError(t, err)
	return inUse
}

func TestInstallLeavesRunningJobsAlone(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t).WithPrivateUmask()
	const dir = "sw/stacks"
	harness.Shell(t, `umask 022; mkdir -p "$1"`, a.Path(dir))
	first := a.PinRelease(t, "1.22.0", "--install", dir)
	firstSIF := installedSIF(dir, first)
	inUse := expectReadableByAll(t, a.Path("sw"))
	a.Run(t, firstSIF, "python3").Expect(0, "<numpy 1.22.0>")

	a.WriteSite(t, "topaz", `binds = ["/scratch"]`)
	second := a.Release(t, "base", "1.22.1")
	a.PinImage(t, "oci:images:base").Expect(0, "the modules are as they were")
	a.Pin(t, "--verify").Expect(0, "do not load the current image")
	a.Pin(t, "--install", dir, "--keep", "0").Expect(0, "Delete them once their jobs have ended", firstSIF)
	for path, before := range inUse {
		after := check.Must(os.Stat(path))
		if !os.SameFile(before, after) || !after.ModTime().Equal(before.ModTime()) {
			t.Errorf("%s was written again", path)
		}
	}

	// The modules have moved on, and the expired one is gone.
	defaultModule := check.Must(os.Readlink(a.Path(dir + "/modules/lmod/base/default")))
	check.Equal(t, defaultModule, harness.Short(second)+".lua")
	check.Empty(t, harness.Glob(a.Path(dir+"/modules/tcl/base/"+harness.Short(first))))
	commands := harness.Glob(a.Path(dir + "/commands/" + harness.Short(second) + "*/python"))
	check.Contains(t, harness.ReadFile(commands[0]), "--bind /scratch")

	// A SIF file counts as the image that it was made from.
	a.Revoke(t, "base").Expect(0, "still stands for a revoked image")
	a.PinAs(t, installedSIF(dir, second), "copy").Expect(errkind.ExitRejected, "a flaw")
	a.PinAs(t, firstSIF, "copy", "--install", dir).Expect(0, "Bootstrap: localimage")
	if a.Read(installedSIF(dir, a.History("copy")[0])) != a.Read(firstSIF) {
		t.Error("the installed file differs from the pinned one")
	}
}

func TestAnInstallationIsVerifiedRepairedAndShared(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t).WithPrivateUmask()
	const pinsFile = "--pins=sw/pins.json"
	a.WriteSite(t, "topaz", `partition "big" { sbatch = ["-p batch,debug"] }`)
	first := a.PinRelease(t, "1.22.0", "--install", "sw", pinsFile)
	check.Equal(t, check.Must(os.Stat(a.Path("sw"))).Mode().Perm(), 0o700)

	// The command knows Slurm's names for the partition.
	commands := harness.Glob(a.Path("sw/commands/*/python"))
	check.Contains(t, harness.ReadFile(commands[0]), "\ndebug) ")

	sif := a.Path(installedSIF("sw", first))
	check.NoError(t, os.Chmod(sif, 0o644))
	check.NoError(t, os.Truncate(sif, 40000))
	a.Pin(t, "--verify", pinsFile).Expect(errkind.ExitRejected, "is corrupt")
	a.Pin(t, "--install", "sw", pinsFile).Expect(0, "chmod -R a+rX sw/pins.json")
	a.Pin(t, "--verify", pinsFile).Expect(0)

	// Another pins file does not call the first one's image unused.
	a.Release(t, "other", "1.22.0")
	output := a.PinImage(t, "oci:images:other", "--install", "sw").Expect(0).Stdout()
	check.NotContains(t, output, "Delete them")

	a.Pin(t, "oci:images:base", "--site", "topaz.hcl#topaz.big", pinsFile).
		Expect(0, "no longer checked against topaz;")

	// The notice of a revocation is updated even after the image has expired.
	a.Revoke(t, "base", "--rollback", "base", pinsFile).Expect(errkind.ExitRejected, "no earlier image")
	a.PinRelease(t, "1.22.1", "--keep", "0", pinsFile)
	a.Pin(t, "--revoke", "base@"+first.String(), "--reason", "a worse flaw", pinsFile).Expect(0)
	check.Equal(t, a.Read("sw/revoked/sha256-"+first.Encoded()), "has been revoked: a worse flaw\n")
}

func TestAKilledPinLeavesTheOldPinsWhole(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.PinRelease(t, "1.22.0", "--install", "sw")
	start := time.Now()
	a.PinRelease(t, "1.22.1", "--install", "sw")
	duration := time.Since(start)

	// The kills are spread over the time that one pin takes.
	const kills = 10
	for n := range kills {
		before := a.History("base")
		released := a.Release(t, "base", fmt.Sprint("1.22.", n+2))
		pin := a.PinImage(t, "oci:images:base", "--install", "sw")
		time.Sleep(duration * time.Duration(n) / kills)
		_ = pin.Signal(os.Kill)
		pin.Wait()

		after := a.History("base")
		if after[0] == released {
			after = after[1:]
		}
		check.Equal(t, after, before)

		loaded := regexp.MustCompile(`sw/images/[\w.-]+`).FindString(a.Read("sw/modules/lmod/base/default"))
		a.Run(t, loaded, "python3").Expect(0, "<numpy 1.22.")
	}

	a.PinRelease(t, "1.22.99", "--install", "sw")
	a.Pin(t, "--verify").Expect(0)
}

func TestAPinnedFileOutlivesTheNextBuild(t *testing.T) {
	t.Parallel()
	for _, reference := range []string{
		"oci-archive:out/a.tar:base", "docker-archive:out/a.tar:base:1", "sif:out/a.sif", "squashfs:out/a.sqsh",
	} {
		t.Run(reference, func(t *testing.T) {
			a := harness.NewAdmin(t)
			target := check.Must(image.ParseTarget(reference))

			releaseToFile(t, a, target, "1.22.0")
			a.PinAs(t, reference, "base", "--strict").Expect(0)
			keptFile := target.Location + ".pin-" + a.History("base")[0].Encoded()

			releaseToFile(t, a, target, "1.22.1")
			a.Pin(t, "--verify").Expect(0, "base: ok")
			if target.IsFlat() {
				a.Pin(t).Expect(0, keptFile)
			}
			a.PinAs(t, reference, "base").Expect(0, "base: pinned")
			a.Pin(t, "--rollback", "base").Expect(0, "rolled back")
			a.PinAs(t, reference, "base", "--keep", "0").Expect(0, keptFile+" any more")

			// A directory is in the way of the name under which the file would be kept.
			releaseToFile(t, a, target, "1.22.2")
			file := oci.Reference{Form: target.Form, Location: a.Path(target.Location)}
			released := harness.OpenReference(t, file.String()).Descriptor.Digest
			check.NoError(t, os.Mkdir(a.Path(target.KeptFile(released).Location), 0o755))
			a.PinAs(t, reference, "base", "--strict").Expect(errkind.ExitEnvironment, "cannot be kept")
			a.PinAs(t, reference, "base").Expect(0, "base: pinned", "cannot be kept")
		})
	}
}

// releaseToFile replaces an archive, a SIF file or a squashfs file with a new release, as a build would.
func releaseToFile(t *testing.T, a harness.Admin, target oci.Reference, numpy string) {
	t.Helper()
	a.Release(t, "base", numpy)
	released := a.OpenImage(t, "images", "base")
	if target.IsFlat() {
		a.Pack(t, released, target.Form, target.Location)
		return
	}
	target.Location = a.Path(target.Location)
	check.NoError(t, os.MkdirAll(filepath.Dir(target.Location), 0o755))
	check.NoError(t, imagetest.Publish(t.Context(), released, target))
}

func TestARevocationReachesSIFFilesAndModules(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.PinRelease(t, "1.22.0")
	child := a.Extend(t, "base", "child", nil)
	a.PinAs(t, "oci:images:child", "child", "--install", "sw").Expect(0)
	a.Pack(t, a.OpenImage(t, "images", "child"), oci.SIF, "child.sif")

	a.Revoke(t, "base").Expect(0)
	a.PinAs(t, "child.sif", "flat").Expect(errkind.ExitRejected, "a flaw")

	// Another pins file that shares the installation does not take the warning down.
	a.PinAs(t, "oci:images:child", "theirs", "--pins", "theirs.json", "--install", "sw").Expect(0)
	notice := a.Read("sw/revoked/sha256-" + child.Encoded())
	if !strings.HasPrefix(notice, "has been revoked: a flaw") {
		t.Errorf("the module of the derived image says %q", notice)
	}
}

func TestRevokingAFileReachesWhatIsBuiltOnItsSource(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.Release(t, "base", "1.22.0")
	a.Extend(t, "base", "source", nil)
	a.Extend(t, "source", "child", nil)
	a.Pack(t, a.OpenImage(t, "images", "source"), oci.SIF, "flat.sif")
	a.PinAs(t, "flat.sif", "flat").Expect(0)

	a.Revoke(t, "flat").Expect(0)
	a.PinAs(t, "oci:images:child", "child").Expect(errkind.ExitRejected, "a flaw")
	a.PinAs(t, "oci:images:base", "base").Expect(0)
}

func TestARetiredPinLosesItsModulesAndIsNotBanned(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	first := a.PinRelease(t, "1.22.0", "--install", "sw")
	a.PinRelease(t, "1.22.1", "--install", "sw")
	a.PinAs(t, "oci:images:base", "kept", "--install", "sw").Expect(0)

	a.Pin(t, "--retire", "bsae").Expect(errkind.ExitUsage, "base")
	a.Pin(t, "--retire", "base").Expect(0, "base: retired", "base@"+harness.Short(first)+": retired", "no pin needs")
	check.Equal(t, a.ReadPins().Names(), []string{"kept"})
	check.Equal(t, harness.Glob(a.Path("sw/modules/*/*")),
		[]string{a.Path("sw/modules/lmod/kept"), a.Path("sw/modules/tcl/kept")})
	check.Equal(t, len(harness.Glob(a.Path("sw/images/*.sif"))), 2)

	a.Pin(t, "--install", "sw").Expect(0, "No pin uses these", installedSIF("sw", first))
	a.PinImage(t, "oci:images:base").Expect(0, "base: pinned")
}

func TestAPinKeepsItsCommands(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	commands := func() []string { return a.ReadPins().Pins["base"].Current.Commands }
	a.Release(t, "plain", "1.22.0")
	a.Extend(t, "plain", "first", map[string]string{"/bin/tool": "", "/bin/other": ""})
	a.Extend(t, "plain", "second", map[string]string{"/bin/tool": ""})

	a.PinAs(t, "oci:images:first", "base", "--command", "absent").Expect(errkind.ExitUsage, "no command absent")
	a.PinAs(t, "oci:images:first", "base", "--command", "../bin/tool").Expect(errkind.ExitUsage, "name of one program")
	a.PinAs(t, "oci:images:first", "base", "--command", "tool", "--command", "other").Expect(0)
	check.Equal(t, commands(), []string{"other", "tool"})

	a.PinAs(t, "oci:images:second", "base", "--install", "sw").Expect(0, "has no command other")
	check.Equal(t, commands(), []string{"tool"})
	check.Contains(t, harness.ReadFile(harness.Glob(a.Path("sw/commands/*/tool"))[0]), `tool "$@"`)
}
