package recipe

import (
	"strings"
	"testing"

	"stackbuild/internal/base/environ"
)

func TestEnvRefersToTheImagesVariables(t *testing.T) {
	image := []string{"PATH=/bin", "JAVA_HOME=/jvm"}
	for _, test := range []struct{ name, value, want, unset string }{
		{name: "PATH", value: "/mine:$PATH:${JAVA_HOME}/bin", want: "/mine:/bin:/jvm/bin"},
		{name: "PYTHONPATH", value: "/mine:$PYTHONPATH", want: "/mine"},
		{name: "PYTHONPATH", value: "${PYTHONPATH}:/mine", want: "/mine"},
		{name: "DATA", value: "$ROOT/data", want: "/opt/project/data"},
		{name: "TEXT", value: "$$PATH pa$$word $5 $ a::b $ORIGIN", want: "$PATH pa$$word $5 $ a::b $ORIGIN"},
		{name: "TMPDIR", value: "/scratch/$USER", want: "/scratch/$USER", unset: "$USER in TMPDIR"},
		{name: "X", value: "${PATH:-/a}", want: "${PATH:-/a}", unset: "$PATH in X"},
	} {
		env, unset := withDeclaredEnv(image, map[string]string{test.name: test.value, "ROOT": "/opt/project"})
		if got := environ.Parse(env)[test.name]; got != test.want || strings.Join(unset, ", ") != test.unset {
			t.Errorf("%s=%s gave %q and %q, want %q and %q", test.name, test.value, got, unset, test.want, test.unset)
		}
	}
}
