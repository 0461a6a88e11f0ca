package store

import (
	"strings"
	"testing"

	"stackbuild/internal/abi/platform"
)

func TestEveryPlatformHasEveryTool(t *testing.T) {
	for _, p := range platform.All() {
		tools := pinnedTools[p.String()]
		for name, tool := range map[string]Tool{
			"runc":       tools.runc,
			"uv":         tools.uv,
			"micromamba": tools.micromamba,
		} {
			if len(tool) == 0 {
				t.Errorf("%s has no %s", p, name)
			}
			for _, file := range PackagesOf(tool) {
				if file.Subdir != p.CondaSubdir && !strings.HasSuffix(file.FileName, p.Arch+".whl") {
					t.Errorf("%s: %s is from %s", p, file.FileName, file.Subdir)
				}
			}
		}
	}
}
