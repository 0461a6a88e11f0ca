// Package plugintest makes the files of small images and host libraries, for tests of NCCL's network plugin.
package plugintest

import (
	"fmt"
	"maps"
	"path"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/audit/elffile/elftest"
)

const (
	torchSite = "opt/env/lib/python3.11/site-packages/"
	// LibraryDir is where the image has its libc.
	LibraryDir = "usr/lib64"
)

// Files maps relative paths to contents.
type Files = map[string][]byte

// NCCLAccepting returns a library that holds an NCCL, which looks up a range of plugin interfaces.
func NCCLAccepting(release string, oldest, newest int) elftest.Library {
	text := "NCCL version " + release + "+cuda12.2\x00"
	for number := oldest; number <= newest; number++ {
		text += fmt.Sprintf("ncclNetPlugin_v%d\x00", number)
	}
	return elftest.Library{
		Soname:   "libnccl.so.2",
		Needed:   []string{"libc.so.6"},
		Imports:  []string{"dlsym"},
		Sections: map[string]string{".rodata": text, ".nv_fatbin": elftest.Kernels(80)},
	}
}

// TorchPackage returns the files of a PyTorch with no Horovod. NCCL is linked in if it has no soname.
func TorchPackage(nccl elftest.Library, alsoNeeded ...string) Files {
	libtorch := elftest.Library{
		Needed:   append([]string{"libnccl.so.2"}, alsoNeeded...),
		RunPath:  "$ORIGIN",
		Sections: map[string]string{".nv_fatbin": elftest.Kernels(80)},
	}
	files := Files{"torch/version.py": []byte("cuda = '12.6'\n")}
	if nccl.Soname == "" {
		libtorch = nccl
	} else {
		files["torch/lib/libnccl.so.2"] = nccl.Bytes()
	}
	libtorch.Soname = "libtorch.so"
	files["torch/lib/libtorch.so"] = libtorch.Bytes()
	files["torch/_C.cpython-311-x86_64-linux-gnu.so"] = elftest.Library{
		Needed: []string{"libtorch.so"}, RunPath: "$ORIGIN/lib", Exports: []string{"PyInit__C"},
	}.Bytes()

	installed := Files{torchSite + "torch-2.7.1.dist-info/METADATA": []byte("Name: torch\nVersion: 2.7.1\n")}
	var record []byte
	for name, content := range files {
		installed[torchSite+name] = content
		record = append(record, name+",,\n"...)
	}
	installed[torchSite+"torch-2.7.1.dist-info/RECORD"] = record
	installed["opt/env/lib/python3.11/os.py"] = nil
	installed["opt/env/bin/python3.11"] = elftest.Library{
		Interpreter: platform.Default.Loader, Needed: []string{"libc.so.6"},
	}.Bytes()
	return installed
}

// TorchImage returns the files of an image with glibc 2.28, PyTorch with NCCL 2.26.2, and then some more.
func TorchImage(more ...Files) Files {
	files := TorchPackage(NCCLAccepting("2.26.2", 6, 10))
	files["etc/passwd"] = nil
	files[platform.Default.Loader] = elftest.Library{Soname: path.Base(platform.Default.Loader)}.Bytes()
	files[LibraryDir+"/libc.so.6"] = elftest.Library{
		Soname: "libc.so.6", Exports: []string{"dlsym@@GLIBC_2.28", "dlopen@@GLIBC_2.28"},
	}.Bytes()
	for _, added := range more {
		maps.Copy(files, added)
	}
	return files
}

// OFIPlugin returns a plugin that needs FABRIC_1.7, and provides a range of interfaces.
func OFIPlugin(oldest, newest int) elftest.Library {
	plugin := elftest.Library{
		Needed:   []string{abi.Libfabric, "libc.so.6"},
		Imports:  []string{"fi_getinfo@FABRIC_1.7@" + abi.Libfabric},
		Sections: map[string]string{".rodata": abi.OFINetwork + "\x00"},
	}
	for number := oldest; number <= newest; number++ {
		plugin.Exports = append(plugin.Exports, fmt.Sprintf("ncclNetPlugin_v%d", number))
	}
	return plugin
}

// LibfabricIn returns a libfabric with one symbol version, and the library of its one provider.
func LibfabricIn(dir, symbolVersion, provider string) Files {
	return Files{
		dir + "/" + provider: elftest.Library{Soname: provider}.Bytes(),
		dir + "/" + abi.Libfabric: elftest.Library{
			Soname: abi.Libfabric, Needed: []string{provider}, Exports: []string{"fi_getinfo@@" + symbolVersion},
		}.Bytes(),
	}
}
