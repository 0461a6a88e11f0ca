//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/report/schema"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

const (
	copyOfApp     = `copy "app" { to = "/app" }`
	selfTestTitle = "test on real ranks"
)

// stepsThatRan returns the titles of the steps in a build's timings that were not cached.
func stepsThatRan(cell schema.Cell) []string {
	var titles []string
	for _, timing := range cell.Timings.Work {
		if !timing.Cached && !strings.HasPrefix(timing.Name, "make the layer ") {
			titles = append(titles, timing.Name)
		}
	}
	return titles
}

func testNamed(t *testing.T, manifest abi.Manifest, name string) abi.Test {
	t.Helper()
	i := slices.IndexFunc(manifest.Tests, func(test abi.Test) bool { return test.Name == name })
	if i < 0 {
		t.Fatalf("%s is not among %v", name, manifest.Tests)
	}
	return manifest.Tests[i]
}

func requiring(t *testing.T, m harness.Machine, wheel harness.Wheel) string {
	return fmt.Sprintf(`packages = ["./%s"]`, m.WriteWheel(t, wheel))
}

// The stack has no Horovod, so that the cold build at the end compiles nothing.
func TestAnEditedProjectRerunsLittleAndGetsTheDigestOfAColdBuild(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)
	m.Write(t, "app/train.py", "print(1)\n")
	file := m.WritePlainStack(t, copyOfApp, requiring(t, m, harness.PureWheel("first", "1.0")))
	m.Build(t, file)

	m.Edit(t, file, "packages = [", `packages = ["./`+m.WriteWheel(t, harness.PureWheel("helper", "1.0"))+`", `)
	ran := stepsThatRan(m.Build(t, "--timings", file))
	if len(ran) != 2 || !slices.Contains(ran, "import the packages") {
		t.Errorf("after adding a package, more ran than its bytecode and its import: %q", ran)
	}

	engineLog := m.StatePath("engine/engine.log")
	check.NoError(t, os.Remove(engineLog))
	m.Write(t, "app/train.py", "print(2)\n")
	warm := m.Build(t, "--timings", file)
	check.Equal(t, len(stepsThatRan(warm)), 0)
	if _, err := os.Stat(engineLog); err == nil {
		t.Error("editing a copied file started the engine")
	}
	m.RunScript(t, harness.PlainImage, "python /app/train.py; python -c 'import helper'").Expect(0, "2")

	manifest := m.Manifest(t, "plain")
	check.Equal(t, manifest.Tests[0].Without, []string{"copy-1"})
	check.Equal(t, len(manifest.Tests[0].OnRequest) > 0, true)
	check.Equal(t, len(testNamed(t, manifest, "import helper").OnRequest), 0)

	for _, dir := range []string{"cache", "engine", "layers"} {
		check.NoError(t, os.RemoveAll(m.StatePath(dir)))
	}
	cold := m.Build(t, "--timings", "--locked", "--to", "oci:cold", file)
	check.Equal(t, slices.Contains(stepsThatRan(cold), selfTestTitle), true)
	check.Equal(t, cold.Digest, warm.Digest)
}

// The self-test of mxnet2-cpu has passed and is cached, and must not stand for any of these images.
func TestAFileOrPackageThatBreaksTheFrameworkFailsTheBuild(t *testing.T) {
	t.Parallel()
	// Each module is harmless by itself, so that only the self-test can notice.
	const hideFramework = "import sys; sys.modules['mxnet'] = None\n"
	const breakFramework = "import sys; assert 'mxnet' not in sys.modules, 'broken on purpose'\n"
	m := machineThatBuilt(t)
	m.Write(t, "sitecustomize.py", hideFramework)
	m.Write(t, "app/numpy.py", breakFramework)
	withModule := func(name, module, code string) string {
		wheel := harness.PureWheel(name, "1.0")
		wheel.Files[module] = code
		return requiring(t, m, wheel)
	}

	changes := map[string]string{
		"copied-sitecustomize":   `copy "sitecustomize.py" { to = "/opt/stack/lib/python3.8/site-packages/" }`,
		"copied-shadow":          copyOfApp + "\n" + `env = { PYTHONPATH = "/app" }`,
		"packaged-sitecustomize": withModule("startup", "sitecustomize.py", hideFramework),
		"packaged-shadow":        withModule("shadow", "numpy/__init__.py", breakFramework),
		// MXNet imports cv2 if there is one.
		"optional-import": withModule("optional", "cv2.py", breakFramework),
	}
	for name, lines := range changes {
		m.Start(t, "build", m.WriteVariant(t, name, lines)).
			Expect(errkind.ExitRejected, fmt.Sprintf("%q failed", selfTestTitle))
	}
}

// A run block may write other bytes each time, and the image must have those that its tests saw.
func TestAStepThatTheEngineHasLostIsPublishedAsItWasRunAgain(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)
	file := m.WritePlainStack(t, `run "stamp" { command = "date +%s%N >/opt/stamp" }`)
	m.Build(t, file)

	check.NoError(t, os.RemoveAll(m.StatePath("engine")))
	// debug has the engine run the block again, and keeps nothing of that.
	m.Start(t, "debug", file, "--", "true").Expect(0)
	m.Edit(t, file, `run "stamp"`, `test "own" {
		command = "cp /opt/stamp seen"
		ranks   = 1
		outputs = ["seen"]
	}
	run "stamp"`)
	cell := m.Build(t, file)
	seen := harness.ReadFile(cell.Tests[len(cell.Tests)-1].Outputs[0].Path)
	check.Equal(t, m.Run(t, harness.PlainImage, "cat", "/opt/stamp").Expect(0).Stdout(), seen)
}

func TestEditingAProjectRepeatsTheSelfTestOnlyIfTheFrameworkImportsIt(t *testing.T) {
	t.Parallel()
	m := machineThatBuilt(t)
	m.Write(t, "own/pyproject.toml", "[project]\nname = \"own\"\nversion = \"1\"\n")
	m.Write(t, "own/src/own/__init__.py", "VALUE = 1\n")
	file := m.WriteVariant(t, "edited", `project "own" {}`)
	m.Build(t, file)

	m.Write(t, "own/src/own/__init__.py", "VALUE = 2\n")
	check.Equal(t, slices.Contains(stepsThatRan(m.Build(t, "--timings", file)), selfTestTitle), false)
	m.Run(t, harness.CPUImage, "python", "-c", "import own; print(own.VALUE)").Expect(0, "2")

	m.Write(t, "own/src/cv2/__init__.py", "import sys; assert 'mxnet' not in sys.modules\n")
	m.Start(t, "build", file).Expect(errkind.ExitRejected, fmt.Sprintf("%q failed", selfTestTitle))
}
