package sitecheck

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/test/check"
)

// The site "vague" earns a warning for naming no launcher, and "other" binds an MPI of the wrong family.
const siteFile = `
site "good" {
  launcher = "mpirun"
}
site "other" {
  launcher = "mpirun"
  mpi      = "openmpi==4.1.4"
  mpi_mode = "bind"
}
site "vague" {
}
`

// checkSites checks the test image against the named sites of siteFile.
func checkSites(t *testing.T, request Request, sites ...string) Outcome {
	t.Helper()
	dir := writeTree(t, map[string][]byte{"sites.hcl": []byte(siteFile)})
	for _, site := range sites {
		request.SiteFiles = append(request.SiteFiles, filepath.Join(dir, "sites.hcl")+"#"+site)
	}
	request.Target = writeImageRoot(t)
	request.Ranks = 2
	request.Nodes = 2

	outcome, err := Check(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func TestARefusedSiteFailsTheCheckAndOthersKeepTheirLines(t *testing.T) {
	outcome := checkSites(t, Request{Command: []string{"train"}}, "good", "other")
	if !outcome.Failed || outcome.Verdict != abi.Refused {
		t.Errorf("the check did not fail: %+v", outcome.Findings)
	}

	good := outcome.Sites[0]
	if !strings.HasPrefix(good.Launch, "mpirun -np 2 ") || !strings.HasSuffix(good.Launch, " train") {
		t.Errorf("got %+v", good)
	}
	other := outcome.Sites[1]
	if other.Verdict != abi.Refused || other.Launch != "" {
		t.Errorf("got %+v", other)
	}
}

func TestAWarningFailsOnlyAStrictCheck(t *testing.T) {
	for _, strict := range []bool{false, true} {
		outcome := checkSites(t, Request{Strict: strict}, "vague")
		if outcome.Verdict != abi.Warn || outcome.Failed != strict {
			t.Errorf("strict is %v: got the verdict %s, and failed is %v", strict, outcome.Verdict, outcome.Failed)
		}
	}
}

func TestSkippedSitesDoNotCount(t *testing.T) {
	outcome := checkSites(t, Request{FirstSiteOnly: true, Sbatch: true}, "good", "other")
	if outcome.Failed || len(outcome.Sites) != 1 || !slices.Equal(outcome.SkippedSites, []string{"other"}) {
		t.Fatalf("got %+v", outcome)
	}
	if !strings.HasPrefix(outcome.Sites[0].Sbatch, "#!/bin/bash\n") {
		t.Errorf("got the script %q", outcome.Sites[0].Sbatch)
	}
}

func TestALauncherIsNotStartedOnceForEachRank(t *testing.T) {
	request := Request{Command: []string{"/env/bin/torchrun", "train.py"}, Ranks: 8}
	_, err := Check(t.Context(), request)
	check.Contains(t, fmt.Sprint(err), "each torchrun would start a world of its own")

	request.Ranks = 1
	check.NoError(t, request.checkCommand())
}

func TestTheScriptIsForTheSiteThatWasGivenFirst(t *testing.T) {
	outcome := checkSites(t, Request{FirstSiteOnly: true, Sbatch: true}, "other", "good")
	if !outcome.Failed || outcome.Sites[0].Name != "other" || !slices.Equal(outcome.SkippedSites, []string{"good"}) {
		t.Errorf("got %+v", outcome)
	}
}

func TestTheSitesForAScriptMayComeFromAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	check.NoError(t, err)
	defer reader.Close()
	check.Must(writer.WriteString(siteFile))
	check.NoError(t, writer.Close())

	request := Request{FirstSiteOnly: true, SiteFiles: []string{fmt.Sprint("/dev/fd/", reader.Fd())}}
	sites, skipped, err := request.readSites()
	check.NoError(t, err)
	check.Equal(t, sites[0].Name, "good")
	check.Equal(t, skipped, []string{"other", "vague"})
}
