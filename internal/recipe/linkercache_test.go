package recipe

import (
	"slices"
	"testing"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

func TestOnlyTensorFlowHasNVIDIAsWheelsInItsLinkerCache(t *testing.T) {
	for framework, want := range map[string]bool{frameworks.TensorFlow: true, frameworks.PyTorch: false} {
		build := plan.Build{CUDA: &plan.CUDA{}, Python: plan.Python{Minor: "3.11"}}
		build.Declared.Settings = &stack.Settings{}
		build.Wheel.Name = framework
		step := newLinkerCacheStep(build)
		if slices.Contains(step.Env, "NVIDIA_WHEELS=/opt/stack/lib/python3.11/site-packages/nvidia") != want {
			t.Errorf("%s: the step's variables are %v", framework, step.Env)
		}
	}
}
