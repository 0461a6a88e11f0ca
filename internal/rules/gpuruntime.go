package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/version"
)

// GPUTools says what an audit found of the programs and files that packages look for only on a GPU.
type GPUTools struct {
	// SitePackages is the directory into which the environment's wheels are installed.
	SitePackages string
	// LacksNVCC is set if the CUDA_HOME that PyTorch would choose has no nvcc.
	LacksNVCC bool
	// HasCompiler is set if there is a C compiler, without which triton cannot run at all.
	HasCompiler bool
	// LacksWhereis is set if there is no whereis on the PATH.
	LacksWhereis bool
	// LacksLinkableDriver is set if `ldconfig -p` lists no libcuda.so unless a container runtime adds one.
	LacksLinkableDriver bool
	// LacksLibdevice and LacksPtxas are set if TensorFlow's XLA would not find those.
	LacksLibdevice, LacksPtxas bool
	// HasCUDARuntime is set if TensorFlow finds its libcudart.
	HasCUDARuntime bool
}

// An nvccUser is a row of tables/nvcc-at-import.json. Its releases run `nvcc -V` when they are imported on a GPU.
type nvccUser struct {
	Package string `json:"package"`
	// From is the first release that fails without nvcc, and Until the first that does not.
	From  string `json:"from"`
	Until string `json:"until"`
	// Error is a part of the exception's message.
	Error      string `json:"error"`
	MeasuredIn string `json:"measured_in"`
	Source     string `json:"source"`
}

var nvccUsers = mustLoadTable[nvccUser]("nvcc-at-import.json")

func (u nvccUser) covers(release string) bool {
	return release != "" && !before(release, u.From) && before(release, u.Until)
}

// AsksNVCCAtImport reports whether a release of a package cannot be imported on a GPU unless nvcc gives its version.
func AsksNVCCAtImport(pkg, release string) bool {
	return slices.ContainsFunc(nvccUsers, func(user nvccUser) bool {
		return user.Package == pkg && user.covers(release)
	})
}

// UsesXLAByDefault reports whether ordinary training compiles with XLA. Keras' optimizers do from TensorFlow 2.11.
func UsesXLAByDefault(framework abi.Framework) bool {
	return framework.Name == frameworks.TensorFlow && version.Compare(framework.Version, "2.11") >= 0
}

// XLAFindsPtxasWheel reports whether a release of TensorFlow looks in [PtxasWheelDir] by itself.
func XLAFindsPtxasWheel(release string) bool {
	return version.Compare(release, "2.14") >= 0
}

// GPURuntime checks for what packages need only once they see a GPU, and which no test on a CPU shows.
var GPURuntime = &Rule{
	ID:    "gpu-runtime",
	Title: "A package will not find a tool that it needs on a GPU",
	Explanation: "Some packages work on a CPU, and look for more when they see a GPU. DeepSpeed 0.14.1 to 0.19.4 " +
		"runs nvcc when it is imported. Keras' optimizers from TensorFlow 2.11 need libdevice and ptxas. " +
		"torch.compile runs whereis in PyTorch 2.0, and in 2.1 needs the driver in the linker cache, where Apptainer " +
		"and Singularity do not put it. The images that stackbuild builds have all of these. An environment is " +
		"checked only against a site that has GPUs, because its jobs may load a CUDA module: give their variables " +
		"with --env.",
	Fix:              "Follow the finding's fix, or build the image again with this stackbuild.",
	Source:           "https://github.com/conda-forge/tensorflow-feedstock/issues/296",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkGPURuntime,
}

func checkGPURuntime(f *Facts, r *report) {
	isGPUSite := func(site abi.Site) bool { return len(site.GPUs) > 0 || site.Driver != "" }
	hasGPUSite := slices.ContainsFunc(f.Sites, isGPUSite)
	if f.Installer == nil || f.Wheel.CUDA == "" || f.OnHost && !hasGPUSite {
		return
	}

	switch f.Framework.Name {
	case frameworks.PyTorch:
		checkNVCCAtImport(f, r)
		checkTritonFindsDriver(f, r)
	case frameworks.TensorFlow:
		// The usual wheel is for CUDA, and is also used on CPUs. Without CUDA's libraries it never gets to XLA.
		if f.GPUTools.HasCUDARuntime {
			checkXLATools(f, r)
		}
	}
}

// rebuildOr returns the fix for an image of stackbuild's, which only an earlier release can have built so,
// or else the fix for any other target.
func (f *Facts) rebuildOr(fix string) string {
	if f.Installer.IsStack() {
		return "lock and build the stack again with this stackbuild"
	}
	return fix
}

func checkNVCCAtImport(f *Facts, r *report) {
	for _, user := range nvccUsers {
		release := f.Versions[user.Package]
		if !f.GPUTools.LacksNVCC || !user.covers(release) {
			continue
		}
		fix := f.Installer.Install(user.Package+">="+user.Until) + "; or set CUDA_HOME to a CUDA toolkit"
		finding := r.add(abi.Warning, f.rebuildOr(fix),
			"%s %s runs nvcc when it is imported on a GPU node, and there is none, so the import fails with %q",
			user.Package, release, user.Error)
		finding.Source = user.Source
	}
}

// checkTritonFindsDriver checks the two releases of triton that no variable can lead to the driver.
func checkTritonFindsDriver(f *Facts, r *report) {
	if !f.GPUTools.HasCompiler {
		return
	}
	release, _ := LookUpTriton(f.Triton.Version)
	const source = "https://github.com/triton-lang/triton"
	if release.FindsDriver == ByWhereis && f.GPUTools.LacksWhereis {
		finding := r.add(abi.Warning, f.rebuildOr("install the system's util-linux package, which has whereis"),
			"triton %s runs whereis to find the GPU driver, and there is none, so torch.compile fails on a GPU",
			f.Triton.Version)
		finding.Source = source
	}

	if release.FindsDriver != ByLdconfig || !f.GPUTools.LacksLinkableDriver || f.OnHost {
		return
	}
	for _, site := range f.Sites {
		bindsDriverOnly := site.Runtime == "" || site.Runtime == abi.Apptainer || site.Runtime == abi.Singularity
		if bindsDriverOnly && len(site.GPUs) > 0 {
			finding := r.add(abi.Warning, f.rebuildOr(f.Installer.Install("torch==2.2.*")),
				"triton %s looks for the GPU driver only in the linker cache, where the runtime of %s does not "+
					"put it, so torch.compile fails with \"libcuda.so cannot found\"", f.Triton.Version, site.Name)
			finding.Source = source
		}
	}
}

// checkXLATools checks for the two parts of a CUDA toolkit that XLA compiles with.
func checkXLATools(f *Facts, r *report) {
	tools := f.GPUTools
	index := slices.IndexFunc(ptxasWheels, func(wheel PtxasWheel) bool {
		return version.Major(wheel.Ptxas) == version.Major(f.Wheel.CUDA)
	})
	if !UsesXLAByDefault(f.Framework) || index < 0 || !tools.LacksLibdevice && !tools.LacksPtxas {
		return
	}

	missing := "libdevice and ptxas"
	switch {
	case !tools.LacksPtxas:
		missing = "libdevice"
	case !tools.LacksLibdevice:
		missing = "ptxas"
	}
	// A later ptxas of CUDA 12 is no help, and makes XLA warn about the driver.
	requirement := ptxasWheels[index].Requirement()
	if version.Major(f.Wheel.CUDA) >= 12 {
		requirement = fmt.Sprintf("%s==%s.*", ptxasWheels[index].Package, f.Wheel.CUDA)
	}
	fix := f.Installer.Install(requirement)
	if !XLAFindsPtxasWheel(f.Framework.Version) {
		flag := "--xla_gpu_cuda_data_dir=" + tools.SitePackages + "/" + PtxasWheelDir
		fix += ", then " + f.Installer.SetVariable("XLA_FLAGS", flag)
	}
	r.add(abi.Warning, f.rebuildOr(fix),
		"on a GPU, %s compiles Keras' optimizers with XLA, which will not find %s, so training fails",
		f.framework(), missing)
}
