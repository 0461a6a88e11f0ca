package sitecheck

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
)

// writeEnvironment writes a conda prefix with MPICH, and an mpi4py that needs glibc 2.28.
func writeEnvironment(t *testing.T) string {
	t.Helper()
	const (
		packages = "my env/lib/python3.11/site-packages/"
		module   = "mpi4py/MPI.cpython-311-x86_64-linux-gnu.so"
	)
	mpi4py := elftest.Library{
		Needed:  []string{"libmpi.so.12", "libc.so.6"},
		RunPath: "$ORIGIN/../../..",
		Imports: []string{"MPI_Init", "statx@GLIBC_2.28@libc.so.6"},
		Exports: []string{"PyInit_MPI"},
	}
	needsNewGLIBC := elftest.Library{Needed: []string{"libc.so.6"}, Imports: []string{"dlopen@GLIBC_2.34@libc.so.6"}}
	dir := writeTree(t, map[string][]byte{
		"my env/conda-meta/history":   nil,
		"my env/lib/python3.11/os.py": nil,
		"my env/bin/python3.11":       elftest.Library{Needed: []string{"libc.so.6"}}.Bytes(),
		"my env/bin/mpirun":           []byte("#!/bin/sh\nshift 2\nexec \"$@\"\n"),
		"my env/bin/train":            []byte("#!/bin/sh\necho trained \"$1\" $MKL_THREADING_LAYER\n"),
		// No import loads this program, so its glibc does not count.
		"my env/bin/debugger": needsNewGLIBC.Bytes(),

		"my env/lib/libmpi.so.12": elftest.Library{Soname: "libmpi.so.12", Exports: []string{"MPI_Init"}}.Bytes(),

		packages + module:                          mpi4py.Bytes(),
		packages + "mpi4py-4.0.dist-info/METADATA": []byte("Name: mpi4py\nVersion: 4.0\n"),
		packages + "mpi4py-4.0.dist-info/RECORD":   []byte(module + ",,\n"),

		// Nor does that of a back end for another vendor's GPUs.
		packages + "bits/libbits_cpu.so":         elftest.Library{Needed: []string{"libc.so.6"}}.Bytes(),
		packages + "bits/libbits_xpu2025.so":     needsNewGLIBC.Bytes(),
		packages + "bits-1.0.dist-info/METADATA": []byte("Name: bits\nVersion: 1.0\n"),
		packages + "bits-1.0.dist-info/RECORD":   []byte("bits/libbits_cpu.so,,\nbits/libbits_xpu2025.so,,\n"),
	})
	return filepath.Join(dir, "my env")
}

func TestAnEnvironmentIsLaunchedWithItsOwnProgramsAndNoContainer(t *testing.T) {
	// The site "other" would bind an MPI of the other family into an image.
	sites := writeTree(t, map[string][]byte{"sites.hcl": []byte(siteFile)})
	outcome, err := Check(t.Context(), Request{
		Target:    writeEnvironment(t),
		SiteFiles: []string{filepath.Join(sites, "sites.hcl#other")},
		Command:   []string{"train", "a model"},
		Ranks:     2,
		Options:   targets.Options{Variables: map[string]string{"MKL_THREADING_LAYER": "GNU"}},
	})
	if err != nil || outcome.Failed {
		t.Fatalf("got %v, with %v", err, outcome.Findings)
	}

	line := outcome.Sites[0].Launch
	output, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput()
	if err != nil || string(output) != "trained a model GNU\n" {
		t.Errorf("%s: %v: %s", line, err, output)
	}
}

func TestAnEnvironmentNeedsTheSitesGLIBC(t *testing.T) {
	prefix := writeEnvironment(t)
	for glibc, want := range map[string]string{
		"2.17": "has glibc 2.17, and mpi4py/MPI.cpython-311-x86_64-linux-gnu.so (mpi4py 4.0) needs 2.28",
		"2.28": "",
		"":     "does not give its glibc",
	} {
		site := abi.Site{Name: "s", Launcher: "mpirun", Fabric: abi.Ethernet, GLIBC: glibc}
		result, err := Audit(t.Context(), prefix, []abi.Site{site}, targets.Options{})
		if err != nil {
			t.Fatal(err)
		}

		findings := result.sites["s"].siteFindings
		isRefused := slices.ContainsFunc(abi.Select(findings, abi.Error), func(finding abi.Finding) bool {
			return finding.Rule == rules.SiteGLIBC.ID
		})
		saysIt := len(findings) == 1 && strings.Contains(findings[0].Message, want)
		if isRefused != (glibc == "2.17") || saysIt != (want != "") {
			t.Errorf("glibc %q: got %v", glibc, findings)
		}
	}
}

func TestAnEnvironmentsOwnMPIChoosesThePluginOfSrun(t *testing.T) {
	result, err := Audit(t.Context(), writeEnvironment(t), nil, targets.Options{})
	if err != nil {
		t.Fatal(err)
	}
	result.Manifest.MPI.PMI = []string{"pmix"}
	site := abi.Site{Launcher: "srun", PMI: []string{"pmix", "pmi2"}, MPI: abi.MPICH, MPIMode: abi.Bind}
	result.sites[site.Name] = checkOneSite(t, result.Result, site)
	outcome, err := outcomeOn(site, result, Request{Ranks: 2})
	if err != nil || !strings.HasPrefix(outcome.Launch, "srun --mpi=pmix ") {
		t.Errorf("got %s, %v", outcome.Launch, err)
	}
}

func checkOneSite(t *testing.T, audited targets.Result, site abi.Site) siteResult {
	t.Helper()
	checked, err := checkSite(t.Context(), audited, site, []abi.Site{site}, targets.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return checked
}

func TestOnlyAnImageNeedsItsOwnVerbsLibraries(t *testing.T) {
	for _, onHost := range []bool{false, true} {
		var audited targets.Result
		audited.Facts = rules.Facts{OnHost: onHost, Foreign: true}
		audited.Facts.NCCL = &abi.NCCL{Version: "2.21.5"}
		findings := checkOneSite(t, audited, abi.Site{Name: "s", Fabric: abi.InfiniBand}).siteFindings
		warns := slices.ContainsFunc(findings, func(f abi.Finding) bool { return f.Rule == rules.SiteNCCLFabric.ID })
		if warns == onHost {
			t.Errorf("on the host is %t: got %v", onHost, findings)
		}
	}
}

func TestNCCLsFabricDoesNotMatterWithoutGPUs(t *testing.T) {
	var audited targets.Result
	audited.Facts = rules.Facts{Foreign: true}
	audited.Facts.NCCL = &abi.NCCL{Version: "2.21.5"}
	if findings := checkOneSite(t, audited, abi.Site{Name: "s", Fabric: abi.EFA, NoGPUs: true}).siteFindings; len(findings) > 0 {
		t.Error(findings)
	}
}
