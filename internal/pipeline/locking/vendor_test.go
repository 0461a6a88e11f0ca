package locking

import (
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
	"stackbuild/test/check"
)

const (
	fromParent = `from = "` + parentReference + `"`
	vendorSite = "/usr/local/lib/python3.12/dist-packages"
)

// allTools are those of a vendor's image for development.
var allTools = abi.VendorTools{Compiler: "GCC 13.3.0", HasPythonHeaders: true, CUDAHome: "/usr/local/cuda", NVCC: "12.8"}

// newProjectOnVendor returns a project whose lock already describes a vendor image with PyTorch for CUDA 12.8.
// The package ops has only a source, which compiles against PyTorch.
func newProjectOnVendor(t *testing.T, tools abi.VendorTools) project {
	framework := abi.Framework{
		Name: frameworks.PyTorch, Package: "torch", Version: "2.7.0a0+nv25.02", StringABI: abi.NewStringABI,
	}
	kernels := abi.GPUCode{Architectures: []int{80, 90}}
	image := &abi.Image{
		Digest: "sha256:" + strings.Repeat("a", 64),
		Env:    []string{"PATH=/usr/local/cuda/bin:/usr/bin", "LD_LIBRARY_PATH=/opt/hpcx/lib", "PIP_CONSTRAINT=/etc/own"},
		Wheels: []string{"apex==0.1", "numpy==1.26.4", "nvidia-nccl-cu13==2.27.7", "pip==25.0", "setuptools==70.3.0",
			"six==1.15.0", "torch==" + framework.Version, "wheel==0.45.1"},
		Manifest: &abi.Manifest{
			Schema:    1,
			Framework: framework,
			Python:    abi.Python{Version: "3.12.3"},
			CUDA:      &abi.CUDA{Runtime: "12.8", GPUCode: kernels},
		},
		Vendor: &abi.Vendor{
			Python: "/usr/bin/python3", IsDefault: true, Prefix: "/usr/local",
			Site: vendorSite, Sites: []string{vendorSite}, FrameworkSite: vendorSite,
			Wheel: abi.Wheel{Framework: framework, CUDA: "12.8", GPUCode: kernels},
			Tools: &tools,
		},
	}

	p := newProject(t)
	p.sources = map[string]sdist.Metadata{"ops": {Native: true, Framework: frameworks.PyTorch}}
	request := requestFor(workspace.Source{Input: lock.FromInput, Reference: parentReference})
	p.writeFile("s.lock.json", marshal(t, lock.Lock{"s": {lock.FromInput: {Request: request, Image: image}}}))
	return p
}

func TestAVendorImageGetsOnlyWhatItLacks(t *testing.T) {
	p := newProjectOnVendor(t, abi.VendorTools{})
	p.writeStack(fromParent)
	cell := p.lockForGood(Options{})[0]
	if specs := cell.Inputs[lock.WheelsInput].Request.Specs(); !slices.Equal(specs, []string{"packaging"}) {
		t.Errorf("the image gets %q", specs)
	}

	r := cell.Recipe()
	env := environ.Parse(r.Env)
	if env["PATH"] != "/usr/local/cuda/bin:/usr/bin:/opt/stack/bin:/usr/local/bin" || env["PIP_CONSTRAINT"] != "/etc/own" {
		t.Errorf("the image's variables are %q", r.Env)
	}
	for _, step := range r.Steps {
		if !slices.Contains(step.Env, "LD_LIBRARY_PATH=/opt/hpcx/lib") {
			t.Errorf("the step %s lacks the image's variables: %q", step.Name, step.Env)
		}
	}
	for _, l := range r.Layers {
		for _, pkg := range l.Packages {
			if pkg.Target.SitePackages() != vendorSite || !l.KeepsDirectories {
				t.Errorf("%s is installed as %+v", pkg.File.Name, pkg.Target)
			}
		}
	}
}

func TestAnOverrideTakesAVendorsPrereleaseOfTheFramework(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.writeStack(fromParent, `packages = ["torch>=2.7"]`)
	refusal := expectFinding(t, p.plan(Options{}).Cells[0], abi.Error, "also asks for torch>=2.7")
	if !strings.Contains(refusal.Fix, `add "torch" to overrides`) {
		t.Errorf("the fix is %q", refusal.Fix)
	}

	p.writeStack(fromParent, `packages = ["torch>=2.7"]`, `overrides = ["torch"]`)
	if cell := p.plan(Options{}).Cells[0]; cell.Build == nil {
		t.Errorf("the fix does not work: %+v", cell.Findings)
	}
}

func TestASourceIsCompiledWithAVendorImagesTools(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.writeStack(fromParent, `packages = ["ops"]`, `cuda { architectures = [90] }`)
	build := p.lockForGood(Options{})[0].Build
	if len(build.Extensions) != 1 || !slices.Equal(build.Extensions[0].Architectures, []int{90}) {
		t.Fatalf("the extensions are %+v", build.Extensions)
	}

	cells, _ := p.lock(Options{Locked: true, Offline: true})
	for _, input := range []string{lock.CompilerInput, lock.NVCCInput, lock.RuntimeInput} {
		if _, isLocked := cells[0].Inputs[input]; isLocked {
			t.Errorf("the lock has a %s of its own", input)
		}
	}
	if !slices.ContainsFunc(cells[0].Recipe().Image, recipe.IsCompiled) {
		t.Errorf("the image is made of %q", cells[0].Recipe().Image)
	}
}

func TestAnExtensionNeedsAVendorImagesTools(t *testing.T) {
	for want, change := range map[string]func(*abi.VendorTools){
		"its C++ compiler is missing": func(tools *abi.VendorTools) { tools.Compiler = "" },
		"its Python has no headers":   func(tools *abi.VendorTools) { tools.HasPythonHeaders = false },
		"there is no nvcc":            func(tools *abi.VendorTools) { tools.NVCC = "" },
		"refuses its nvcc 13.0":       func(tools *abi.VendorTools) { tools.NVCC = "13.0" },
		"GCC 15":                      func(tools *abi.VendorTools) { tools.Compiler = "GCC 15.1.0" },
	} {
		tools := allTools
		change(&tools)
		p := newProjectOnVendor(t, tools)
		p.writeStack(fromParent, `packages = ["ops"]`)
		expectFinding(t, p.plan(Options{}).Cells[0], abi.Error, want)
	}

	// This follows the fix for a missing nvcc.
	p := newProjectOnVendor(t, abi.VendorTools{Compiler: allTools.Compiler, HasPythonHeaders: true})
	p.writeStack(fromParent, `packages = ["ops"]`, `extension "ops" { cuda = false }`)
	if build := p.lockForGood(Options{})[0].Build; build == nil || len(build.Extensions) != 1 || build.HasKernels() {
		t.Errorf("the build is %+v", build)
	}
}

func TestAnExtensionReplacesNoneOfAnImagesPackages(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.writeStack(fromParent, `extension "apex" { source = "apex==0.2" }`)
	expectFinding(t, p.plan(Options{}).Cells[0], abi.Error, "in the image already, as apex==0.1")

	p = newProjectOnPin(t)
	p.writeStack(fromParent, `extension "mpi4py" {}`)
	expectFinding(t, p.plan(Options{}).Cells[0], abi.Error, "whose framework stackbuild installed")
}

func TestAVendorImagesPackagesGoBeforeThoseOfAProjectsLock(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.writeFile("app/pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['six', 'tqdm']\n[tool.uv]\n")
	p.writeFile("app/uv.lock", "version = 1\n[[package]]\nname = \"app\"\n")
	p.exportedLock = "lock-version = '1.0'\n" +
		"[[packages]]\nname = 'six'\nversion = '1.16.0'\n[[packages]]\nname = 'tqdm'\nversion = '4.0'\n"
	p.writeStack(fromParent, inApp)

	cell := p.lockForGood(Options{})[0]
	expectFinding(t, cell, abi.Note, "uv.lock pins: six 1.15.0 for 1.16.0")
	if got := cell.Inputs[lock.WheelsInput].Request.Constraints; !slices.Equal(got, []string{"tqdm==4.0"}) {
		t.Errorf("the constraints are %q", got)
	}
}

func TestAnotherCUDAsNCCLYieldsToThatOfTheImageBelow(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.requires = map[string][]string{"xgboost": {"nvidia-nccl-cu12"}}
	p.writeStack(fromParent, `packages = ["xgboost"]`)

	var yielding []string
	for _, l := range p.lockForGood(Options{})[0].Recipe().Layers {
		for _, pkg := range l.Packages {
			if l.Yields {
				yielding = append(yielding, pkg.File.Name)
			}
		}
	}
	if !slices.Equal(yielding, []string{"nvidia-nccl-cu12"}) {
		t.Errorf("the wheels that yield are %q", yielding)
	}
}

func TestAnEditForAConflictNamesTheImagesPackage(t *testing.T) {
	p := newProjectOnVendor(t, allTools)
	p.versions["dateutil"] = []string{"2.3", "2.9"}
	p.conflict = func(_ lock.Request, chosen map[string]string) *resolve.UnavailableError {
		if chosen["dateutil"] != "2.9" {
			return nil
		}
		return &resolve.UnavailableError{Reason: "dateutil==2.9 depends on six>=1.16", Package: "dateutil"}
	}
	p.writeStack(fromParent, `packages = ["dateutil==2.9"]`)

	refusal := expectFinding(t, p.plan(Options{}).Cells[0], abi.Error, "depends on six>=1.16")
	check.Contains(t, refusal.Fix, `to "dateutil==2.3"`, "the image has six==1.15.0")
}
