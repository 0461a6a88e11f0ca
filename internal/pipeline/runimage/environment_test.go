package runimage

import (
	"os"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/host/sandbox"
	"stackbuild/test/check"
)

func valuesOf(env []string) map[string]string {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	return values
}

func TestTheUsersVariablesArePassedUnlessTheyWouldBreakTheImage(t *testing.T) {
	mounted, unmounted := t.TempDir(), t.TempDir()
	check.NoError(t, os.Symlink(unmounted, mounted+"/link"))
	mounts := []sandbox.Mount{{Source: mounted, Target: mounted}}
	view := sandbox.View{Home: "/home/me", WorkDir: "/work", Mounts: mounts}

	passed := []string{
		"WANDB_API_KEY=key", "PYTHONUNBUFFERED=1", "CUDA_VISIBLE_DEVICES=1", "LC_TIME=C", "SSL_CERT_DIR=" + mounted,
		"HF_HOME=" + unmounted,
	}
	dropped := []string{
		"PATH=/host", "PYTHONPATH=/host", "PYTHONNOUSERSITE=", "LD_PRELOAD=x.so", "CONDA_PREFIX=/host", "CC=icc",
		"OPAL_PREFIX=/host", "BASH_FUNC_module%%=() { :; }", "LC_ALL=de_DE.UTF-8", "PWD=/host", "HOME=/host",
		"TMPDIR=" + unmounted, "XDG_CACHE_HOME=" + mounted + "/link", "REQUESTS_CA_BUNDLE=" + mounted + "/absent",
	}
	added := []string{"PATH=" + abi.DefaultPath, "PYTHONNOUSERSITE=1", "HOME=/home/me", "PWD=/work"}
	got := environment(view, nil, slices.Concat(dropped, passed), nil)
	check.Equal(t, valuesOf(got), valuesOf(slices.Concat(passed, added)))
}

func TestWhichValueOfAVariableWins(t *testing.T) {
	image := []string{"A=image", "B=image", "C=image", "NCCL_DEBUG=image", "HOME=/image"}
	host := []string{"A=host", "B=host", "C=host", "D=host", "NCCL_DEBUG=host", "PYTHONPATH=host"}
	requested := []string{"B=flag", "C", "PYTHONPATH", "UNSET"}
	common := []string{"PATH=" + abi.DefaultPath, "A=image", "B=flag", "C=host", "PYTHONPATH=host"}

	view := sandbox.View{Home: "/home/me", WorkDir: "/work"}
	want := []string{"D=host", "NCCL_DEBUG=image", "HOME=/home/me", "PWD=/work", "PYTHONNOUSERSITE=1"}
	check.Equal(t, valuesOf(environment(view, image, host, requested)), valuesOf(slices.Concat(common, want)))

	view.Contained = true
	want = []string{"NCCL_DEBUG=host", "HOME=/image"}
	check.Equal(t, valuesOf(environment(view, image, host, requested)), valuesOf(slices.Concat(common, want)))
}
