package elffile

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/audit/elffile/elftest"
)

func readLibrary(library elftest.Library) *Object {
	content := library.Bytes()
	return Read(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

func TestReleaseIsReadFromTheCode(t *testing.T) {
	// The instructions are those of NVIDIA's wheels, after one that loads a buffer's size.
	const noise = "\xb8\x00\x00\x01\x00"
	tests := []struct{ soname, function, code, want string }{
		{"libcudnn_graph.so.9", "cudnnGetVersion", "\xb8\x60\x67\x01\x00", "9.20.0"},
		{"libcudnn_ops.so.9", "cudnnOpsVersionCheck", "\xc7\x85\x50\xff\xfe\xff\xf4\x5f\x01\x00", "9.1.0"},
		{"libcudnn_ops_infer.so.8", "cudnnGetVersion", "\xb8\xcb\x22\x00\x00", "8.9.7"},
		{"libcudnn_cnn_infer.so.8", "cudnnCnnInferVersionCheck", "\xb8\x00\x20\x00\x00", ""},
		{"libcublasLt.so.12", "cublasLtGetVersion", "\xb8\x55\xd6\x01\x00", "12.4.5"},
		{"libnvrtc.so.11.2", "nvrtcVersion", "\xc7\x07\x0b\x00\x00\x00\xc7\x06\x08\x00\x00\x00", "11.8"},
		{"libcudart.so.12", "", "\xc7\x07\x08\x2f\x00\x00", "12.4"},
		{"libcudnn_graph.so.9", "cudnnGetVersionOf", "\xb8\x60\x67\x01\x00", ""},
		{"libcudnn_graph.so.9", "cudnnGetVersion", "\xb8\x60\x67", ""},
	}
	for _, test := range tests {
		object := readLibrary(elftest.Library{
			Soname:   test.soname,
			Exports:  []string{test.function},
			Code:     map[string]string{test.function: noise + test.code},
			Sections: map[string]string{".text": noise + test.code},
		})
		if object.Release != test.want {
			t.Errorf("%s of %s gives %q, want %q", test.function, test.soname, object.Release, test.want)
		}
	}
}

func TestLibfabricsReleaseIsReadFromTheCode(t *testing.T) {
	for code, want := range map[string]string{
		"\xb8\x11\x00\x01\x00\xc3":                 "1.17",
		"\xf3\x0f\x1e\xfa\xb8\x00\x00\x02\x00\xc3": "2.0",
		"\xe9\x10\x20\x00\x00":                     "",
	} {
		object := readLibrary(elftest.Library{
			Soname:  "libfabric.so.1",
			Exports: []string{"fi_version"},
			Code:    map[string]string{"fi_version": code},
		})
		if object.Release != want {
			t.Errorf("%q gives %q, want %q", code, object.Release, want)
		}
	}
}

func TestOpenedNamesNeedDlopen(t *testing.T) {
	// The first name straddles two windows.
	text := strings.Repeat("x", 128<<10-5) + "libcublas.so.12\x00libcuda.so.1\x00libcudnn.so.9 is missing\x00"
	library := elftest.Library{Sections: map[string]string{".rodata": text}}
	if got := readLibrary(library).Opens; got != nil {
		t.Errorf("without dlopen it opens %q", got)
	}

	library.Imports = []string{"dlopen"}
	if got := readLibrary(library).Opens; !slices.Equal(got, []string{"libcublas.so.12"}) {
		t.Errorf("it opens %q, want only cuBLAS", got)
	}
}
