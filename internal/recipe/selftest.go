package recipe

import (
	"path"

	"stackbuild/internal/abi"
	"stackbuild/internal/install"
	"stackbuild/internal/layer"
	"stackbuild/internal/plan"
)

func addSelfTest(tree *layer.Tree, runtime install.Target, build plan.Build) {
	backend := build.Wheel.Name
	if !build.HasHorovod() {
		backend = "plain"
	}
	modules := []string{"__init__", "backend", "checks", "gpus", "launcher", "proof", "transport", backend + "_backend"}
	switch build.Wheel.Name {
	case abi.PyTorch:
		modules = append(modules, "gloo", "pytorch_checks")
	case abi.TensorFlow:
		modules = append(modules, "tensorflow_devices")
	}
	for _, module := range modules {
		name := "stackbuild_selftest/" + module + ".py"
		tree.PutBytes(path.Join(runtime.SitePackages(), name), 0o644, embeddedFile(name))
	}
	tree.PutBytes(prefix+"/bin/stackbuild-selftest", 0o755, embeddedFile("scripts/stackbuild-selftest.py"))
}
