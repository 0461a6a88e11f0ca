package runimage

import (
	"os"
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
	view := sandbox.View{Home: "/home/me", WorkDir: "/work", Mounts: []sandbox.Mount{{Source: mounted, Target: mounted}}}

	passed := []string{
		"WANDB_API_KEY=key", "PYTHONUNBUFFERED=1", "CUDA_VISIBLE_DEVICES=1", "LC_TIME=C", "SSL_CERT_DIR=" + mounted,
		"HF_HOME=" + unmounted,
	}
	dropped := []string{
		"PATH=/host", "PYTHONPATH=/host", "PYTHONNOUSERSITE=", "LD_PRELOAD=x.so", "CONDA_PREFIX=/host", "CC=icc",
		"OPAL_PREFIX=/host", "BASH_FUNC_module%%=() { :; }", "LC_ALL=de_DE.UTF-8", "PWD=/host", "HOME=/host",
		"TMPDIR=" + unmounted, "XDG_CACHE_HOME=" + mounted + "/link", "REQUESTS_CA_BUNDLE=" + mounted + "/absent",
	}
	want := append(passed, "PATH="+abi.DefaultPath, "PYTHONNOUSERSITE=1", "HOME=/home/me", "PWD=/work")
	check.Equal(t, valuesOf(environment(view, nil, append(dropped, passed...), nil)), valuesOf(want))
}

func TestWhichValueOfAVariableWins(t *testing.T) {
	image := []string{"A=image", "B=image", "C=image", "NCCL_DEBUG=image", "HOME=/image"}
	host := []string{"A=host", "B=host", "C=host", "D=host", "NCCL_DEBUG=host", "PYTHONPATH=host"}
	requested := []string{"B=flag", "C", "PYTHONPATH", "UNSET"}
	common := []string{"PATH=" + abi.DefaultPath, "A=image", "B=flag", "C=host", "PYTHONPATH=host"}

	view := sandbox.View{Home: "/home/me", WorkDir: "/work"}
	want := append(common, "D=host", "NCCL_DEBUG=image", "HOME=/home/me", "PWD=/work", "PYTHONNOUSERSITE=1")
	check.Equal(t, valuesOf(environment(view, image, host, requested)), valuesOf(want))

	view.Contained = true
	want = append(common, "NCCL_DEBUG=host", "HOME=/image")
	check.Equal(t, valuesOf(environment(view, image, host, requested)), valuesOf(want))
}
