package stack

import (
	"strings"
	"testing"
)

func stackWithExtensions(blocks string) []byte {
	return []byte(multiline(`stack "s" {;framework = "torch";` + blocks + `;}`))
}

func TestAnExtensionIsWrittenAsItWasRead(t *testing.T) {
	path := writeFiles(t, map[string]string{"ops/setup.py": "", "fix.patch": ""})("test.hcl")
	commit := strings.Repeat("a1", 20)
	hash := strings.Repeat("0", 64)
	for _, test := range []struct{ blocks, want string }{
		{blocks: `extension "Torch_Scatter" {}`, want: "torch-scatter"},
		{blocks: `extension "mpi4py" { version = 4.10 }`, want: "mpi4py==4.10"},
		{blocks: `extension "te" { source = "transformer_engine >=2,<3" }`, want: "transformer-engine-torch>=2,<3"},
		{
			blocks: `extension "deepspeed" {; ops = ["CPU-Adam"]; cuda = false; needs = ["horovod"]; }`,
			want:   "deepspeed",
		},
		{blocks: `extension "x" {; source = "./ops"; patches = ["fix.patch"]; }`, want: "./ops"},
		{
			blocks: `extension "x" { source = "git+ssh://me:secret@git.example/x.git@` + commit + `" }`,
			want:   "git+ssh://me@git.example/x.git@" + commit,
		},
		{
			blocks: `extension "x" {; source = "https://u:secret@a.example/x.tgz"; sha256 = "` + hash + `"; }`,
			want:   "x.tgz",
		},
	} {
		file, err := Parse(path, stackWithExtensions(test.blocks), nil)
		if err != nil {
			t.Fatalf("%s: %v", test.blocks, err)
		}
		if got := file.Cells[0].Extensions[0].Source; got != test.want {
			t.Errorf("%s: the source is %q, want %q", test.blocks, got, test.want)
		}

		written := string(file.Cells[0].HCL())
		if strings.Contains(written, "secret") {
			t.Errorf("the password is in\n%s", written)
		}
		again, err := Parse(path, []byte(written), nil)
		if err != nil {
			t.Fatalf("%v in\n%s", err, written)
		}
		if got := string(again.Cells[0].HCL()); got != written {
			t.Errorf("wrote\n%s\nand after reading that, wrote\n%s", written, got)
		}
	}
}

func TestAnErrorInAnExtensionShowsNoPassword(t *testing.T) {
	const blocks = `extension "x" {; source = "https://u:secret@a.example/x 1.tgz"; sha256 = "0"; }`
	_, err := Parse("test.hcl", stackWithExtensions(blocks), nil)
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("want an error without the password, got %v", err)
	}
}

func TestErrorsInAnExtensionNameTheFix(t *testing.T) {
	for _, test := range []struct{ blocks, want string }{
		{blocks: `extension "x" { source = "git+https://git.example/x.git@main" }`, want: "40 digits"},
		{blocks: `extension "x" { source = "./absent" }`, want: "neither a directory nor a tar archive"},
		{blocks: `extension "x" { source = "https://a.example/x.tar.gz" }`, want: "Missing sha256"},
		{blocks: `extension "x" {; source = "x==1"; version = "1"; }`, want: "either a source or a version"},
		{blocks: `extension "x" { ops = ["adam"] }`, want: "Only DeepSpeed"},
		{blocks: `extension "x" { imports = ["a-b"] }`, want: "not a module's name"},
		{blocks: `extension "x" { subfolder = "../y" }`, want: "not a directory inside"},
		{blocks: `extension "x" { needs = ["horovd"] }`, want: "horovod"},
		{blocks: `extension "x" { needs = ["y"] };extension "y" { needs = ["x"] }`, want: "x needs y needs x"},
		{blocks: `extension "mpi4py" { version = "3.1" };packages = ["mpi4py>=4"]`, want: "another source or version"},
		{
			blocks: `extension "mpi4py" {};extension "other" { source = "mpi4py==4.0" }`,
			want:   "already compiles mpi4py",
		},
		{blocks: `extension "horovod" {}`, want: "chosen by an axis"},
	} {
		_, err := Parse("test.hcl", stackWithExtensions(test.blocks), nil)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: want %q, got %v", test.blocks, test.want, err)
		}
	}
}
