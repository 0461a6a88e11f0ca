package launch

import (
	"os/exec"
	"strings"
	"testing"

	"stackbuild/internal/abi"
)

func TestNCCLNetIsDroppedOnlyForOneSlingshotNode(t *testing.T) {
	slingshot := abi.Site{Fabric: abi.Slingshot, Launcher: abi.Srun}
	underMpirun := abi.Site{Fabric: abi.Slingshot, Launcher: abi.Mpirun}
	setBySite := abi.Site{Fabric: abi.Slingshot, Env: map[string]string{"NCCL_NET": "OFI"}}

	for _, test := range []struct {
		site                abi.Site
		stepNodes, jobNodes string
		want                string
	}{
		{site: slingshot, stepNodes: "2", jobNodes: "2", want: abi.OFINetwork},
		{site: slingshot, stepNodes: "1", jobNodes: "2", want: "unset"},
		{site: slingshot, want: "unset"},
		{site: underMpirun, stepNodes: "1", jobNodes: "2", want: abi.OFINetwork},
		{site: setBySite, stepNodes: "1", jobNodes: "1", want: "OFI"},
		{site: abi.Site{Fabric: abi.EFA}, stepNodes: "1", jobNodes: "1", want: abi.OFINetwork},
	} {
		job := Job{Site: test.site, Prefix: "/usr", NCCL: &NCCLPlugin{Network: abi.OFINetwork}}
		job.Manifest.MPI = &abi.MPI{}
		args := append(job.ContainerCommand(), "sh", "-c", `echo "${NCCL_NET-unset}"`)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = []string{
			"PATH=/usr/bin:/bin", "SLURM_STEP_NUM_NODES=" + test.stepNodes, "SLURM_JOB_NUM_NODES=" + test.jobNodes,
		}

		output, err := cmd.CombinedOutput()
		if got := strings.TrimSpace(string(output)); err != nil || got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
