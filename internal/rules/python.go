package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// PythonRange checks that Horovod and the framework run on the image's Python.
var PythonRange = &Rule{
	ID:    "python-range",
	Title: "The framework does not work on that Python",
	Explanation: "Horovod needs Python 3.6 or later, and each release of TensorFlow and PyTorch has wheels for only " +
		"a few minor releases of Python. MXNet's wheel installs on any Python, but the numpy that it needs has " +
		"no wheel after Python 3.11, or after 3.7 for MXNet 1.4. PyTorch 1.11 has a wheel for Python 3.10, but its " +
		"torchrun crashes there.",
	Fix:    "Leave python out, or choose one in the range.",
	Source: "https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/",
	topic:  OnPython,
	check:  checkPythonRange,
}

func checkPythonRange(f *Facts, r *report) {
	python := version.Truncate(f.Python.Version, 2)
	if python == "" {
		return
	}

	const fix = "leave python out, or choose one in the range"
	switch {
	case before(python, "3.6") && frameworks.Get(f.Framework.Name).Horovod != nil:
		finding := r.add(abi.Error, fix, "Horovod needs Python 3.6 or later, and the stack has %s", python)
		finding.Source = horovodSource + "setup.py"
	case len(f.WheelPythons) > 0 && !slices.Contains(f.WheelPythons, python):
		r.add(abi.Error, fix, "%s has wheels for Python %s, and the stack has %s",
			f.framework(), strings.Join(f.WheelPythons, ", "), python)
	case torchrunCrashes(f.Framework, python):
		finding := r.add(abi.Error, "choose Python 3.9, or PyTorch 1.12 or later",
			"the torchrun of %s crashes on Python %s at the end of every job", f.framework(), python)
		finding.Source = "https://github.com/pytorch/pytorch/issues/72086"
	case f.Framework.Name == frameworks.MXNet:
		if newest := newestPythonForMXNet(f.Framework.Version); before(newest, python) {
			r.add(abi.Error, fix, "the numpy that %s needs has no wheel after Python %s, and the stack has %s",
				f.framework(), newest, python)
		}
	}
}

// torchrunCrashes reports whether the self-test cannot pass, because it starts torch.distributed under torchrun.
func torchrunCrashes(framework abi.Framework, python string) bool {
	return framework.Name == frameworks.PyTorch && version.Truncate(framework.Version, 2) == "1.11" && python == "3.10"
}

// newestPythonForMXNet returns the last Python that has a wheel of the numpy that a release of MXNet needs.
func newestPythonForMXNet(release string) string {
	if before(release, "1.5") {
		return "3.7"
	}
	return "3.11"
}

// A torchCompileLimit is a row of tables/torch-compile.json, which is sorted by release.
// The limits come from the version check in PyTorch's own wheels.
type torchCompileLimit struct {
	// Until is the first release of PyTorch whose torch.compile accepts RefusedPython.
	Until string `json:"until"`
	// RefusedPython is the oldest Python that the releases before Until refuse.
	RefusedPython string `json:"refused_python"`
	Source        string `json:"source"`
}

var torchCompileLimits = mustLoadTable[torchCompileLimit]("torch-compile.json")

// HasTorchCompile reports whether a framework has a torch.compile that runs on a release of Python.
func HasTorchCompile(framework abi.Framework, python string) bool {
	if framework.Name != frameworks.PyTorch || version.Major(framework.Version) < 2 {
		return false
	}
	for _, limit := range torchCompileLimits {
		if before(framework.Version, limit.Until) {
			return before(python, limit.RefusedPython)
		}
	}
	return true
}

// CompilePython checks that torch.compile runs in an image that keeps its compiler.
var CompilePython = &Rule{
	ID:    "compile-python",
	Title: "torch.compile does not work on that Python",
	Explanation: "PyTorch 2.0, 2.2, 2.3, 2.5 and 2.9 have wheels for a Python that their torch.compile rejects. " +
		"The rest of PyTorch works on it, so this is a warning, and the image is built without the compile test. " +
		"If the stack does not set python, the planner chooses the previous release.",
	Fix:    "Choose an older Python, or set jit = false.",
	Source: "https://github.com/pytorch/pytorch/blob/v2.0.1/torch/_dynamo/eval_frame.py",
	topic:  OnPython,
	check:  checkCompilePython,
}

func checkCompilePython(f *Facts, r *report) {
	if !f.JIT || !f.frameworkAtLeast(frameworks.PyTorch, "2") {
		return
	}
	// PythonRange reports a Python that has no wheel at all.
	python := version.Truncate(f.Python.Version, 2)
	if slices.Contains(f.WheelPythons, python) && !HasTorchCompile(f.Framework, python) {
		r.add(abi.Warning, "choose an older Python, or set jit = false",
			"the torch.compile of %s refuses Python %s", f.framework(), python)
	}
}
