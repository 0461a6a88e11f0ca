//go:build gpu

package gpu

import (
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/rules"
	"stackbuild/test/check"
)

//go:embed testdata/describe_environment.py
var describeEnvironment string

// An environment is what Python and PyTorch say about themselves.
type environment struct {
	Executable string `json:"executable"`
	Python     string `json:"python"`
	Torch      string `json:"torch"`
	CXX11ABI   bool   `json:"cxx11_abi"`
	CUDA       string `json:"cuda"`
	// Packages maps each normalised name to a version.
	Packages map[string]string `json:"packages"`
}

func askPython(t *testing.T) environment {
	t.Helper()
	var installed environment
	check.NoError(t, json.Unmarshal([]byte(output(t, python, "-c", describeEnvironment)), &installed))
	return installed
}

const useTorch = "import torch; x = torch.ones(1, 1, 8, 8, device='cuda'); " +
	"assert torch.nn.functional.conv2d(x @ x, x).item() == 512"

// usesOfPackages maps a pattern for a package's name to code that loads its native parts, on the GPU if it has any.
var usesOfPackages = map[string]string{
	"numpy":       "import numpy; assert numpy.linalg.det(numpy.eye(2)) == 1",
	"torch":       useTorch,
	"torchaudio":  "import torchaudio",
	"triton":      "import triton",
	"mpi4py":      "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI",
	`cupy-cuda.*`: "import cupy; assert cupy.ones(4).sum() == 4",
	"torchvision": "import torch, torchvision; " +
		"torchvision.ops.nms(torch.ones(1, 4, device='cuda'), torch.ones(1, device='cuda'), 0.5)",
	`jax-cuda\d+-plugin`: "import jax; assert jax.device_put(jax.numpy.ones(4), jax.devices('gpu')[0]).sum() == 4",
}

func TestAuditAgreesWithTheInstalledEnvironment(t *testing.T) {
	visibleGPUs(t)
	installed := askPython(t)
	options := targets.Options{Variables: environ.Parse(os.Environ()), Scratch: t.TempDir}
	result, err := targets.Audit(t.Context(), installed.Executable, options)
	check.NoError(t, err)
	for _, finding := range result.Findings {
		t.Logf("%s: %s: %s", finding.Severity, finding.Rule, finding.Message)
	}

	t.Run("manifest", func(t *testing.T) { checkManifest(t, result.Manifest, installed) })
	t.Run("inventory", func(t *testing.T) { checkInventory(t, result.Report, installed) })
	t.Run("imports", func(t *testing.T) { checkImports(t, result.Report, installed) })
	t.Run("this machine", func(t *testing.T) { checkThisMachine(t, result.Manifest) })
}

func checkManifest(t *testing.T, manifest abi.Manifest, installed environment) {
	release := func(version string) string {
		public, _, _ := strings.Cut(version, "+")
		return public
	}
	check.Equal(t, manifest.Python.Version, installed.Python)
	check.Equal(t, manifest.Framework.Package, "torch")
	check.Equal(t, release(manifest.Framework.Version), release(installed.Torch))
	check.Equal(t, manifest.Framework.StringABI == abi.NewStringABI, installed.CXX11ABI)
	if manifest.CUDA == nil {
		t.Fatalf("PyTorch has CUDA %s, and the audit found none", installed.CUDA)
	}
	check.Equal(t, manifest.CUDA.Runtime, installed.CUDA)
	// A manifest does not describe an NCCL that is linked into PyTorch itself.
	if manifest.NCCL != nil {
		check.Equal(t, manifest.NCCL.Version, ncclInUse(t))
	}
}

// ncclInUse asks the shared NCCL that PyTorch loads for its version. PyTorch reports the one that it was built with.
func ncclInUse(t *testing.T) string {
	const code = "import ctypes, torch; v = ctypes.c_int(); " +
		"ctypes.CDLL('libnccl.so.2').ncclGetVersion(ctypes.byref(v)); " +
		"print(v.value // 10000, v.value // 100 % 100, v.value % 100, sep='.')"
	return output(t, python, "-c", code)
}

func checkInventory(t *testing.T, report audit.Report, installed environment) {
	for name, version := range installed.Packages {
		found := report.Environment.Package(name)
		if found == nil || found.Version != version {
			t.Errorf("Python has %s %s, and the audit found %+v", name, version, found)
		}
	}
}

// checkImports requires that the audit blames no package that works, and reports every one that does not.
func checkImports(t *testing.T, report audit.Report, installed environment) {
	for pattern, code := range usesOfPackages {
		for name := range installed.Packages {
			if !regexp.MustCompile("^" + pattern + "$").MatchString(name) {
				continue
			}
			text, err := exec.CommandContext(t.Context(), python, "-c", code).CombinedOutput()
			isReported := slices.ContainsFunc(report.Findings, func(finding abi.Finding) bool {
				return finding.Severity != abi.Note && strings.Contains(finding.Message, name)
			})
			switch {
			case err == nil && slices.Contains(report.Faulty, name):
				t.Errorf("%s works, and the audit says that it must be replaced", name)
			case err != nil && !isReported:
				t.Errorf("%s fails, and the audit does not report it:\n%s", name, text)
			default:
				t.Logf("%s: works: %t", name, err == nil)
			}
		}
	}
}

// checkThisMachine requires that the site rules accept the machine on which PyTorch works, and not just any machine.
func checkThisMachine(t *testing.T, manifest abi.Manifest) {
	errorsOn := func(site abi.Site) []abi.Finding {
		return abi.Select(rules.CheckSites(manifest, []abi.Site{site}), abi.Error)
	}
	probed := probeThisMachine(t)
	site := abi.Site{Name: probed.Name, Driver: probed.Driver, GPUs: probed.GPUs, CPU: probed.CPU, GLIBC: probed.GLIBC}
	check.Empty(t, errorsOn(site))

	site.Driver = "390.30"
	if len(errorsOn(site)) == 0 {
		t.Errorf("the rules accept the driver %s too", site.Driver)
	}
	output(t, python, "-c", useTorch)
}
