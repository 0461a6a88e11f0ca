package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/pinning"
	"stackbuild/internal/site/pins"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// writeOldSite writes a site whose CPUs are too old for the releases, and returns its file's name.
func writeOldSite(t *testing.T, a harness.Admin) string {
	return a.WriteSite(t, "old", `cpu = ["sse4_2"]`)
}

// This follows one pin through its life.
func TestAPinMovesOnlyWhenItIsSafe(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	oldSite := writeOldSite(t, a)
	a.Pin(t).Expect(errkind.ExitUsage, "pins.json", "no such file")

	first := a.PinRelease(t, "1.22.0")
	firstName := "base@" + harness.Short(first)
	before := a.Read("pins.json")
	a.WithEnv("SOURCE_DATE_EPOCH=0").Start(t, "pin", "oci:images:base", "--site", "topaz.hcl").
		Expect(0, "base: unchanged", "FROM HOST/NAME@"+first.String())

	// A breaking change and a failed check both leave the file alone. Neither needs the pinned image to exist.
	check.NoError(t, os.RemoveAll(a.Path("images")))
	a.Release(t, "base", "0.9.0")
	a.Release(t, "other", "1.22.0")
	a.Pin(t, "oci:images:other", "oci:images:base", "--site", "topaz.hcl").
		Expect(errkind.ExitRejected, "numpy: 1.22.0 -> 0.9.0", "--allow-abi-change", ": held")
	a.Pin(t, "oci:images:other", "--site", oldSite).Expect(errkind.ExitRejected, "fails the check", "avx")
	check.Equal(t, a.Read("pins.json"), before)

	second := a.PinRelease(t, "0.9.0", "--allow-abi-change")
	third := a.PinRelease(t, "0.9.1")
	check.Equal(t, a.History("base"), []digest.Digest{third, second, first})

	a.Pin(t, "--contains", "numpy>=1").Expect(0, firstName, "numpy 1.22.0")
	a.Pin(t, "--contains", "numpy>=2").Expect(errkind.ExitRejected, "no image of pins.json")
	a.Pin(t, "--verify").Expect(0, "base: ok", firstName+": vanished")
	a.Pin(t, "--verify", "--site", oldSite).Expect(errkind.ExitRejected, "base: refused")
	a.Pin(t, "--rollback", firstName).Expect(errkind.ExitRejected, "no longer holds")

	// A rollback works although the tag has moved on, and finds the site file from another directory.
	elsewhere := a
	elsewhere.Dir = t.TempDir()
	elsewhere.Pin(t, "--pins", a.Path("pins.json"), "--rollback", "base").Expect(0, "rolled back")
	check.Equal(t, a.History("base"), []digest.Digest{second, third, first})
	a.Pin(t, "--verify").Expect(0)

	// A revoked image stays revoked after it has expired.
	a.Revoke(t, "base@"+harness.Short(third)).Expect(0, "revoked a flaw")
	a.Pin(t, "--rollback", "base").Expect(errkind.ExitRejected, "has been revoked")
	a.Pin(t, "--keep", "0").Expect(0, harness.Short(first)+": expired")
	check.Equal(t, a.History("base"), []digest.Digest{second})
	a.PinAs(t, "oci:images:base", "again").Expect(errkind.ExitRejected, "a flaw")

	check.NoError(t, os.RemoveAll(a.Path("images")))
	var result schema.Pins
	a.Pin(t, "--verify", "--json").Expect(errkind.ExitRejected).Decode(&result)
	check.Equal(t, result.Schema, 1)
	check.Equal(t, result.Pins[0].Status, pinning.Vanished)
	check.Equal(t, result.Pins[0].Digest, second)
}

func TestRequireResultPinsOnlyATestedImage(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.Release(t, "base", "1.22.0")
	resultOn := func(ranks int) string {
		const format = `0: {"schema":1,"passed":true,"image":{"input_hash":%q},` +
			`"site":"topaz","hosts":["a","b"],"ranks":%d,"device":"cpu"}`
		return fmt.Sprintf(format, harness.ReleaseInputHash("base", "1.22.0"), ranks)
	}
	a.WriteFiles(t, map[string]string{
		"crash.out": "Segmentation fault\n",
		"alone.out": resultOn(1),
		"cut.out":   resultOn(2) + "\n",
		"later.out": resultOn(2) + "\n" + launch.Failure + "\n",
		"job.out":   "starting\r\n" + resultOn(2) + "\r\n" + launch.Finished + "\r\n",
	})

	for file, want := range map[string]string{
		"crash.out": "holds no result",
		"alone.out": "alone.out had a world of 1",
		"cut.out":   "cut.out lacks the line",
		"later.out": "a later step",
	} {
		a.PinImage(t, "oci:images:base", "--require-result", file).Expect(errkind.ExitRejected, want)
	}

	a.PinImage(t, "oci:images:base", "--require-result", "alone.out", "--require-result", "job.out").Expect(0)
	recorded := a.ReadPins().Pins["base"].Current.TestResults
	check.Equal(t, recorded, []pins.TestResult{{Site: "topaz", Hosts: 2, Ranks: 2, Device: "cpu"}})
}

func TestPinRefusesBadUsage(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.PinRelease(t, "1.22.0")
	foreign := a.WriteSmallImage(t, "foreign", nil, nil)
	for args, want := range map[string]string{
		"oci:images:base":                                  "name a site file",
		foreign + " --site topaz.hcl":                      "give one with --name",
		"oci:images:base --site topaz.hcl --name ../a":     "cannot name a pin",
		"oci:images:base oci:images:base --site topaz.hcl": "two of the images",
		"--revoke none --reason x":                         "no such pin",
		"--revoke base":                                    "go together",
		"--rollback bsae":                                  `Did you mean "base"`,
		"--rollback base@0":                                "names no single image",
		"--verify --keep 1":                                "only read",
		"--install=":                                       "is empty",
		"--install a:b":                                    "cannot be on a PATH",
		"--pins mxnet2-cpu.lock.json --keep 1":             "is not a pins file",
	} {
		refused := a.Pin(t, strings.Fields(args)...).Expect(errkind.ExitUsage, want)
		check.Equal(t, refused.Stdout(), "")
	}
}

func TestConcurrentPinsLoseNothing(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.Release(t, "base", "1.22.0")

	var running []*harness.Process
	for n := range 6 {
		running = append(running, a.PinAs(t, "oci:images:base", fmt.Sprint("team-", n)))
	}
	for _, pin := range running {
		pin.Expect(0)
	}
	check.Equal(t, len(a.ReadPins().Pins), len(running))
}

func TestAPinnedImageKeepsATag(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t).WithPrivateUmask()
	registry := harness.StartRegistry(t)
	repository := "docker://" + registry.Host() + "/base"
	nightly := repository + ":nightly"
	first := a.ReleaseTo(t, nightly, "1.22.0")
	pinTag := "pin-" + first.Encoded()

	// Adding the tag does not take the directory away from other users.
	indexFile := a.Path("images/index.json")
	check.NoError(t, os.Chmod(indexFile, 0o644))
	a.PinAs(t, "oci:images:base", "local").Expect(0, "tag "+pinTag)
	check.Equal(t, check.Must(os.Stat(indexFile)).Mode().Perm(), 0o644)
	a.PinAs(t, nightly, "remote").Expect(0, "tag "+pinTag)

	second := a.ReleaseTo(t, nightly, "1.22.1")
	check.Equal(t, a.OpenImage(t, "images", "").Descriptor.Digest, second)
	check.Equal(t, a.OpenImage(t, "images", pinTag).Descriptor.Digest, first)
	check.Equal(t, harness.OpenReference(t, repository+":"+pinTag).Descriptor.Digest, first)

	// Where no tag can be added, an existing one will do, and only --strict insists on one.
	registry.ReadOnly.Store(true)
	a.PinAs(t, repository+":"+pinTag, "remote").Expect(0, "tag "+pinTag)
	a.PinAs(t, nightly, "remote", "--strict").Expect(errkind.ExitEnvironment, "cannot be tagged")
	check.Equal(t, a.History("remote"), []digest.Digest{first})
	a.PinAs(t, nightly, "remote").Expect(0, "remote: pinned", "cannot be tagged")
}

// manifestFile returns a layer's files that give an image an ABI manifest.
func manifestFile(manifest abi.Manifest) map[string]string {
	return map[string]string{abi.ManifestPath: string(check.Must(json.Marshal(manifest)))}
}

func TestAnImageCannotWaiveItsOwnErrors(t *testing.T) {
	t.Parallel()
	const (
		rule   = "missing-library"
		accept = "--accept-waiver"
		broken = "oci:images:broken"
		waived = "oci:images:waived"
	)
	a := harness.NewAdmin(t)
	a.Release(t, "base", "1.22.0")
	a.Extend(t, "base", "broken", map[string]string{
		harness.SitePackages + "numpy/core.so": harness.ExtensionModule("libabsent.so.1"),
	})
	manifest := a.AuditFails(t, rule, broken).Manifest
	manifest.Waivers = []abi.Waiver{{Rule: rule, Reason: "the host has it"}, {Rule: "site-cpu", Reason: "trust me"}}
	a.Extend(t, "broken", "waived", manifestFile(manifest))

	finding := a.AuditFails(t, rule, waived).Findings[0]
	harness.ExpectFindingSays(t, finding, "the host has it", "--accept-waiver missing-library")
	a.Check(t, errkind.ExitRejected, waived, "--site", "topaz.hcl")
	a.PinAs(t, waived, "waived").Expect(errkind.ExitRejected, "libabsent.so.1")

	// Accepting a waiver does not make one.
	a.AuditFails(t, rule, broken, accept, rule)
	a.Start(t, "audit", waived, accept, "missing-librarx").Expect(errkind.ExitUsage, `Did you mean "missing-library"`)

	a.AuditPasses(t, waived, accept, rule)
	a.Check(t, 0, waived, "--site", "topaz.hcl", accept, rule)
	a.PinAs(t, waived, "waived", accept, rule).Expect(0)
	a.Pin(t, "--verify").Expect(0, "waived: ok")

	// Each waiver has to be accepted by itself.
	oldSite := writeOldSite(t, a)
	a.Pin(t, "--verify", "--site", oldSite).Expect(errkind.ExitRejected, "--accept-waiver site-cpu")
	result := a.Check(t, 0, waived, "--site", oldSite, accept, rule, accept, "site-cpu")
	check.Equal(t, result.Verdict, abi.Warn)
}

func TestCheckPrintsTheScriptOfTheSitesScheduler(t *testing.T) {
	t.Parallel()
	a := harness.NewAdmin(t)
	a.Release(t, "base", "1.22.0")
	pbs := a.WriteSite(t, "onyx", `qsub = ["-A ml"]`)
	slurm := a.WriteSite(t, "topaz", `launcher = "srun"`)
	run := func(site, flag string) *harness.Process {
		return a.Start(t, "check", "oci:images:base", "--site", site, flag)
	}

	check.Contains(t, run(pbs, "--qsub").Expect(0).Stdout(), "\n#PBS -A ml\n")
	run(pbs, "--sbatch").Expect(errkind.ExitUsage, "onyx runs PBS", "--qsub")
	run(slurm, "--qsub").Expect(errkind.ExitUsage, "topaz runs Slurm", "--sbatch")
	run(a.WriteSite(t, "vague"), "--qsub").Expect(errkind.ExitUsage, `add scheduler = "pbs"`)

	sites := a.Check(t, 0, "oci:images:base", "--site", pbs, "--site", slurm, "--sbatch", "--qsub").Sites
	check.Contains(t, sites[0].Qsub, "#PBS")
	check.Contains(t, sites[1].Sbatch, "#SBATCH")
	check.Equal(t, sites[0].Sbatch+sites[1].Qsub, "")
}
