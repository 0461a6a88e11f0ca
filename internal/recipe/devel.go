package recipe

import (
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/base/environ"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

const (
	// develBin holds the compilers and build tools of a development image, under their plain names.
	develBin = "/opt/devel/bin"
	// linkCheckFile is the name in /recipe of the framework's LinkCheck program.
	linkCheckFile = "devel-check.cc"
)

var (
	develBinutils   = []string{"ar", "as", "c++filt", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip"}
	develBuildTools = []string{"cmake", "ctest", "ninja", "patchelf"}
)

// addDevelTools puts the compilers and build tools into a development image, and points its variables at them.
func (b *builder) addDevelTools() {
	if !b.build.Declared.Devel {
		return
	}
	for _, name := range b.present(toolchainLayer, buildToolsLayer, nvccLayer, develLayer) {
		// An image with a JIT compiler has the toolchain already.
		if !slices.Contains(b.recipe.Image, name) {
			b.addToImage(name)
		}
	}

	env := map[string]string{
		"CC":        "gcc",
		"CXX":       "g++",
		"OMPI_CC":   "gcc",
		"OMPI_CXX":  "g++",
		"MPICH_CC":  "gcc",
		"MPICH_CXX": "g++",
		"PATH":      develBin + ":" + environ.Parse(b.recipe.Env)["PATH"],
	}
	if b.build.HasKernels() {
		env["CUDA_HOME"] = CUDAPrefix
		env["PATH"] += ":" + CUDAPrefix + "/bin"
		env["CPLUS_INCLUDE_PATH"] = strings.TrimSuffix(CUDAPrefix+"/include:"+wheelIncludePath(b.build), ":")
	}
	b.recipe.Env = setVariables(b.recipe.Env, env)
}

// develToolchain returns the toolchain of a development image. It is the one that compiled the extensions,
// or if that is a toolchain image, its packaged equivalent.
func develToolchain(build plan.Build) plan.Toolchain {
	if build.JIT != nil {
		return *build.JIT
	}
	return build.Toolchain
}

// writeDevelTools sets the toolchain up so that a plain `g++ FILE` compiles against the framework, in its ABI.
func writeDevelTools(tree *layer.Tree, build plan.Build) {
	cFlags := develFlags(build)
	cxxFlags := slices.Clone(cFlags)
	if build.Wheel.CXXStandard > 0 {
		cxxFlags = append(cxxFlags, fmt.Sprint("-std=gnu++", build.Wheel.CXXStandard))
	}
	tree.PutBytes(develBin+"/gcc", 0o755, develCompiler(build, "gcc", cFlags))
	tree.PutBytes(develBin+"/g++", 0o755, develCompiler(build, "g++", cxxFlags))
	tree.PutLink(develBin+"/cc", "gcc")
	tree.PutLink(develBin+"/c++", "g++")

	for _, tool := range develBinutils {
		tree.PutLink(develBin+"/"+tool, toolPath(build.Platform, develToolchain(build), tool))
	}
	for _, tool := range develBuildTools {
		tree.PutLink(develBin+"/"+tool, buildToolsPrefix+"/bin/"+tool)
	}
	// This GCC gives what it links an RPATH to its own copies of these libraries, but the image's are newer.
	for _, soname := range []string{"libgcc_s.so.1", "libstdc++.so.6"} {
		tree.PutLink(toolchainPrefix+"/lib/"+soname, stackLibraryDir+"/"+soname)
	}
}

// develFlags returns the flags that select the framework's string ABI, and find its headers and Python's.
func develFlags(build plan.Build) []string {
	flags := []string{
		"-D_GLIBCXX_USE_CXX11_ABI=" + build.StringABI.Define(),
		"-idirafter", stackPrefix + "/include",
		"-idirafter", stackPrefix + "/include/python" + build.Python.Minor,
	}
	for _, dir := range frameworkHeaderDirs(build) {
		flags = append(flags, "-isystem", dir)
	}
	return flags
}

// develCompiler returns a shell script that runs one of the toolchain's compilers with some flags.
func develCompiler(build plan.Build, compiler string, flags []string) []byte {
	command := toolPath(build.Platform, develToolchain(build), compiler) + " " + strings.Join(flags, " ")
	placeholders := strings.NewReplacer("@COMPILER@", command, "@FRAMEWORK@", frameworkLibraryDir(build))
	template := string(embeddedFile("scripts/devel-compiler.sh"))
	return []byte(placeholders.Replace(template))
}

// linkCheckLaunch compiles and runs a program that calls the framework across its binary interface.
func linkCheckLaunch(build plan.Build) launch {
	command := []string{"sh", "-ec", `g++ "$@" -o check; ./check`, "sh", "/recipe/" + linkCheckFile}
	if linkFlag := frameworkOf(build).Native.LinkFlag; linkFlag != nil {
		command = append(command, linkFlag(build.Wheel.Version))
	}
	return newLaunch("devel", stack.None, 1, command...)
}
