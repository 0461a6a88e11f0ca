package build

import (
	"archive/tar"
	"slices"
	"testing"

	"stackbuild/internal/audit/elffile"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/recipe"
)

const site = "/opt/stack/lib/python3.11/site-packages"

func regular(name string) rootfs.Entry {
	return rootfs.Entry{Path: name, Type: tar.TypeReg}
}

// An inertCase describes an image with a framework, a layer of plain wheels and a copy, by what it adds to those.
type inertCase struct {
	lower, plain, copied rootfs.Layer
	env                  []string
}

func (c inertCase) inert() []recipe.Name {
	framework := rootfs.Layer{regular(site + "/torch/__init__.py"), regular("/usr/bin/gcc")}
	plain := rootfs.Layer{regular(site + "/six.py"), regular("/opt/stack/bin/six")}
	copied := rootfs.Layer{{Path: "/app", Type: tar.TypeDir}, regular("/app/train.py")}
	inert := inertLayers([]imageLayer{
		{name: "framework", files: []rootfs.Layer{framework, c.lower}},
		{name: "plain-packages-1", files: []rootfs.Layer{plain, c.plain}, isPlain: true},
		{name: "plain-packages-1-bytecode", files: []rootfs.Layer{{regular(site + "/six/__pycache__/a.pyc")}}},
		{name: "copy-1", files: []rootfs.Layer{copied, c.copied}, isCopy: true},
	}, append([]string{"PATH=/opt/stack/bin:/usr/bin", "EMPTY="}, c.env...))
	return slices.Concat(inert.Packages, inert.Copies)
}

func TestNewFilesThatNothingPointsToAreInert(t *testing.T) {
	tests := map[string]inertCase{
		"the plainest":         {},
		"a directory in /opt":  {copied: rootfs.Layer{{Path: "/opt", Type: tar.TypeDir}, regular("/opt/mine/a.py")}},
		"an empty directory":   {lower: rootfs.Layer{{Path: "/app", Type: tar.TypeDir}}},
		"a similar name below": {lower: rootfs.Layer{regular("/apple/a")}},
	}
	for name, test := range tests {
		if got := test.inert(); !slices.Equal(got, []recipe.Name{"plain-packages-1", "copy-1"}) {
			t.Errorf("%s: the inert layers are %v", name, got)
		}
	}
}

func TestACopyThatCanTakeEffectIsNotInert(t *testing.T) {
	link := func(name, target string) rootfs.Layer {
		return rootfs.Layer{{Path: name, Type: tar.TypeSymlink, Link: target}}
	}
	tests := map[string]inertCase{
		"sitecustomize":        {copied: rootfs.Layer{regular(site + "/sitecustomize.py")}},
		"settings in /etc":     {copied: rootfs.Layer{regular("/etc/nccl.conf")}},
		"settings in the home": {copied: rootfs.Layer{regular("/root/.openmpi/mca-params.conf")}},
		"a runtime's marker":   {copied: rootfs.Layer{regular("/.dockerenv")}},
		"a library":            {copied: rootfs.Layer{{Path: "/app/a.so", Object: &elffile.Object{}}}},
		"PYTHONPATH":           {env: []string{"PYTHONPATH=/lib:/app/src"}},
		"its parent on a path": {env: []string{"PYTHONPATH=/"}},
		"an option's value":    {env: []string{"XLA_FLAGS=--file=/app/flags"}},
		"a file below":         {lower: rootfs.Layer{regular("/app/settings.py")}},
		"a link":               {lower: link("/etc/nccl.conf", "/app/nccl.conf")},
		"a relative link":      {lower: link("/etc/nccl.conf", "../app/nccl.conf")},
		"a .pth file":          {lower: rootfs.Layer{{Path: site + "/a.pth", Content: []byte("/app\n")}}},
	}
	for name, test := range tests {
		if slices.Contains(test.inert(), "copy-1") {
			t.Errorf("%s: the copy is inert", name)
		}
	}
}

func TestPlainWheelsThatCanTakeEffectAreNotInert(t *testing.T) {
	tests := map[string]inertCase{
		"a file in another's package": {plain: rootfs.Layer{regular(site + "/torch/nn.py")}},
		"another's module name":       {lower: rootfs.Layer{regular(site + "/six.abi3.so")}},
		"a file in Horovod":           {plain: rootfs.Layer{regular(site + "/horovod/__init__.py")}},
		"a command of the system":     {plain: rootfs.Layer{regular("/opt/stack/bin/gcc")}},
		"a copy into its package":     {copied: rootfs.Layer{regular(site + "/six.py")}},
		"a library":                   {plain: rootfs.Layer{{Path: site + "/a/a.so", Object: &elffile.Object{}}}},
	}
	for name, test := range tests {
		if slices.Contains(test.inert(), "plain-packages-1") {
			t.Errorf("%s: the wheels are inert", name)
		}
	}
}
