package cli

import (
	"os"
	"testing"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/probe"
	"stackbuild/internal/stack"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

func TestProbeWritesASiteFile(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	probeHere := func(args ...string) *harness.Process {
		return m.Start(t, append([]string{"probe", "--name", "here"}, args...)...)
	}

	// The printed text, the file and the JSON agree.
	printed := probeHere().Expect(0).Stdout()
	var result probe.Report
	probeHere("-o", "site.hcl", "--json").Expect(0, `"schema": 1`).Decode(&result)
	check.Equal(t, m.Read("site.hcl"), printed)
	site := check.Must(stack.ReadSites([]string{m.Path("site.hcl")}))[0]
	if site.GLIBC == "" || site.GLIBC != result.Site.GLIBC {
		t.Fatalf("the file has glibc %q, and the JSON %q", site.GLIBC, result.Site.GLIBC)
	}
	probeHere("-o", "site.hcl").Expect(0)

	// Only --force replaces a file that the user has edited, even behind a symlink.
	m.Edit(t, "site.hcl", "{", "{\n  binds = [\"/scratch\"]")
	edited := m.Read("site.hcl")
	check.NoError(t, os.Symlink("site.hcl", m.Path("link.hcl")))
	probeHere("-o", "link.hcl").Expect(errkind.ExitUsage, "--force", `site "here"`)
	check.Equal(t, m.Read("site.hcl"), edited)
	probeHere("-o", "link.hcl", "--force").Expect(0)
	check.Equal(t, m.Read("site.hcl"), printed)
}

func TestProbeExplainsWhatItCannotDo(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	m.Start(t, "probe", "-o", ".", "--force").Expect(errkind.ExitUsage, "not a plain file")
	m.Start(t, "probe", "-o", "no/site.hcl").
		Expect(errkind.ExitEnvironment, "cannot write no/site.hcl: no such file", "glibc")
	m.Start(t, "probe", "--name", "my site").Expect(errkind.ExitUsage, "not a site's name")
	m.Start(t, "probe", "--srun", "p").Expect(errkind.ExitEnvironment, "no srun on PATH")
	m.Start(t, "probe", "--qsub", "q").Expect(errkind.ExitEnvironment, "no qsub on PATH")
	m.Start(t, "probe", "--srun", "p", "--qsub-option=-Aml").Expect(errkind.ExitUsage, "one scheduler")
}
