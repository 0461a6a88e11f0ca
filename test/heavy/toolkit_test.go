//go:build heavy

package heavy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: about 25 minutes. Old drivers: Debian's nvcc 11.8 as a directory, archives and a .run file; cuda.compat.

const (
	flagship      = "mxnet2-cu102"
	flagshipImage = "oci:images:" + flagship

	driver470 = "470.82.01"
	// toolkitFix is how the fix starts for that driver.
	toolkitFix = "give a CUDA 10.2 or 11.8 toolkit in cuda.toolkit"
)

// unpackDebianToolkit unpacks Debian 12's CUDA 11.8 under debian/, and leaves the host's apt settings as they are.
// It leaves out the static math libraries, which take 2.5 GB.
func unpackDebianToolkit(t *testing.T, m harness.Machine) {
	t.Helper()
	harness.Shell(t, `
		mkdir -p "$1/debian" "$2/lists/partial" "$2/cache"
		cd "$2"
		mirror=$(`+printDebianMirror+`)
		echo "deb ${mirror% *} bookworm main non-free" >sources.list
		settings="-o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=/nonexistent
			-o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache"
		apt-get -qq $settings update
		apt-get -qq $settings download nvidia-cuda-toolkit nvidia-cuda-dev libcudart11.0 libcu++-dev libcub-dev \
			libthrust-dev
		for package in *.deb; do
			dpkg-deb --fsys-tarfile "$package" | tar -xC "$1/debian" --exclude '*/libcu[bfrs]*.a' --exclude '*/libnpp*.a'
			rm "$package"
		done`, m.Dir, t.TempDir())
}

// packAsNVIDIADoes makes two component archives and a .run file of the files in debian/. Their layouts follow public
// descriptions of NVIDIA's, and makeself itself writes the .run file.
func packAsNVIDIADoes(t *testing.T, m harness.Machine) {
	t.Helper()
	harness.Shell(t, `
		cd "$1"
		usr=$PWD/debian/usr
		nvcc=cuda_nvcc-linux-x86_64-11.8.89-archive
		cudart=cuda_cudart-linux-x86_64-11.8.89-archive
		mkdir -p served $nvcc/bin $nvcc/nvvm/bin $cudart/lib
		cp -a "$usr"/bin/cudafe++ "$usr"/bin/fatbinary "$usr"/bin/nvlink "$usr"/bin/ptxas $nvcc/bin
		cp -a "$usr"/lib/nvidia-cuda-toolkit/bin/nvcc "$usr"/lib/nvidia-cuda-toolkit/bin/crt $nvcc/bin
		cp -a "$usr"/lib/nvidia-cuda-toolkit/bin/cicc $nvcc/nvvm/bin
		cp -a "$usr"/lib/nvidia-cuda-toolkit/libdevice $nvcc/nvvm
		cat >$nvcc/bin/nvcc.profile <<-'END'
			TOP = $(_HERE_)/..
			NVVMIR_LIBRARY_DIR = $(TOP)/$(_NVVM_BRANCH_)/libdevice
			PATH += $(TOP)/$(_NVVM_BRANCH_)/bin:$(_HERE_):
			INCLUDES += "-I$(TOP)/$(_TARGET_DIR_)/include" $(_SPACE_)
			LIBRARIES =+ $(_SPACE_) "-L$(TOP)/$(_TARGET_DIR_)/lib$(_TARGET_SIZE_)"
		END
		cp -a "$usr"/include $cudart
		cp -a "$usr"/lib/x86_64-linux-gnu/libcuda* "$usr"/lib/x86_64-linux-gnu/libculibos.a $cudart/lib
		tar -I 'xz -0' -cf served/nvcc.tar.xz $nvcc
		tar -I 'xz -0' -cf served/cudart.tar.xz $cudart

		mkdir -p pkg/builds/cuda_cudart/targets
		mv $nvcc pkg/builds/cuda_nvcc
		mv $cudart pkg/builds/cuda_cudart/targets/x86_64-linux
		ln -s targets/x86_64-linux/include pkg/builds/cuda_cudart/include
		ln -s targets/x86_64-linux/lib pkg/builds/cuda_cudart/lib64
		"$2" --quiet --complevel 1 pkg cuda_11.8.0_linux.run "CUDA" touch "$PWD/installer-ran"`,
		m.Dir, debianProgram(t, "makeself", "makeself"))
}

// writeFlagship writes the shipped stack with other settings in its cuda block, for a site with Volta GPUs.
func writeFlagship(t *testing.T, m harness.Machine, driver, cuda string) string {
	t.Helper()
	file := m.Write(t, flagship+".hcl", harness.ReadFile(harness.RepositoryPath("stacks/"+flagship+".hcl")))
	m.Edit(t, file, `nvcc = "12.1"`, cuda)
	m.Edit(t, file, "cuda {", `sites = ["`+writeGPUSite(t, m, driver, 70)+`"]`+"\ncuda {")
	return file
}

func writeGPUSite(t *testing.T, m harness.Machine, driver string, gpu int) string {
	t.Helper()
	name := fmt.Sprintf("r%d-sm%d", version.Major(driver), gpu)
	return m.WriteSite(t, name, fmt.Sprintf("driver = %q", driver), fmt.Sprintf("gpus = [%d]", gpu))
}

func checkFlagship(t *testing.T, m harness.Machine, driver string, gpu int) *harness.Process {
	t.Helper()
	return m.Start(t, "check", flagshipImage, "--site", writeGPUSite(t, m, driver, gpu))
}

func TestDebiansNVCCMakesAnImageForDriver470(t *testing.T) {
	m := harness.NewMachine(t).WithKeptState()
	unpackDebianToolkit(t, m)
	buildWith := func(t *testing.T, m harness.Machine, args ...string) {
		m.Build(t, args...)
		cuda := m.Manifest(t, flagship).CUDA
		check.Equal(t, []string{cuda.NVCC, cuda.MinDriver}, []string{"11.8", "450.80.02"})
	}

	file := writeFlagship(t, m, driver470, `nvcc = "12.1"`)
	m.Start(t, "plan", file).Expect(errkind.ExitRejected, toolkitFix, "with no cuda.nvcc")
	m.Edit(t, file, `nvcc = "12.1"`, `toolkit = "./debian/usr"`)
	buildWith(t, m, file)

	t.Run("check", func(t *testing.T) {
		checkFlagship(t, m, driver470, 70).Expect(0)
		// These GPUs would need the PTX of nvcc 11.8, which minor-version compatibility does not cover.
		checkFlagship(t, m, driver470, 80).Expect(errkind.ExitRejected, "needs driver 520")
		checkFlagship(t, m, "440.33.01", 70).Expect(errkind.ExitRejected, "give a CUDA 10.2 toolkit")
	})

	t.Run("other files in usr", func(t *testing.T) {
		m.WriteFiles(t, map[string]string{"debian/usr/include/cudnn.h": "", "debian/usr/bin/env": ""})
		m.Start(t, "plan", "--locked", file).Expect(0)
		m.Append(t, "debian/usr/include/cuda.h", "// changed")
		m.Start(t, "plan", "--locked", file).Expect(errkind.ExitUsage, "does not match the content of")
	})

	packAsNVIDIADoes(t, m)
	t.Run("a .run file", func(t *testing.T) {
		m.Start(t, "lock", writeFlagship(t, m, driver470, `toolkit = "cuda_11.8.0_linux.run"`)).Expect(0)
		check.Equal(t, m.ReadLock(flagship)[flagship][lock.ToolkitInput].Image.CUDA, "11.8")
		check.Empty(t, harness.Glob(m.Path("installer-ran")))

		// The lock is enough for a machine that lacks the file, and notices another file of that name.
		m.Append(t, "cuda_11.8.0_linux.run", "changed")
		m.Start(t, "plan", "--locked", file).Expect(errkind.ExitUsage, "does not match the content of")
		check.NoError(t, os.Remove(m.Path("cuda_11.8.0_linux.run")))
		m.Start(t, "plan", "--locked", "--offline", file).Expect(0)
	})

	t.Run("archives by URL, through a bundle", func(t *testing.T) {
		server := httptest.NewServer(http.FileServer(http.Dir(m.Path("served"))))
		defer server.Close()
		settings := func(names ...string) string {
			var urls, hashes []string
			for _, name := range names {
				urls = append(urls, `"`+server.URL+"/"+name+`"`)
				hashes = append(hashes, `"`+digest.FromString(m.Read("served/"+name)).Encoded()+`"`)
			}
			return fmt.Sprintf("toolkit = [%s]\nsha256 = [%s]", strings.Join(urls, ","), strings.Join(hashes, ","))
		}
		writeFlagship(t, m, driver470, settings("nvcc.tar.xz"))
		m.Start(t, "lock", file).Expect(errkind.ExitUsage, "cuda_cudart")
		writeFlagship(t, m, driver470, settings("nvcc.tar.xz", "cudart.tar.xz"))
		m.Start(t, "bundle", file).Expect(0)
		server.Close()

		buildWith(t, m.WithoutIndexes(), "--bundle", flagship+".bundle.tar")
		published := m.RunScript(t, flagshipImage, "cat "+abi.StackPath).Expect(0, "nvcc.tar.xz").Stdout()
		check.NotContains(t, published+m.Read(flagship+".lock.json"), server.URL)
	})
}
