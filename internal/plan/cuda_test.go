package plan

import (
	"slices"
	"testing"

	"stackbuild/internal/abi"
)

func TestAnOldWheelGetsAPackagedNVCCUnlessSomethingRulesItOut(t *testing.T) {
	const torch20 = `framework = "torch==2.0.0";`
	for _, text := range []string{torch20, mxnetCU102, `framework = "tensorflow==2.8.4"`, torch20 + ` | driver = "525"`} {
		cell := planStack(t, text, Known{})
		if cell.Build == nil || cell.Build.CUDA.NVCC != "12.1" {
			t.Errorf("%s: %+v", text, cell.Findings)
		}
		expectFinding(t, cell, abi.Warning, "nvcc-cuda", "driver 525.60.13")
	}

	for text, want := range map[string]string{
		torch20 + ` | driver = "470.82.01"`:      `hpc has 470.82.01 => give a CUDA 11.7 toolkit.*; or set nccl = "none"`,
		torch20 + ` | gpus = [37]`:               "cannot compile for sm_37",
		torch20 + `extension "torch-scatter" {}`: "extension builder",
	} {
		expectFinding(t, planStack(t, text, Known{}), abi.Error, "nvcc-unavailable", want)
	}
}

func TestKernelsAreCompiledForTheNearestTargetThatNVCCHas(t *testing.T) {
	const torch28 = `framework = "torch==2.8.0";`
	for text, want := range map[string][]int{
		// nvcc 12.8 also has sm_101, whose kernels run on no other GPU.
		torch28 + ` | gpus = [103]`:                                        {100},
		torch28 + `cuda { architectures = [90, 121] }`:                     {90, 120},
		torch28 + `cuda { nvcc = 12.9 } | gpus = [103]`:                    {103},
		`framework = "torch==2.0.1";` + toolkit("11.7") + ` | gpus = [89]`: {86},
	} {
		cell := planStack(t, text, Known{})
		if cell.Build == nil || !slices.Equal(cell.Build.CUDA.Architectures, want) {
			t.Errorf("%s: want %v, got %+v with %+v", text, want, cell.Build, cell.Findings)
		}
	}
}

func TestPTXMustBeNoNewerThanTheDriver(t *testing.T) {
	const only80 = torch27 + "cuda { architectures = [80] }"
	cell := planStack(t, only80+` | driver = "535.104.05"; gpus = [90]`, Known{})
	expectFinding(t, cell, abi.Error, "site-ptx", "horovod has only PTX 8.5.* => remove cuda.architectures; or ")
	cell = planStack(t, `framework = "tensorflow==2.15.1" | driver = "525.85.12"; gpus = [90]`, Known{})
	expectFinding(t, cell, abi.Error, "site-ptx", `tensorflow 2.15.1 has only PTX.* => set framework = "tensorflow==2.1[6-8]`)

	for _, text := range []string{
		only80 + ` | driver = "555.42.02"; gpus = [90]`,
		only80 + ` | driver = "535.104.05"; gpus = [86]`,
		`framework = "tensorflow>=2.14,<2.16" | driver = "525.85.12"; gpus = [90]`,
		`framework = "tensorflow==2.12.1" | driver = "525.85.12"; partition "a" { gpus = [90] }; partition "b" {}`,
	} {
		if cell := planStack(t, text, Known{}); cell.Build == nil {
			t.Errorf("%s: %+v", text, cell.Findings)
		}
	}
}

func TestAPackageThatNeedsANewerGPU(t *testing.T) {
	cell := planStack(t, torch27+`extension "flash-attn" {} | gpus = [70, 80]`, Known{})
	expectFinding(t, cell, abi.Error, "extension-gpu", `sm_80 or later.* => remove the block extension "flash-attn"`)
	cell = planStack(t, torch27+`packages = ["flash-attn>=2"] | gpus = [75]`, Known{})
	expectFinding(t, cell, abi.Error, "extension-gpu", `remove "flash-attn>=2" from packages`)

	cell = planStack(t, torch27+`packages = ["flash-attn==1.0.9"] | gpus = [75]`, Known{})
	if cell.Build == nil {
		t.Errorf("the release for Turing got %+v", cell.Findings)
	}
	const waived = torch27 + `extension "flash-attn" {}; waive "extension-gpu" { reason = "only on A100s" }`
	cell = planStack(t, waived+" | gpus = [70, 80]", Known{})
	if cell.Build == nil || !slices.Equal(cell.Build.Extensions[0].Architectures, []int{80}) {
		t.Errorf("with a waiver: %+v", cell.Findings)
	}
	expectFinding(t, planStack(t, waived+" | gpus = [70]", Known{}), abi.Error, "extension-fit", "sm_80 or later")
}

func TestACPUWheelForGPUsGetsAWarningThatNamesACUDAWheel(t *testing.T) {
	const site = ` | driver = "550.54.15"; gpus = [80]`
	for text, want := range map[string]string{
		`framework = "torch==2.7.1+cpu"`:  `"torch==2.7.1"`,
		`framework = "torch==2.11.0+cpu"`: `"torch==2.10.0"`,
		tf214:                             `"tensorflow==2.14.0"`,
		`framework = "mxnet==1.9.1"`:      `"mxnet-cu11\d==1.9.1"`,
	} {
		expectFinding(t, planStack(t, text+site, Known{}), abi.Warning, "idle-gpus", "=> set framework = "+want)
	}
	if cell := planStack(t, `framework = "torch==9.9"`+site, Known{}); cell.hasFinding(abi.Warning, "idle-gpus", "") {
		t.Error("an unknown wheel was taken for a CPU build")
	}
}

func TestTheFixesForAnOldDriverLeadToABuild(t *testing.T) {
	const old = ` | driver = "470.82.01"; gpus = [70]`
	cell := planStack(t, mxnetCU102+`cuda { nvcc = 12.1 }`+old, Known{})
	expectFinding(t, cell, abi.Error, "site-driver", "=> give a CUDA 10.2 or 11.8 toolkit in cuda.toolkit")
	for _, release := range []string{"10.2", "11.8"} {
		cell = planStack(t, mxnetCU102+`cuda { toolkit = "/usr" }`+old, Known{Toolkit: &abi.Image{CUDA: release}})
		if cell.Build == nil || cell.Build.CUDA.NVCC != release {
			t.Errorf("with a toolkit of CUDA %s: %+v", release, cell.Findings)
		}
	}

	const torch212, dataCentre = `framework = "torch==2.12.0";`, ` | driver = "550.54.15"; gpus = [90]`
	cell = planStack(t, torch212+dataCentre, Known{})
	expectFinding(t, cell, abi.Error, "site-driver", "compat = true in its cuda block")
	cell = planStack(t, torch212+`cuda { compat = true }`+dataCentre, Known{})
	if cell.Build == nil || !cell.Build.CUDA.Compat.Replaces("550.54.15") {
		t.Errorf("with cuda.compat: %+v", cell.Findings)
	}
}

func TestCompatWithNoPackagedDriverIsAWarning(t *testing.T) {
	cell := planStack(t, mxnetCU102+`horovod = "none"; cuda { compat = true }`, Known{})
	expectFinding(t, cell, abi.Warning, "site-compat", "known for CUDA 10.2 => remove cuda.compat")
}
