package recipe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
	"stackbuild/test/check"
)

// A testHost runs the step of a test block outside a container.
// A virtual environment takes the place of the image's Python.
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
		install := []string{"-m", "pip", "--python", host.python, "install", "--quiet"}
		commands = append(commands, append(install, packages...))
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

// A hostResult is what the step of a test block reported.
type hostResult struct {
	Status, Message string
	Cases           []struct{ Name, Status, Message string }

	log string
	// out is the step's output directory.
	out string
}

// runBlock runs the step of a test block, with no launcher.
func (h testHost) runBlock(t *testing.T, test stack.Test, files map[string]string) hostResult {
	t.Helper()
	test.Name, test.Launcher = "mine", stack.None
	test.Timeout = time.Duration(h.timeoutSeconds) * time.Second
	var build plan.Build
	build.Declared.Settings = &stack.Settings{}
	step := newBuilder(build, nil, nil, h.imageEnv).newUserTestStep(test)

	recipeDir, workDir, outDir := t.TempDir(), t.TempDir(), t.TempDir()
	toHost := strings.NewReplacer("/recipe/", recipeDir+"/", stack.TestDir, workDir)
	step.Scripts["launches.json"] = []byte(toHost.Replace(string(step.Scripts["launches.json"])))
	for name, data := range step.Scripts {
		writeFile(t, filepath.Join(recipeDir, name), data)
	}
	for name, content := range files {
		writeFile(t, filepath.Join(workDir, name), []byte(content))
	}

	command := exec.CommandContext(t.Context(), h.python, "run_tests.py", "launches.json", outDir)
	command.Dir = recipeDir
	command.Env = append(step.Env, "PATH="+filepath.Dir(h.python)+":/usr/bin:/bin", "TMPDIR="+t.TempDir())
	log, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("the step ended with %v:\n%s", err, log)
	}

	var results []hostResult
	check.NoError(t, json.Unmarshal(check.Must(os.ReadFile(outDir+TestResults)), &results))
	result := results[0]
	result.log, result.out = string(log), outDir
	isInManifest := bytes.Contains(check.Must(os.ReadFile(outDir+TestReport)), []byte(`"name": "mine"`))
	check.Equal(t, isInManifest, result.Status == "passed")
	return result
}

// run returns the output of a script's step, and whether it recorded the test as passed.
func (h testHost) run(t *testing.T, script, content string) (string, bool) {
	t.Helper()
	result := h.runBlock(t, stack.Test{Script: script, Content: []byte(content)}, nil)
	return result.log, result.Status == "passed"
}

// A scriptCase is a user's test script, with the outcome and a part of the output that it should give.
type scriptCase struct {
	name    string
	content string
	passes  bool
	says    string
}

func (h testHost) expect(t *testing.T, script string, cases []scriptCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			output, passed := h.run(t, script, test.content)
			if passed != test.passes || !strings.Contains(output, test.says) {
				t.Errorf("passed is %v, want %v and the text %q:\n%s", passed, test.passes, test.says, output)
			}
		})
	}
}

func TestAShellTestFailsAtItsFirstFailure(t *testing.T) {
	host := newTestHost(t)
	host.expect(t, "t.sh", []scriptCase{
		{
			name:    "line",
			content: "true\npython -c 'import not_there'\necho done",
			says:    "error: line 2 of t.sh failed with status 1",
		},
		{name: "pipeline", content: "(exit 3) | cat\necho done", says: "line 1 of t.sh failed with status 3"},
		{name: "function", content: "f() {\n  false\n  true\n}\nf", says: "line 2 of t.sh"},
		{name: "substitution", content: "x=$(false; echo 1)\necho done", says: "line 1 of t.sh"},
		{
			name:    "handled failures",
			content: "false || true\nif false; then exit 1; fi\nset +e\nfalse\necho \"done$UNSET\"",
			passes:  true,
			says:    "done",
		},
		{
			name:    "child shell",
			content: "bash -c 'false; echo \"child ${BASH_ENV-unset}\"'",
			passes:  true,
			says:    "child unset",
		},
	})

	bashrc := filepath.Join(t.TempDir(), "bashrc")
	writeFile(t, bashrc, []byte("MESSAGE=hello"))
	host.imageEnv = []string{"BASH_ENV=" + bashrc}
	host.expect(t, "t.sh", []scriptCase{
		{name: "the image's BASH_ENV", content: `echo "$MESSAGE $BASH_ENV"`, passes: true, says: "hello " + bashrc},
	})
}

func TestAnOrdinaryScriptRunsAsItIs(t *testing.T) {
	newTestHost(t).expect(t, "train.py", []scriptCase{
		{
			name:    "main",
			content: "import sys\nprint(__name__, sys.argv == [__file__], __file__.startswith(sys.path[0]))",
			passes:  true,
			says:    "__main__ True True",
		},
		{name: "only an import", content: "import json", passes: true},
		{name: "exit status", content: "raise SystemExit(5)", says: "exited with 5"},
		{name: "exception", content: "assert 1 == 2", says: "AssertionError"},
		{
			name: "helpers",
			content: `
def test(model): print("tested", model)
def test_epoch(): test(7)
def main(): test_epoch()
main()`,
			passes: true,
			says:   "tested 7",
		},
		{
			name:    "helper behind a flag",
			content: "import sys\ndef test_epoch(): assert False\nif len(sys.argv) > 1: test_epoch()",
			passes:  true,
		},
		{
			name:    "unused helper",
			content: "def test(model, data): assert False\nif __name__ == '__main__': print('trained')",
			passes:  true,
			says:    "trained",
		},
		{
			name:    "method",
			content: "class Model:\n  def test_step(self): assert False\nprint('trained')",
			passes:  true,
			says:    "trained",
		},
		{
			name: "own discovery",
			content: `
def test_a():
    "Its docstring."
    print("ran", test_a.__doc__)
for name in list(globals()):
    if name.startswith("test_"): globals()[name]()`,
			passes: true,
			says:   "ran Its docstring.",
		},
		{
			name: "spawned process",
			content: `
import multiprocessing
def test_worker(): print("spawned")
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=test_worker)
    worker.start()
    worker.join()`,
			passes: true,
			says:   "spawned",
		},
	})
}

func TestTestsRunWithASafePath(t *testing.T) {
	host := newTestHost(t)
	host.imageEnv = []string{"PYTHONSAFEPATH=1"}
	host.expect(t, "train.py", []scriptCase{
		{name: "main", content: "import json\nprint('trained')", passes: true, says: "trained"},
	})
}

// unittestFile returns a script with one TestCase class that has the given body, and then the text of end.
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
		{name: "unittest", content: unittestFile(passing, ""), passes: true, says: "ran a"},
		{name: "unittest fails", content: unittestFile(failing, ""), says: "wrong value"},
		{name: "own main", content: unittestFile(passing, main), passes: true, says: "Ran 1 test"},
		{name: "own main fails", content: unittestFile(failing, main), says: "wrong value"},
		{
			name:    "own main ignores a failure",
			content: unittestFile(failing, "unittest.main(exit=False)"),
			says:    "a test in suite.py failed",
		},
		{name: "all skipped", content: unittestFile(skipped, ""), says: "all were skipped"},
		{name: "all skipped under its own main", content: unittestFile(skipped, main), says: "all were skipped"},
		{
			name:    "class skipped",
			content: unittestFile(passing+"\n  @classmethod\n  def setUpClass(cls): raise unittest.SkipTest", main),
			says:    "all were skipped",
		},
		{
			name:    "some skipped",
			content: unittestFile(skipped+"\n  def test_b(self): pass", ""),
			passes:  true,
			says:    "skipped=1",
		},
		{name: "none collected", content: unittestFile("def check_a(self): pass", main), says: "none was collected"},
		{
			name:    "function beside a suite",
			content: unittestFile(passing, "def test_b(): assert False\n"+main),
			says:    "never calls test_b",
		},
		{
			name:    "function",
			content: "def test_x(): assert False",
			says:    `never calls test_x, and pytest is not in the image; add packages`,
		},
		{name: "class", content: "class TestX:\n  def test_x(self): assert False", says: "never calls TestX"},
		{
			name:    "main is never called",
			content: "def test_x(): assert False\ndef main(): test_x()",
			says:    "never calls test_x",
		},
		{
			name:    "imports pytest",
			content: "import pytest\ndef test_x(): pass",
			says:    "needs pytest, which is not in the image",
		},
		{
			name:    "imported",
			content: "open('suites.py', 'w').write('def test_x(): assert False')\nimport sys\nsys.path.append('.')\nfrom suites import *",
			says:    "never calls test_x",
		},
		{name: "early exit", content: "raise SystemExit(0)\ndef test_x(): assert False", says: "no test ran"},
		{name: "only definitions", content: "LIMIT = 1\ndef check(): assert False", says: "nothing ran"},
	})
}

func TestASuiteMaySkipEverythingOnSomeRanks(t *testing.T) {
	const skipUnlessRank1 = "@unittest.skipIf(__import__('os').environ['RANK'] != '1', 'other rank')"
	suite := unittestFile(skipUnlessRank1+"\n  def test_a(self): pass", "")
	const ranks = `cat >suite.py <<'END'
%s
END
for rank in %s; do RANK=$rank python "${0%%/tests/*}/run_python_test.py" suite.py; done`
	newTestHost(t).expect(t, "ranks.sh", []scriptCase{
		{name: "one rank runs it", content: fmt.Sprintf(ranks, suite, "0 1 2"), passes: true, says: "skipped=1"},
		{name: "no rank runs it", content: fmt.Sprintf(ranks, suite, "0 2"), says: "all were skipped"},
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
		const pattern = `Python stack of rank %d, process .*\n.*\n *File ".*hang.py", line 5 in deadlock`
		if !regexp.MustCompile(fmt.Sprintf(pattern, rank)).MatchString(output) {
			t.Errorf("the stack of rank %d is missing:\n%s", rank, output)
		}
	}
}

func TestATestBlockRunsItsSetupAndCommand(t *testing.T) {
	host := newTestHost(t)
	const skipsAll = "import unittest\nclass T(unittest.TestCase):\n  def test_a(self): self.skipTest('no GPU')"
	for name, test := range map[string]struct {
		block   stack.Test
		files   map[string]string
		message string
	}{
		"setup first": {block: stack.Test{Setup: "echo 1 >made", Command: "grep 1 made"}},
		"server of the setup": {
			block: stack.Test{Setup: "sleep 100 & echo $! >pid", Command: `kill -0 "$(cat pid)"`},
		},
		"env": {block: stack.Test{Env: map[string]string{"A": "$HOME/x"}, Command: `[ "$A" = /tmp/x ]`}},
		"failed setup": {
			block: stack.Test{Setup: "exit 3", Command: "true"}, message: "the setup exited with 3",
		},
		"failure in a pipeline": {block: stack.Test{Command: "false | cat"}, message: "the test exited with 1"},
		"missing output": {
			block: stack.Test{Command: "touch a", Outputs: []string{"a", "*.json"}}, message: "wrote no *.json",
		},
		"output of an earlier run": {
			block:   stack.Test{Command: "true", Outputs: []string{"m.json"}},
			files:   map[string]string{"m.json": "stale"},
			message: "wrote no m.json",
		},
		"unittest skips all": {
			block:   stack.Test{Command: "python -m unittest"},
			files:   map[string]string{"test_a.py": skipsAll},
			message: "unittest passed no test",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := host.runBlock(t, test.block, test.files)
			if (result.Status == "passed") != (test.message == "") || !strings.Contains(result.Message, test.message) {
				t.Errorf("got %s %q, want %q:\n%s", result.Status, result.Message, test.message, result.log)
			}
		})
	}
}

func TestAFailedTestKeepsItsOutputs(t *testing.T) {
	block := stack.Test{
		Command: "mkdir -p plots/a; echo 1 >plots/a/x; echo 2 >m.json; ln -s m.json l.json; touch other; false",
		Outputs: []string{"plots", "*.json"},
	}
	kept := newTestHost(t).runBlock(t, block, nil).out + TestOutputs
	for name, want := range map[string]string{"plots/a/x": "1\n", "m.json": "2\n", "l.json": "2\n"} {
		check.Equal(t, string(check.Must(os.ReadFile(filepath.Join(kept, name)))), want)
	}
	check.Equal(t, len(check.Must(os.ReadDir(kept))), 3)
}

func describeCases(result hostResult) []string {
	var lines []string
	for _, c := range result.Cases {
		lines = append(lines, strings.TrimSpace(c.Name+" "+c.Status+" "+c.Message))
	}
	return lines
}

func TestTheCasesOfAUnittestScriptAreListed(t *testing.T) {
	script := unittestFile(`def test_a(self): pass
  def test_b(self):
    with self.subTest(n=1): self.assertEqual(1, 2)
  def test_c(self): self.skipTest("no GPU")`, "")
	result := newTestHost(t).runBlock(t, stack.Test{Script: "suite.py", Content: []byte(script)}, nil)
	check.Equal(t, describeCases(result), []string{
		"__main__.Checks.test_a passed",
		"__main__.Checks.test_b failed AssertionError: 1 != 2",
		"__main__.Checks.test_c skipped no GPU",
	})
}
