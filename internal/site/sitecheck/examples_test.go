package sitecheck

import (
	"testing"

	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/test/check"
)

func TestExampleSitesStartAPyTorchWithNCCL(t *testing.T) {
	nccl := ncclAccepting("2.26.2", 6, 10)
	nccl.Soname = ""
	nccl.Sections[".nv_fatbin"] = elftest.Kernels(80, 90)
	cudart := libraryAt(imageLibs+"/libcudart.so", elftest.Library{Soname: "libcudart.so.12"})
	target := writeTorchImage(t, torchPackage(nccl), cudart)

	for name, want := range map[string][]string{
		"aws-efa":          {"--container-image=", "NCCL_NET=", "FI_EFA_USE_HUGE_PAGE=0"},
		"cray-slingshot":   {"--environment=", "NCCL_NET=", "FI_CXI_DISABLE_HOST_REGISTER=1"},
		"pbs":              {"mpiexec", "--nv", "NCCL_NET=", "FI_CXI_DISABLE_HOST_REGISTER=1"},
		"slurm-infiniband": {"srun", "--nv", "--gres=gpu:a100:4"},
	} {
		t.Run(name, func(t *testing.T) {
			outcome := check.Must(Check(t.Context(), Request{
				Target:    target,
				SiteFiles: []string{"../../../stacks/sites/" + name + ".hcl"},
				Command:   []string{"python", "train.py"},
				Ranks:     16,
				Nodes:     2,
				Sbatch:    true,
				Qsub:      true,
			}))
			if outcome.Failed {
				t.Fatalf("got %+v", outcome.Findings)
			}
			check.Contains(t, outcome.Sites[0].Launch, want...)
			check.Contains(t, outcome.Sites[0].Script(), want...)
		})
	}
}
