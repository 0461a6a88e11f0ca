package elffile

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
)

var (
	// openedName matches the libraries that a GPU computation cannot do without, once its code asks for them.
	openedName = regexp.MustCompile(
		`^(lib(?:cublas(?:Lt)?|cudnn(?:_(?:graph|ops|cnn|adv)(?:_infer|_train)?)?|nvrtc-builtins)\.so(?:\.\d+)*)\x00`)
	// cudnnSetting matches the entry for cuDNN in PyTorch's table of build settings.
	cudnnSetting = regexp.MustCompile(`^CUDNN_VERSION\x00+(\d+\.\d+\.\d+)\x00`)
)

// gpuSearches returns the searches for what the object expects of NVIDIA's libraries.
func (o *Object) gpuSearches() []textSearch {
	var searches []textSearch
	if o.importsSymbol("dlopen") {
		searches = append(searches, o.searchOpenedNames)
	}
	if o.Soname == "libtorch_cpu.so" {
		searches = append(searches, o.searchCuDNNSetting)
	}
	return searches
}

func (o *Object) searchOpenedNames(window []byte, unique int) {
	const maxNames = 64
	for _, prefix := range []string{"libcu", "libnvrtc-"} {
		for name := range matchesAt(window, unique, prefix, openedName) {
			if name != o.Soname && len(o.Opens) < maxNames && !slices.Contains(o.Opens, name) {
				o.Opens = append(o.Opens, name)
			}
		}
	}
}

func (o *Object) searchCuDNNSetting(window []byte, unique int) {
	for release := range matchesAt(window, unique, "CUDNN_VERSION", cudnnSetting) {
		o.BuiltOnCuDNN = release
	}
}

// matchesAt yields the first group of a pattern, wherever it matches at a prefix in the unique part of a window.
func matchesAt(window []byte, unique int, prefix string, pattern *regexp.Regexp) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := 0; ; start += len(prefix) {
			distance := bytes.Index(window[start:], []byte(prefix))
			start += distance
			if distance < 0 || start >= unique {
				return
			}
			match := pattern.FindSubmatch(window[start:min(len(window), start+maxTextLength)])
			if match != nil && !yield(string(match[1])) {
				return
			}
		}
	}
}
