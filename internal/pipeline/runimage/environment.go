package runimage

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/host/sandbox"
)

// jobVariables are those that a terminal, a launcher or a scheduler sets for a job. A contained command gets no others.
// Like the lists below, this one holds globs.
var jobVariables = []string{
	"TERM", "NO_COLOR", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS",
	"HOROVOD_*", "NCCL_*", "OMPI_*", "PMI_*", "PMIX_*", "SLURM_*",
}

// shadowingVariables point to the host's software, which would replace or break what was tested in the image.
var shadowingVariables = []string{
	// The shell, the loader and the C library.
	"PATH", "SHELL", "ENV", "BASH_ENV", "BASH_FUNC_*", "PROMPT_COMMAND", "MANPATH", "LD_*", "GCONV_PATH", "LOCPATH",
	"NLSPATH", "OPENSSL_CONF", "OPENSSL_MODULES", "OPENSSL_ENGINES",
	// Python and its environments.
	"PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONEXECUTABLE", "PYTHONPLATLIBDIR",
	"PYTHONPYCACHEPREFIX", "_PYTHON_*", "VIRTUAL_ENV*", "CONDA_*", "_CONDA_*", "_CE_*", "MAMBA_*", "PYENV_*",
	"UV_PYTHON", "UV_PROJECT_ENVIRONMENT", "PYSPARK_PYTHON",
	// Other languages, and data that belongs to one build of a library.
	"PERL5LIB", "R_HOME", "R_LIBS*", "JAVA_HOME", "QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH", "HDF5_PLUGIN_PATH",
	"GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB",
	// Environment modules.
	"MODULEPATH*", "MODULESHOME", "MODULES_*", "LOADEDMODULES", "_LMFILES_*", "LMOD_*", "__LMOD_*", "_ModuleTable*",
	// Compilers, which torch.compile and extensions run.
	"CC", "CXX", "CPP", "FC", "F77", "F90", "AR", "AS", "LD", "NM", "RANLIB", "STRIP", "CFLAGS", "CXXFLAGS", "CPPFLAGS",
	"FFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH",
	"GCC_EXEC_PREFIX", "PKG_CONFIG_*", "CMAKE_PREFIX_PATH", "CMAKE_ARGS", "MKLROOT",
	// CUDA.
	"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_DIR", "CUDACXX", "CUDAHOSTCXX", "NVCC_PREPEND_FLAGS", "CUDNN_HOME",
	"CUDNN_PATH", "CUDNN_ROOT", "NCCL_HOME", "NCCL_ROOT", "TRITON_PTXAS_PATH",
	// MPI and the fabric.
	"OPAL_*", "PRTE_PREFIX", "PMIX_PREFIX", "PMIX_INSTALL_PREFIX", "*_MCA_mca_base_component_path", "MPI_HOME",
	"MPI_ROOT", "MPI_DIR", "MPICC", "MPICXX", "OMPI_CC", "OMPI_CXX", "OMPI_FC", "MPICH_CC", "MPICH_CXX", "MPICH_FC",
	"I_MPI_ROOT", "FI_PROVIDER_PATH", "UCX_MODULE_DIR",
}

// pathVariables replace a default that works with a list of the host's paths, so they are of use only if those are
// mounted. Variables such as HF_HOME are not listed: an error is better than a download to another place.
var pathVariables = []string{
	"TMPDIR", "TMP", "TEMP", "TEMPDIR", "XDG_*_HOME", "XDG_*_DIR", "XDG_*_DIRS", "TERMINFO", "TERMINFO_DIRS", "TZDIR",
	"*SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "*_CA_CERTS*", "PIP_CERT", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "PIP_CONFIG_FILE", "PYTHONSTARTUP", "SSH_AUTH_SOCK",
}

// localeVariables are passed in only if they name one of portableLocales, because an image seldom has any other.
var (
	localeVariables = []string{"LANG", "LANGUAGE", "LC_*"}
	portableLocales = []string{"C", "POSIX", "C.UTF-8", "C.utf8"}
)

// environment returns a command's variables, of which the last with each name counts. All are written NAME=VALUE,
// except that a bare NAME in requested stands for the host's variable.
func environment(view sandbox.View, image, host, requested []string) []string {
	defaults := []string{"PATH=" + abi.DefaultPath}
	home := []string{"HOME=" + view.Home}
	if view.Contained {
		isForJob := func(name, _ string) bool { return matchesAny(name, jobVariables) }
		return slices.Concat(defaults, home, image, selectEnv(host, isForJob), requestedEnv(requested, host))
	}

	// stackbuild's images set this themselves, but the packages in ~/.local must not shadow those of any image.
	defaults = append(defaults, "PYTHONNOUSERSITE=1")
	inherited := selectEnv(host, func(name, value string) bool { return worksInImage(name, value, view) })
	location := []string{"PWD=" + view.WorkDir}
	return slices.Concat(defaults, inherited, image, home, location, requestedEnv(requested, host))
}

// worksInImage reports whether one of the host's variables can be passed in without harm.
func worksInImage(name, value string, view sandbox.View) bool {
	switch {
	case matchesAny(name, shadowingVariables):
		return false
	case matchesAny(name, localeVariables):
		return slices.Contains(portableLocales, value)
	case matchesAny(name, pathVariables):
		isMissing := func(file string) bool { return filepath.IsAbs(file) && !view.Shares(file) }
		return !slices.ContainsFunc(filepath.SplitList(value), isMissing)
	}
	return true
}

// requestedEnv gives each bare NAME its value on the host, and drops it if it has none.
func requestedEnv(requested, host []string) []string {
	var env []string
	for _, variable := range requested {
		if strings.Contains(variable, "=") {
			env = append(env, variable)
		} else {
			env = append(env, selectEnv(host, func(name, _ string) bool { return name == variable })...)
		}
	}
	return env
}

func selectEnv(env []string, keep func(name, value string) bool) []string {
	var kept []string
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); keep(name, value) {
			kept = append(kept, variable)
		}
	}
	return kept
}

func matchesAny(name string, globs []string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := path.Match(glob, name)
		return matches
	})
}
