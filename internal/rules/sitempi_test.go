package rules

import (
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func TestTheLauncherOfAPBSSiteMustSuitTheImage(t *testing.T) {
	openMPI := abi.MPI{Name: abi.OpenMPI, Family: abi.OpenMPI, Version: "5.0.11", PMI: []string{"pmix"}}
	mpich := abi.MPI{Name: abi.MPICH, Family: abi.MPICH, Version: "4.3.2", PMI: []string{"pmi2"}}
	tests := []struct {
		image    abi.MPI
		site     abi.Site
		severity abi.Severity
		// message is empty if there is to be no finding.
		message string
	}{
		{openMPI, abi.Site{Scheduler: abi.PBS, MPI: abi.OpenMPI}, "", ""},
		{mpich, abi.Site{Launcher: abi.Mpiexec, MPI: "intelmpi", PMI: []string{"pmix"}}, "", ""},
		{mpich, abi.Site{Launcher: abi.Mpiexec, MPI: abi.CrayMPICH, MPIMode: abi.Bind}, "", ""},
		{mpich, abi.Site{Scheduler: abi.PBS, MPI: abi.OpenMPI}, abi.Error, "the mpiexec of openmpi"},
		{openMPI, abi.Site{Launcher: abi.Mpiexec, MPI: abi.CrayMPICH}, abi.Error, "a world of its own"},
		{mpich, abi.Site{Launcher: abi.Mpiexec, MPI: abi.CrayMPICH}, abi.Warning, "PALS"},
		{mpich, abi.Site{Qsub: []string{"-A ml"}}, abi.Warning, "does not give its mpi,"},
	}

	for _, test := range tests {
		test.site.Fabric = abi.Ethernet
		facts := Facts{Manifest: abi.Manifest{MPI: &test.image}, Sites: []abi.Site{test.site}, Foreign: true}
		findings := facts.CheckSites(facts.Sites, nil)
		findings = append(findings, facts.UnknownAbout(test.site, facts.Sites)...)

		isRight := len(findings) == 0
		if test.message != "" {
			isRight = len(findings) == 1 && findings[0].Severity == test.severity &&
				strings.Contains(findings[0].Message, test.message)
		}
		if !isRight {
			t.Errorf("%s on %+v: got %+v", test.image.Name, test.site, findings)
		}
	}
}
