package install

import (
	"maps"
	"slices"
	"testing"
)

func TestOnlyAWheelThatDoesNothingUnaskedIsPlain(t *testing.T) {
	const entryPoints = "a-1.dist-info/entry_points.txt"
	tests := map[string]struct {
		files map[string]string
		want  []string
	}{
		"a package":           {nil, []string{"a"}},
		"a module beside it":  {map[string]string{"b.py": ""}, []string{"a", "b"}},
		"a command":           {map[string]string{entryPoints: "[console_scripts]\na = a:main\n"}, []string{"a"}},
		"an empty group":      {map[string]string{entryPoints: "[torch.backends]\n"}, []string{"a"}},
		"a plugin":            {map[string]string{entryPoints: "[torch.backends]\na = a:load\n"}, nil},
		"a .pth file":         {map[string]string{"a.pth": "import a"}, nil},
		"sitecustomize":       {map[string]string{"sitecustomize.py": ""}, nil},
		"usercustomize":       {map[string]string{"usercustomize/__init__.py": ""}, nil},
		"a namespace package": {map[string]string{"google/a/__init__.py": ""}, nil},
		"data files":          {map[string]string{"a-1.data/data/etc/a.conf": ""}, nil},
		"a hidden .pth file":  {map[string]string{"a-1.data/__init__.py": "", "a-1.data/purelib/a.pth": ""}, nil},
		"an extension module": {map[string]string{"b.abi3.so": ""}, nil},
	}
	for name, test := range tests {
		files := map[string]string{"a/__init__.py": "", "a/data.json": "", "a-1.dist-info/METADATA": ""}
		maps.Copy(files, test.files)
		modules, err := PlainModules(writeZip(t, "a-1-py3-none-any.whl", files))
		check(t, err)
		if !slices.Equal(modules, test.want) {
			t.Errorf("%s: got %v, want %v", name, modules, test.want)
		}
	}
}
