package recipe

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// A testHost runs the user-tests step outside a container. A virtual environment takes the place of the image's Python.
type testHost struct {
	python         string
	timeoutSeconds int
	imageEnv       []string
}

func newTestHost(t *testing.T, packages ...string) testHost {
	t.Helper()
	environment := t.TempDir()
	host := testHost{python: filepath.Join(environment, "bin", "python"), timeoutSeconds: 120}
	commands := [][]string{{"-m", "venv", "--without-pip", environment}}
	if len(packages) > 0 {
		commands = append(commands, append([]string{"-m", "pip", "--python", host.python, "install", "--quiet"}, packages...))
	}
	for _, args := range commands {
		if output, err := exec.CommandContext(t.Context(), "python3", args...).CombinedOutput(); err != nil {
			t.Fatalf("python3 %v: %v\n%s", args, err, output)
		}
	}
	return host
}

func writeFile(t *testing.T, name string, content []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// run returns the step's output, and whether it recorded the test as passed.
func (h testHost) run(t *testing.T, script, content string) (output string, passed bool) {
	t.Helper()
	var build plan.Build
	build.Declared.Settings = &stack.Settings{}
	build.Declared.Tests = []stack.Test{{Name: "mine", Script: script, Content: []byte(content)}}
	step := Recipe{Env: h.imageEnv}.userTestStep(build, nil, stack.None)

	directory := t.TempDir()
	step.Scripts["launches.json"] = []byte(strings.NewReplacer(
		"/recipe/", directory+"/",
		fmt.Sprint(`"timeout_seconds":`, testTimeoutSeconds), fmt.Sprint(`"timeout_seconds":`, h.timeoutSeconds),
	).Replace(string(step.Scripts["launches.json"])))
	for name, data := range step.Scripts {
		writeFile(t, filepath.Join(directory, name), data)
	}

	command := exec.CommandContext(t.Context(), h.python, "run_tests.py", "launches.json", "passed.json")
	command.Dir = directory
	command.Env = []string{"PATH=" + filepath.Dir(h.python) + ":/usr/bin:/bin", "TMPDIR=" + t.TempDir()}
	command.Env = append(command.Env, h.imageEnv...)
	text, err := command.CombinedOutput()
	report, _ := os.ReadFile(filepath.Join(directory, "passed.json"))
	passed = bytes.Contains(report, []byte(`"name": "mine"`))
	if passed != (err == nil) {
		t.Errorf("the step ended with %v, and its report is %q:\n%s", err, report, text)
	}
	return string(text), passed
}

type scriptCase struct {
	name, content string
	passes        bool
	says          string
}

func (h testHost) expect(t *testing.T, script string, cases []scriptCase) {
	t.Helper()
	for _, each := range cases {
		t.Run(each.name, func(t *testing.T) {
			output, passed := h.run(t, script, each.content)
			if passed != each.passes || !strings.Contains(output, each.says) {
				t.Errorf("passed is %v, want %v and the text %q:\n%s", passed, each.passes, each.says, output)
			}
		})
	}
}

func TestAShellTestFailsAtItsFirstFailure(t *testing.T) {
	host := newTestHost(t)
	host.expect(t, "t.sh", []scriptCase{
		{"line", "true\npython -c 'import not_there'\necho done", false, "error: line 2 of t.sh failed with status 1"},
		{"pipeline", "(exit 3) | cat\necho done", false, "line 1 of t.sh failed with status 3"},
		{"function", "f() {\n  false\n  true\n}\nf", false, "line 2 of t.sh"},
		{"substitution", "x=$(false; echo 1)\necho done", false, "line 1 of t.sh"},
		{"handled failures", "false || true\nif false; then exit 1; fi\nset +e\nfalse\necho \"done$UNSET\"", true, "done"},
		{"child shell", "bash -c 'false; echo \"child ${BASH_ENV-unset}\"'", true, "child unset"},
	})

	own := filepath.Join(t.TempDir(), "bashrc")
	writeFile(t, own, []byte("GREETING=hello"))
	host.imageEnv = []string{"BASH_ENV=" + own}
	host.expect(t, "t.sh", []scriptCase{{"the image's BASH_ENV", `echo "$GREETING $BASH_ENV"`, true, "hello " + own}})
}

func TestAnOrdinaryScriptRunsAsItIs(t *testing.T) {
	newTestHost(t).expect(t, "train.py", []scriptCase{
		{"main", "import sys\nprint(__name__, sys.argv == [__file__], __file__.startswith(sys.path[0]))", true, "__main__ True True"},
		{"only an import", "import json", true, ""},
		{"exit status", "raise SystemExit(5)", false, "exited with 5"},
		{"exception", "assert 1 == 2", false, "AssertionError"},
		{"helpers", `
def test(model): print("tested", model)
def test_epoch(): test(7)
def main(): test_epoch()
main()`, true, "tested 7"},
		{"helper behind a flag", "import sys\ndef test_epoch(): assert False\nif len(sys.argv) > 1: test_epoch()", true, ""},
		{"unused helper", "def test(model, data): assert False\nif __name__ == '__main__': print('trained')", true, "trained"},
		{"method", "class Model:\n  def test_step(self): assert False\nprint('trained')", true, "trained"},
		{"own discovery", `
def test_a():
    "Its docstring."
    print("ran", test_a.__doc__)
for name in list(globals()):
    if name.startswith("test_"): globals()[name]()`, true, "ran Its docstring."},
		{"spawned process", `
import multiprocessing
def test_worker(): print("spawned")
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=test_worker)
    worker.start()
    worker.join()`, true, "spawned"},
	})
}

func TestTestsRunWithASafePath(t *testing.T) {
	host := newTestHost(t)
	host.imageEnv = []string{"PYTHONSAFEPATH=1"}
	host.expect(t, "train.py", []scriptCase{{"main", "import json\nprint('trained')", true, "trained"}})
}

func unittestFile(body, end string) string {
	return "import unittest\nclass Checks(unittest.TestCase):\n  " + body + "\n" + end
}

func TestASuiteIsRunOrRefused(t *testing.T) {
	const (
		passing = "def test_a(self): print('ran a')"
		failing = "def test_a(self): self.fail('wrong value')"
		skipped = "def test_a(self): self.skipTest('no GPU')"
		main    = "if __name__ == '__main__': unittest.main()"
	)
	newTestHost(t).expect(t, "suite.py", []scriptCase{
		{"unittest", unittestFile(passing, ""), true, "ran a"},
		{"unittest fails", unittestFile(failing, ""), false, "wrong value"},
		{"own main", unittestFile(passing, main), true, "Ran 1 test"},
		{"own main fails", unittestFile(failing, main), false, "wrong value"},
		{"own main ignores a failure", unittestFile(failing, "unittest.main(exit=False)"), false, "a test in suite.py failed"},
		{"all skipped", unittestFile(skipped, ""), false, "all were skipped"},
		{"all skipped under its own main", unittestFile(skipped, main), false, "all were skipped"},
		{"class skipped", unittestFile(passing+"\n  @classmethod\n  def setUpClass(cls): raise unittest.SkipTest", main), false, "all were skipped"},
		{"some skipped", unittestFile(skipped+"\n  def test_b(self): pass", ""), true, "skipped=1"},
		{"none collected", unittestFile("def check_a(self): pass", main), false, "none was collected"},
		{"function beside a suite", unittestFile(passing, "def test_b(): assert False\n"+main), false, "never calls test_b"},
		{"function", "def test_x(): assert False", false, `never calls test_x, and pytest is not in the image; add "pytest"`},
		{"class", "class TestX:\n  def test_x(self): assert False", false, "never calls TestX"},
		{"main is never called", "def test_x(): assert False\ndef main(): test_x()", false, "never calls test_x"},
		{"imports pytest", "import pytest\ndef test_x(): pass", false, "needs pytest, which is not in the image"},
		{"imported", "open('suites.py', 'w').write('def test_x(): assert False')\nimport sys\nsys.path.append('.')\nfrom suites import *",
			false, "never calls test_x"},
		{"early exit", "raise SystemExit(0)\ndef test_x(): assert False", false, "no test ran"},
		{"only definitions", "LIMIT = 1\ndef check(): assert False", false, "nothing ran"},
	})
}

func TestASuiteRunsUnderPytest(t *testing.T) {
	if testing.Short() {
		t.Skip("installs pytest")
	}
	const main = "\nif __name__ == '__main__': pytest.main([__file__])"
	newTestHost(t, "pytest==8.3.5").expect(t, "my-suite.py", []scriptCase{
		{"fails", "def test_x(): assert False", false, "1 failed"},
		{"fixtures and marks", `
import os, pytest
os.mkdir("made only once")
@pytest.fixture
def two(): return 2
@pytest.mark.parametrize("n", [1, 2])
def test_x(n, two, tmp_path): assert n <= two
class TestY:
    def test_y(self): pass`, true, "3 passed"},
		{"inherited", "class Base:\n  def test_x(self): assert False\nclass TestX(Base): pass\nprint('loaded')", false, "1 failed"},
		{"named and not called", "import pytest\ndef test_x(): assert False\nSLOW = [test_x]", false, "1 failed"},
		{"fixture named like a test", "import pytest\n@pytest.fixture\ndef test_data(): return 1\ndef test_x(test_data): pass", true, "1 passed"},
		{"after its own unittest.main", unittestFile("def test_a(self): pass", "def test_b(): pass\nunittest.main()"), true, "1 passed"},
		{"beside unittest", unittestFile("def test_a(self): self.fail()", "def test_b(): pass"), false, "1 failed, 1 passed"},
		{"all skipped", "import pytest\n@pytest.mark.skip\ndef test_x(): pass", false, "all were skipped"},
		{"module skipped", "import pytest\npytest.importorskip('not_there')\ndef test_x(): pass", false, "not_there"},
		{"own main", "import pytest\ndef test_x(): pass" + main, true, "1 passed"},
		{"own main ignores a failure", "import pytest\ndef test_x(): assert False" + main, false, "a test in my-suite.py failed"},
		{"none collected", "import pytest\ndef check_x(): pass" + main, false, "none was collected"},
	})
}

func TestASuiteMaySkipEverythingOnSomeRanks(t *testing.T) {
	suite := unittestFile("@unittest.skipIf(__import__('os').environ['RANK'] != '1', 'other rank')\n  def test_a(self): pass", "")
	const ranks = "cat >suite.py <<'END'\n%s\nEND\nfor rank in %s; do RANK=$rank python \"${0%%/tests/*}/run_python_test.py\" suite.py; done"
	newTestHost(t).expect(t, "ranks.sh", []scriptCase{
		{"one rank runs it", fmt.Sprintf(ranks, suite, "0 1 2"), true, "skipped=1"},
		{"no rank runs it", fmt.Sprintf(ranks, suite, "0 2"), false, "all were skipped"},
	})
}

func TestATestThatHangsPrintsEveryRanksStack(t *testing.T) {
	host := newTestHost(t)
	host.timeoutSeconds = 3
	// Like a launcher, the script gives each rank a session of its own and keeps its output.
	// Calls through PyDLL keep the GIL, and a second lock of one mutex never returns, not even for a signal.
	output, passed := host.run(t, "ranks.sh", `
cat >hang.py <<'END'
import ctypes
def deadlock():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)
deadlock()
END
for rank in 0 1; do RANK=$rank setsid python hang.py >/dev/null 2>&1 & done
wait`)
	if passed || !strings.Contains(output, "did not end within 3 s") {
		t.Errorf("the test did not time out:\n%s", output)
	}
	for rank := range 2 {
		stack := regexp.MustCompile(fmt.Sprintf(`Python stack of rank %d, process .*\n.*\n *File ".*hang.py", line 5 in deadlock`, rank))
		if !stack.MatchString(output) {
			t.Errorf("the stack of rank %d is missing:\n%s", rank, output)
		}
	}
}
