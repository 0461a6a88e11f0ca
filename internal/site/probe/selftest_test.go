package probe

import (
	"io/fs"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/recipe"
)

// On a node with several fabrics, the job script expects the one that probe chose, and the self-test names one too.
func TestTheSelfTestPrefersFabricsInTheSameOrder(t *testing.T) {
	source, err := fs.ReadFile(recipe.SelfTestSource(), "transport.py")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, fabric := range fabricsByPreference {
		names = append(names, abi.Site{Fabric: fabric}.Transport())
	}
	if want := `FABRICS = ["` + strings.Join(names, `", "`) + `"]`; !strings.Contains(string(source), want) {
		t.Errorf("transport.py lacks the line %s", want)
	}
}
