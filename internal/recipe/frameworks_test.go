package recipe

import (
	"bytes"
	"slices"
	"testing"

	"stackbuild/internal/abi/frameworks"
)

func TestEveryFrameworkHasASelfTestBackEnd(t *testing.T) {
	const signature = "def start(ranks: Optional[int]) -> Backend:"
	for _, framework := range frameworks.All() {
		backend := framework.Name + "_backend.py"
		source, err := embedded.ReadFile(selfTestPackage + "/" + backend)
		if err != nil || !bytes.Contains(source, []byte("\n"+signature)) {
			t.Errorf("%s needs %q in %s/%s", framework.Title, signature, selfTestPackage, backend)
		}
		// An image has the back end of its own framework, and no other.
		for _, image := range frameworks.All() {
			got := slices.Contains(selfTestModules(image.Name), backend)
			if want := image.Name == framework.Name; got != want {
				t.Errorf("an image of %s has %s: got %v, want %v", image.Title, backend, got, want)
			}
		}
	}
}

func TestEveryHorovodBindingHasACMakeWrapper(t *testing.T) {
	for _, framework := range frameworks.All() {
		if framework.Horovod == nil {
			continue
		}
		if _, err := embedded.ReadFile("scripts/" + cmakeWrapperOf(framework)); err != nil {
			t.Errorf("%s has no CMake wrapper: %v", framework.Title, err)
		}
	}
}
