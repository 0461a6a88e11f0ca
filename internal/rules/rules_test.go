package rules

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/version"
)

// healthyFacts sets every fact that a check reads, many of them at the limit of what passes.
func healthyFacts() *Facts {
	framework := abi.Framework{
		Name: frameworks.PyTorch, Package: "torch", Version: "2.3.0",
		StringABI: abi.OldStringABI, Compilers: []string{"GCC 9.3.1"},
	}
	code := abi.GPUCode{Architectures: []int{70, 80}, PTX: []int{80}}
	return &Facts{
		Manifest: abi.Manifest{
			Python:     abi.Python{Version: "3.12.1"},
			Framework:  framework,
			Toolchain:  abi.Toolchain{Name: "gcc-12", Compiler: "GCC 12.4.0", Origin: abi.PackagedOrigin},
			Extensions: []abi.Extension{{Name: "horovod", Version: "0.28.1", StringABI: abi.OldStringABI}},
			MPI: &abi.MPI{
				Name: "openmpi", Version: "4.1.6", Family: abi.OpenMPI,
				PMI: []string{"pmix"}, BackgroundThread: true, Fabrics: abi.VerbsFabrics,
			},
			NCCL:     &abi.NCCL{Version: "2.20.5", CUDA: "12.4", Fabrics: abi.VerbsFabrics},
			CUDA:     &abi.CUDA{Runtime: "12.1", NVCC: "12.1", MinDriver: "525.60.13", GPUCode: code},
			Requires: abi.Requires{HostLibraries: []string{"libcuda.so.1"}, CPU: []string{"avx", "fma"}},
			Provides: abi.Symbols{GLIBC: "2.17"},
		},
		Wheel: abi.Wheel{
			Framework: framework, CXXStandard: 17, OldestGCC: 9, Symbols: abi.Symbols{GLIBC: "2.17"}, GPUCode: code,
			NCCL: abi.WheelNCCL{Pin: "nvidia-nccl-cu12==2.20.5", Imports: []string{"ncclCommRegister"}},
		},
		WheelPythons: []string{"3.11", "3.12"},
		Packages: []version.Requirement{
			{Name: "numpy", Range: ">=2"},
			{Name: "protobuf", Range: ">=5"},
			{Name: "setuptools", Range: ">=70"},
			{Name: "torch", Range: ">=2"},
		},
		Installed:      []string{"numpy", "torch"},
		ToolchainImage: abi.Image{GLIBC: "2.17"},
		Sites: []abi.Site{
			{
				Name: "a", GLIBC: "2.39", Fabric: abi.InfiniBand, CPU: []string{"avx2"},
				Driver: "525.60.13", GPUs: []int{75, 89}, GPUsPerNode: 16,
				Launcher: "srun", PMI: []string{"pmi2", "pmix"},
			},
			{Name: "b", GLIBC: "2.17", MPI: "openmpi", MPIVersion: "4.1.0", MPIMode: abi.Bind},
			{Name: "c", MPI: "mpich", MPIMode: abi.Wi4MPI, Wi4MPI: "3.7.1"},
		},
	}
}

// setFramework replaces the framework, and resets the facts that suited only the old one.
func (f *Facts) setFramework(name, release string) {
	f.Framework.Name = name
	f.Framework.Version = release
	f.Wheel.Framework = f.Framework
	f.Packages = nil
	f.WheelPythons = nil
	f.Python.Version = "3.7"
}

// ruleCases each change healthyFacts so that exactly one rule reports an error or a warning.
var ruleCases = []struct {
	rule     *Rule
	severity abi.Severity
	// message is a part of the expected message.
	message string
	change  func(*Facts)
}{
	{
		rule: StringABI, severity: abi.Error, message: "is new (1), and that of horovod is old (0)",
		change: func(f *Facts) { f.Framework.StringABI = abi.NewStringABI },
	},
	{
		rule: SiteCompression, severity: abi.Error, message: "runs sarus, which cannot unpack",
		change: func(f *Facts) {
			f.HasZstdLayers = true
			f.Sites[0].Runtime = abi.Sarus
		},
	},
	{
		rule: SiteCompat, severity: abi.Warning, message: "provided that its GPUs are data-centre models",
		change: func(f *Facts) {
			f.CUDA.Compat = &abi.CompatDriver{Version: "575.57.08", Branches: []int{470}}
			f.Sites[0].Driver = "470.82.01"
		},
	},
	{
		rule: SiteCuDNN, severity: abi.Error, message: "the cuDNN of x has no kernels for any before sm_80",
		change: func(f *Facts) {
			f.Wheel.CUDA = "12.1"
			f.GPULibraries = []GPULibrary{{Title: "cuDNN", Origin: "x", OldestGPU: 80}}
		},
	},
	{
		rule: SiteTriton, severity: abi.Warning, message: "ptxas 13.0 of TRITON_PTXAS_PATH, whose output needs driver 580",
		change: func(f *Facts) {
			f.Wheel.CUDA = "12.1"
			f.Triton = Triton{Version: "2.3.0", Assemblers: map[string]string{PtxasVariable: "13.0"}}
		},
	},
	{
		rule: GPURuntime, severity: abi.Warning, message: "deepspeed 0.19.4 runs nvcc",
		change: func(f *Facts) {
			f.Wheel.CUDA = "12.1"
			f.Installer = stackInstaller{}
			f.Versions = map[string]string{"deepspeed": "0.19.4"}
			f.GPUTools.LacksNVCC = true
		},
	},
	{
		rule: StringABI, severity: abi.Warning, message: "cannot be compared",
		change: func(f *Facts) { f.Framework.StringABI = abi.UnknownStringABI },
	},
	{
		rule: ToolchainABI, severity: abi.Error, message: "devtoolset-11",
		change: func(f *Facts) {
			f.Toolchain.Name = "devtoolset-11"
			f.Framework.StringABI = abi.NewStringABI
			f.Extensions[0].StringABI = abi.NewStringABI
		},
	},
	{
		rule: WheelCompiler, severity: abi.Error, message: "GCC 4.8.5",
		change: func(f *Facts) {
			f.setFramework(frameworks.MXNet, "1.4.0")
			f.Framework.Compilers = []string{"GCC 4.8.5"}
			f.Extensions = nil
		},
	},
	{
		rule: CXXStandard, severity: abi.Error, message: "GCC 9 or later",
		change: func(f *Facts) { f.Toolchain.Compiler = "GCC 8.5.0" },
	},
	{
		rule: NumPyCap, severity: abi.Error, message: "numpy 2.1.0 is installed",
		change: func(f *Facts) {
			f.Framework.Version = "2.2.2"
			f.Packages = nil
			f.Foreign = true
			f.Versions = map[string]string{"numpy": "2.1.0", "setuptools": "80"}
		},
	},
	{
		rule: GLIBC, severity: abi.Error, message: "needs 2.28",
		change: func(f *Facts) {
			f.Wheel.Symbols.GLIBC = "2.28"
			f.Provides.GLIBC = "2.28"
		},
	},
	{
		rule: GLIBC, severity: abi.Warning, message: "has only 2.17",
		change: func(f *Facts) { f.ToolchainImage.GLIBC = "2.36" },
	},
	{
		rule: PythonRange, severity: abi.Error, message: "the torchrun of torch 1.11.0 crashes on Python 3.10",
		change: func(f *Facts) {
			f.setFramework(frameworks.PyTorch, "1.11.0")
			f.Python.Version = "3.10.13"
		},
	},
	{
		rule: PythonRange, severity: abi.Error, message: "3.11, 3.12",
		change: func(f *Facts) { f.Python.Version = "3.13.0" },
	},
	{
		rule: PythonEndOfLife, severity: abi.Warning, message: "no security fix since October 2025",
		change: func(f *Facts) { f.Python.Version, f.WheelPythons = "3.9.1", []string{"3.9", "3.10", "3.11"} },
	},
	{
		rule: CompilePython, severity: abi.Warning, message: "refuses Python 3.12",
		change: func(f *Facts) { f.JIT = true },
	},
	{
		rule: NumPyCap, severity: abi.Error, message: "numpy<2",
		change: func(f *Facts) { f.Framework.Version = "2.2.2" },
	},
	{
		rule: ProtobufCap, severity: abi.Error, message: "protobuf<5",
		change: func(f *Facts) { f.Wheel.Requires = []string{"protobuf<5"} },
	},
	{
		rule: KerasCap, severity: abi.Error, message: "keras<3.16",
		change: func(f *Facts) {
			f.setFramework(frameworks.TensorFlow, "2.17.1")
			f.Packages = []version.Requirement{{Name: "keras", Range: ">=3.16"}}
			f.Toolchain.Compiler = "GCC 11.4.0"
		},
	},
	{
		rule: SetuptoolsCap, severity: abi.Error, message: "setuptools<70",
		change: func(f *Facts) {
			f.Framework.Version = "2.1.2"
			f.Packages = f.Packages[2:]
		},
	},
	{
		rule: Requirements, severity: abi.Error, message: "brings tensorflow",
		change: func(f *Facts) { f.Installed = []string{"tensorflow"} },
	},
	{
		rule: HorovodFramework, severity: abi.Error, message: "0.28.0 or later",
		change: func(f *Facts) {
			f.setFramework(frameworks.TensorFlow, "2.13.0")
			f.Extensions[0].Version = "0.27.0"
			f.Toolchain.Compiler = "GCC 11.4.0"
		},
	},
	{
		rule: HorovodCompiler, severity: abi.Error, message: "GCC 12",
		change: func(f *Facts) { f.Extensions[0].Version = "0.28.0" },
	},
	{
		rule: HorovodLauncher, severity: abi.Warning, message: "cannot start mpich",
		change: func(f *Facts) {
			f.setFramework(frameworks.PyTorch, "1.8.1")
			f.Extensions[0].Version = "0.22.1"
			f.Toolchain.Compiler = "GCC 9.5.0"
			f.MPI.Name = "mpich"
			f.Sites = nil
		},
	},
	{
		rule: WheelHeaders, severity: abi.Error, message: "MKL-DNN",
		change: func(f *Facts) { f.Wheel.DNNHeaders = abi.MissingHeaders },
	},
	{
		rule: MPIRelease, severity: abi.Error, message: "3.1.3",
		change: func(f *Facts) { f.MPI.Version = "3.1.3" },
	},
	{
		rule: NVCCCompiler, severity: abi.Error, message: "GCC 12 at most, and gcc-12 is GCC 13",
		change: func(f *Facts) { f.Toolchain.Compiler = "GCC 13.2.0" },
	},
	{
		rule: NVCCCompiler, severity: abi.Warning, message: "nvcc 99.0",
		change: func(f *Facts) {
			f.CUDA.NVCC = "99.0"
			f.CUDA.MinDriver = ""
		},
	},
	{
		rule: NVCCRelease, severity: abi.Warning, message: "driver 525.60.13",
		change: func(f *Facts) {
			f.CUDA.Runtime = "10.2"
			f.NCCL = nil
		},
	},
	{
		rule: GPUArchitectures, severity: abi.Error, message: "no GPU runs",
		change: func(f *Facts) { f.CUDA.GPUCode = abi.GPUCode{} },
	},
	{
		rule: NCCLRelease, severity: abi.Warning, message: "built on CUDA 11.8",
		change: func(f *Facts) { f.NCCL.CUDA = "11.8" },
	},
	{
		rule: NCCLWheel, severity: abi.Error, message: "ncclCommRegister",
		change: func(f *Facts) { f.NCCL.Version = "2.18.5" },
	},
	{
		rule: NCCLWheel, severity: abi.Warning, message: "pins",
		change: func(f *Facts) { f.NCCL.Version = "2.19.4" },
	},
	{
		rule: NCCLDefect, severity: abi.Warning, message: "2.19.4 fixes",
		change: func(f *Facts) {
			f.NCCL.Version = "2.19.3"
			f.Wheel.NCCL.Pin = ""
		},
	},
	{
		rule: SiteDriver, severity: abi.Error, message: "525.60.12",
		change: func(f *Facts) { f.Sites[0].Driver = "525.60.12" },
	},
	{
		rule: SiteGPU, severity: abi.Error, message: "sm_61",
		change: func(f *Facts) { f.Sites[0].GPUs = []int{61} },
	},
	{
		rule: SiteGPU, severity: abi.Warning, message: "PTX",
		change: func(f *Facts) { f.Sites[0].GPUs = []int{90} },
	},
	{
		rule: SitePTX, severity: abi.Error, message: "needs driver 530",
		change: func(f *Facts) {
			f.Wheel.CUDA = "12.1"
			f.Sites[0].GPUs = []int{90}
		},
	},
	{
		rule: ExtensionGPU, severity: abi.Error, message: "flash-attn needs sm_80",
		change: func(f *Facts) { f.Compiled = []version.Requirement{{Name: "flash-attn"}} },
	},
	{
		rule: IdleGPUs, severity: abi.Warning, message: "idle",
		change: func(f *Facts) {
			f.CUDA = nil
			f.NCCL = nil
		},
	},
	{
		rule: SiteCPU, severity: abi.Error, message: "needs fma",
		change: func(f *Facts) { f.Sites[0].CPU = []string{"avx"} },
	},
	{
		rule: SitePeers, severity: abi.Error, message: "16 GPUs",
		change: func(f *Facts) {
			f.NCCL.Version = "2.1.15"
			f.Wheel.NCCL = abi.WheelNCCL{}
		},
	},
	{
		rule: SiteMPI, severity: abi.Error, message: "different ABIs",
		change: func(f *Facts) { f.Sites[1].MPI = "mvapich" },
	},
	{
		rule: SiteMPI, severity: abi.Error, message: "cannot stand in",
		change: func(f *Facts) { f.Sites[1].MPIVersion = "3.1.4" },
	},
	{
		rule: SiteMPI, severity: abi.Warning, message: "older",
		change: func(f *Facts) { f.Sites[1].MPIVersion = "4.0.7" },
	},
	{
		rule: SiteNCCLPlugin, severity: abi.Error, message: "has no hook",
		change: func(f *Facts) { f.Sites[0].NCCLPlugin = abi.RuntimeHook },
	},
	{
		rule: SitePMI, severity: abi.Error, message: "needs pmix",
		change: func(f *Facts) { f.Sites[0].PMI = []string{"pmi2"} },
	},
	{
		rule: SitePMI, severity: abi.Warning, message: "does not say",
		change: func(f *Facts) { f.Sites[0].PMI = nil },
	},
	{
		rule: SiteFabric, severity: abi.Warning, message: "can use only roce",
		change: func(f *Facts) { f.MPI.Fabrics = []string{abi.RoCE} },
	},
	{
		rule: SiteNCCLFabric, severity: abi.Warning, message: "lacks libibverbs",
		change: func(f *Facts) { f.NCCL.Fabrics = nil },
	},
	{
		rule: SiteGLIBC, severity: abi.Warning, message: "glibc 2.28",
		change: func(f *Facts) { f.Sites[1].GLIBC = "2.28" },
	},
	{
		rule: SiteArch, severity: abi.Error, message: "b has aarch64 processors, and the image's code is for x86_64",
		change: func(f *Facts) { f.Sites[1].Arch = "aarch64" },
	},
	{
		rule: SitePageSize, severity: abi.Error, message: "libblas.so of numpy loads only under 4 KiB",
		change: func(f *Facts) {
			f.Platform = platform.ARM64.Name()
			f.Sites = []abi.Site{f.Sites[1]}
			f.Sites[0].PageSize, f.Sites[0].CPU = 65536, nil
			limits := abi.PageLimits{Layout: 4096, Declared: 4096}
			file := abi.SmallPageFile{Path: "libblas.so", Package: "numpy", Limits: limits, Essential: true}
			f.SmallPageFiles = []abi.SmallPageFile{file}
		},
	},
	{
		rule: SiteGPUMaker, severity: abi.Error, message: "AMD's gfx90a GPUs, and torch 2.3.0 is built for CUDA",
		change: func(f *Facts) { f.Sites[1].AMDGPUs = abi.AMDTargets{"gfx90a"} },
	},
	{
		rule: SiteWi4MPI, severity: abi.Error, message: "3.7.0",
		change: func(f *Facts) { f.Sites[2].Wi4MPI = "3.7.0" },
	},
}

func TestNoRuleFiresOnHealthyFactsOrOnNone(t *testing.T) {
	for _, facts := range []*Facts{healthyFacts(), {}} {
		if findings := Check(facts); len(findings) > 0 {
			t.Error(findings)
		}
	}
}

func TestEachProblemFiresOnlyItsRule(t *testing.T) {
	for _, test := range ruleCases {
		t.Run(test.rule.ID, func(t *testing.T) {
			facts := healthyFacts()
			test.change(facts)
			all := Check(facts)
			findings := slices.Concat(abi.Select(all, abi.Error), abi.Select(all, abi.Warning))
			if len(findings) != 1 {
				t.Fatalf("want one finding that says %q, got %+v", test.message, findings)
			}

			got := findings[0]
			if got.Rule != test.rule.ID || got.Severity != test.severity {
				t.Errorf("want a finding of severity %s, got %+v", test.severity, got)
			}
			if !strings.Contains(got.Message, test.message) || got.Fix == "" {
				t.Errorf("want a fix and a message that says %q, got %+v", test.message, got)
			}
		})
	}
}

func TestEveryCheckHasACase(t *testing.T) {
	tested := map[*Rule]bool{}
	for _, test := range ruleCases {
		tested[test.rule] = true
	}
	for _, rule := range All() {
		if rule.check != nil && !tested[rule] {
			t.Errorf("ruleCases has no case for %s", rule.ID)
		}
	}
}

func TestEveryRuleHasAPageAndAPublicSource(t *testing.T) {
	for _, rule := range All() {
		if ByID(rule.ID) != rule {
			t.Errorf("two rules have the id %s", rule.ID)
		}
		if rule.Title == "" || rule.Explanation == "" || rule.Fix == "" {
			t.Errorf("%s lacks a title, an explanation or a fix", rule.ID)
		}
		if !strings.HasPrefix(rule.Source, "https://") {
			t.Errorf("%s has the source %q, want a URL", rule.ID, rule.Source)
		}
	}
}

func TestAFindingAboutJAXCitesNoOtherFramework(t *testing.T) {
	facts := healthyFacts()
	facts.setFramework(frameworks.JAX, "0.8.2")
	facts.Extensions = nil
	facts.Python.Version = "3.5"
	facts.WheelPythons = []string{"3.12"}
	facts.Toolchain.Compiler = "GCC 7.3.0"
	facts.CUDA.NVCC = "12.4"
	facts.NCCL.Version = "2.14.3"
	facts.Wheel.CUDA = "12.1"
	facts.Wheel.Requires = []string{"numpy>=2"}
	facts.Packages = []version.Requirement{{Name: "numpy", Range: "<2"}}
	facts.Sites[0].CPU = []string{"sse4_2"}
	findings := append(Check(facts), Unsupported.Finding(abi.Error, "", ""), ExtensionFit.Finding(abi.Error, "", ""))

	for _, rule := range []*Rule{PythonRange, CXXStandard, NVCCRelease, NCCLWheel, NumPyCap, SiteCPU} {
		if !slices.ContainsFunc(findings, func(finding abi.Finding) bool { return finding.Rule == rule.ID }) {
			t.Errorf("there is no finding of %s", rule.ID)
		}
	}
	otherProject := regexp.MustCompile(`horovod|mxnet|pytorch|tensorflow`)
	for _, finding := range findings {
		if otherProject.MatchString(finding.Source) {
			t.Errorf("a finding of %s cites %s", finding.Rule, finding.Source)
		}
	}

	facts.setFramework(frameworks.TensorFlow, "2.16.1")
	citesItsRelease := func(finding abi.Finding) bool { return finding.Source == SiteCPU.Source }
	if !slices.ContainsFunc(Check(facts), citesItsRelease) {
		t.Error("the finding about TensorFlow has lost its source")
	}
}

func TestAFindingNamesTheRequirementThatItBlames(t *testing.T) {
	for _, text := range []string{"numpy>=2", "tensorflow", "torch<2", "nvidia-nccl-cu12==2.21.5"} {
		wanted, err := version.ParseRequirement(text)
		if err != nil {
			t.Fatal(err)
		}
		facts := healthyFacts()
		facts.Framework.Version = "2.2.2"
		facts.Wheel.CUDA = "12.1"
		facts.Packages = []version.Requirement{wanted}

		findings := abi.Select(Check(facts), abi.Error)
		if len(findings) != 1 || findings[0].Requirement != text {
			t.Errorf("want one error that blames %s, got %+v", text, findings)
		}
	}
}

func TestAFrameworkWithoutAHorovodBindingPasses(t *testing.T) {
	facts := healthyFacts()
	facts.setFramework("other", "0.1")
	if findings := Check(facts); len(findings) > 0 {
		t.Error(findings)
	}
}

func TestMinDriverFollowsTheNewestCUDA(t *testing.T) {
	for want, releases := range map[string][]string{
		"440.33":    {"10.2", "10.2"},
		"525.60.13": {"10.2", "12.1"},
		"450.80.02": {"11.2", "11.8"},
		"":          {"99.0"},
	} {
		if got := MinDriver(releases...); got != want {
			t.Errorf("MinDriver(%v) = %q, want %q", releases, got, want)
		}
	}
}

// stackInstaller stands for the installer of an image that stackbuild built.
type stackInstaller struct{ Installer }

func (stackInstaller) IsStack() bool            { return true }
func (stackInstaller) Install(...string) string { return "install" }

func TestAnOldPythonGetsAWarningOnlyIfANewerOneWorks(t *testing.T) {
	for _, test := range []struct {
		torch, python string
		wheels        []string
		fix           string
	}{
		{torch: "2.3.0", python: "3.8", wheels: []string{"3.8", "3.9", "3.10", "3.11", "3.12"}, fix: `"3.11"`},
		{torch: "1.12.1", python: "3.8", wheels: []string{"3.8", "3.9", "3.10"}, fix: `"3.10"`},
		{torch: "1.12.1", python: "3.10", wheels: []string{"3.8", "3.9", "3.10"}},
		// Its torch.compile refuses 3.11.
		{torch: "2.0.1", python: "3.10", wheels: []string{"3.10", "3.11"}},
		{torch: "2.3.0", python: "3.8"},
	} {
		facts := healthyFacts()
		facts.Framework.Version, facts.Python.Version, facts.WheelPythons = test.torch, test.python, test.wheels
		facts.JIT = true
		findings := Check(facts, OnPython)
		if (len(findings) > 0) != (test.fix != "") || test.fix != "" && !strings.Contains(findings[0].Fix, test.fix) {
			t.Errorf("%+v: got %+v", test, findings)
		}
	}
}
