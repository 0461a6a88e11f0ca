package cli

import (
	"os/exec"
	"testing"

	"stackbuild/test/harness"
)

func TestSelfTestReadsLaunchersAndNCCLsLog(t *testing.T) {
	t.Parallel()
	source := harness.RepositoryPath("internal/recipe/stackbuild_selftest")
	command := exec.CommandContext(t.Context(), "python3", "-B", "testdata/selftest_cases.py", source)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
