package sitecheck

import (
	"path/filepath"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/launch"
	"stackbuild/test/check"
)

func TestBindsThatWouldFailAreReported(t *testing.T) {
	image := writeImageRoot(t)
	for _, test := range []struct {
		runtime, bind string
		want          abi.Severity
	}{
		{abi.Apptainer, "/scratch/a,$b", ""},
		{abi.Apptainer, "/usr/share", ""},
		{abi.Apptainer, "/usr/", abi.Error},
		{abi.Apptainer, "/scratch/$USER", abi.Error},
		{abi.Apptainer, "/mnt,/srv", abi.Error},
		{abi.Apptainer, "/scratch:/usr/bin", abi.Error},
		{abi.Enroot, "/a$(id)", abi.Error},
		{abi.ContainerEngine, "/a,b", abi.Error},
		{abi.Shifter, "/scratch", abi.Warning},
		{abi.Sarus, "/etc/slurm", abi.Warning},
	} {
		site := abi.Site{Name: "s", Runtime: test.runtime, Binds: []string{test.bind}}
		var got abi.Severity
		for _, finding := range check.Must(Audit(t.Context(), image, []abi.Site{site}, targets.Options{})).Findings {
			if finding.Rule == rules.SiteBind.ID {
				got = finding.Severity
			}
		}
		if got != test.want {
			t.Errorf("%s with %s: got %q, want %q", test.runtime, test.bind, got, test.want)
		}
	}
}

func TestAPluginsPrefixStaysWritable(t *testing.T) {
	site := slingshotSite()
	site.NCCLPlugin = writeHostPlugin(t, ofiPlugin(4, 11))
	_, job := checkPlugin(t, writeTorchImage(t), site)
	check.Contains(t, launch.Line(job.ContainerCommand()), "--bind "+site.NCCLPlugin+" ")
}

func TestASitesBindDecidesTheModeOfAPrefixUnderIt(t *testing.T) {
	site := slingshotSite()
	site.NCCLPlugin = writeHostPlugin(t, ofiPlugin(4, 11))
	parent := filepath.Dir(site.NCCLPlugin)
	site.Binds = []string{parent + ":" + parent + ":ro"}
	_, job := checkPlugin(t, writeTorchImage(t), site)
	check.NotContains(t, launch.Line(job.ContainerCommand()), "--bind "+site.NCCLPlugin+" ")
}
