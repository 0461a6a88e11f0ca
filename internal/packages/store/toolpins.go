package store

import (
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/lock"
)

// A toolSet holds the tools of one platform.
type toolSet struct {
	runc       Tool
	uv         Tool
	micromamba Tool
	// emulators has QEMU for each other platform that it can run, with all the libraries that it loads.
	emulators map[platform.Platform]Tool
}

// pinnedTools has the packages of every tool, by the name of the platform that they run on.
var pinnedTools = map[string]toolSet{
	platform.AMD64.String(): {
		runc: Tool{
			condaFile(platform.AMD64, "runc", "1.4.1", "hc050d84_0.conda", 6891496,
				"6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250"),
			condaFile(platform.AMD64, "libseccomp", "2.6.0", "hb03c661_0.conda", 95153,
				"5702c323cc6e1b9327f4f2aad32269301a4189944cdc847ee3ac9d6f96694d24"),
		},
		uv: Tool{
			condaFile(platform.AMD64, "uv", "0.12.21", "h841d291_0.conda", 17898126,
				"89dae92f8e08497e363634fb3906c62a2b09c8831845ad724a1d1e7a13acfdde"),
			condaFile(platform.AMD64, "zstd", "1.5.7", "hb78ec9c_7.conda", 601301,
				"47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60"),
			condaFile(platform.AMD64, "libgcc", "16.2.0", "ha9f2e26_7.conda", 1058444,
				"e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea"),
		},
		micromamba: Tool{
			condaFile(platform.AMD64, "micromamba", "2.9.0", "0.tar.bz2", 6988090,
				"8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd"),
		},
		emulators: map[platform.Platform]Tool{platform.ARM64: {
			condaFile(platform.AMD64, "qemu-execve-aarch64", "10.2.2", "h8ac8581_0.conda", 1270086,
				"aca48faa8a4e3dac33326273e66ec973f513b911f6108eb948f30d87de9f239f"),
			condaFile(platform.AMD64, "libcapstone", "5.0.7", "hb03c661_0.conda", 1818349,
				"3fdfa69a10beabb94851e67957dc41e7e9c7654731a9239f59739a2c6bca4ebe"),
			condaFile(platform.AMD64, "libgcc", "16.2.0", "ha9f2e26_7.conda", 1058444,
				"e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea"),
			condaFile(platform.AMD64, "libglib", "2.90.0", "h569388d_0.conda", 4819130,
				"9e688e046550415c030c3d08ed9a3fd13a51d7bc56295283b858b6c3070bb9f8"),
			condaFile(platform.AMD64, "libiconv", "1.18", "h0cb94f2_3.conda", 789471,
				"f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6"),
			condaFile(platform.AMD64, "libzlib", "1.3.2", "h25fd6f3_3.conda", 63713,
				"eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736"),
			condaFile(platform.AMD64, "pcre2", "10.47", "h8b3dc9c_1.conda", 1218833,
				"9ebb10a4eb3be51ae67d85c679f5a7a50cb040ed25c783e6331a225ea09991d4"),
			noarchFile("sysroot_linux-64", "2.28", "h4ee821c_9.conda", 24008591,
				"c47299fe37aebb0fcf674b3be588e67e4afb86225be4b0d452c7eb75c086b851"),
		}},
	},
	platform.ARM64.String(): {
		runc: onPath("runc"),
		// This wheel is the same release as the conda package above, so both platforms resolve alike.
		uv: Tool{{
			FileName: "uv-0.12.21-py3-none-manylinux_2_28_aarch64.whl",
			Kind:     lock.Wheel,
			Name:     "uv",
			Version:  "0.12.21",
			Size:     19809618,
			SHA256:   "fcd28fd87972f677f0e12d577842deb5d445adf36bcd4cd1ebaaec4c67788d7f",
		}},
		micromamba: Tool{
			condaFile(platform.ARM64, "micromamba", "2.9.0", "0.tar.bz2", 8375287,
				"e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f"),
		},
	},
}

// onPath describes a tool that is not pinned, and that the user installs as the named package.
func onPath(pkg string) Tool {
	return Tool{{Name: pkg}}
}

// condaFile describes a conda package. The suffix is the end of its file name: the build string and the extension.
func condaFile(p platform.Platform, name, version, suffix string, size int64, sha256 string) lock.File {
	return lock.File{
		FileName: name + "-" + version + "-" + suffix,
		Kind:     lock.Conda,
		Name:     name,
		Version:  version,
		Subdir:   p.CondaSubdir,
		Size:     size,
		SHA256:   sha256,
	}
}

// noarchFile describes a conda package that is listed for every platform.
func noarchFile(name, version, suffix string, size int64, sha256 string) lock.File {
	file := condaFile(platform.Default, name, version, suffix, size, sha256)
	file.Subdir = "noarch"
	return file
}
