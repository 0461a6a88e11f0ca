package locking

import (
	"strings"
	"testing"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/pipeline/sources"
	"stackbuild/internal/stack"
)

const inApp = `project "app" {}`

// newProjectWithSetupScript returns a project that only its build system can read, and the Pythons that it was run on.
func newProjectWithSetupScript(t *testing.T) (project, *[]string) {
	p := newProject(t)
	p.writeFile("app/setup.py", "import setuptools\nsetuptools.setup(**find_out())\n")
	var pythons []string
	p.readDir = func(python string) (sdist.Metadata, error) {
		pythons = append(pythons, python)
		return sdist.Metadata{Name: "app", Requires: []string{"tensorflow-cpu"}}, nil
	}
	return p, &pythons
}

func TestOnlyAProjectsRequirementsAreLocked(t *testing.T) {
	const header = "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n" +
		"[project]\nname = 'app'\nversion = '1'\nrequires-python = '<3.11'\n"
	p := newProject(t)
	p.writeFile("app/pyproject.toml", header+"dependencies = ['tensorflow-cpu']\n")
	p.writeStack(inApp)
	expectChoice(t, p.lockForGood(Options{})[0], stack.Python, "3.10")

	p.writeFile("app/app.py", "pass\n")
	p.lock(Options{Locked: true})

	p.writeFile("app/pyproject.toml", header+"dependencies = ['tensorflow-cpu', 'six']\n")
	_, err := p.tryPlan(Options{Locked: true})
	expectStale(t, err, "does not match")
	expectWheel(t, p.lockForGood(Options{})[0], "six", "1.16.0")
}

func TestASetupScriptIsRunAgainOnlyIfItOrThePythonChanges(t *testing.T) {
	p, pythons := newProjectWithSetupScript(t)
	p.writeStack(inApp, `python = "3.11"`)
	p.lockForGood(Options{})

	p.writeFile("app/setup.py", "import setuptools\nsetuptools.setup(**look_up())\n")
	_, err := p.tryPlan(Options{Locked: true})
	expectStale(t, err, "the requirements of ./app")
	p.lockForGood(Options{})

	p.writeStack(inApp, `python = "3.10"`)
	p.lockForGood(Options{})
	if got := strings.Join(*pythons, " "); got != "3.11 3.11 3.10" {
		t.Errorf("it was run on %s", got)
	}
}

func TestARefusedCellNeedsNoLockToKnowItsProject(t *testing.T) {
	p, _ := newProjectWithSetupScript(t)
	p.writeStack(inApp, `horovod = ["0.1", "none"]`)
	expectRefused(t, p.lockForGood(Options{})[0])
}

func TestARefusalHoldsForAProjectWithAnExtensionBlock(t *testing.T) {
	p, _ := newProjectWithSetupScript(t)
	p.conflict = func(request lock.Request, _ map[string]string) *resolve.UnavailableError {
		if request.Python == "3.11" && len(request.Local) > 0 {
			return &resolve.UnavailableError{Reason: "a conflict"}
		}
		return nil
	}
	p.writeStack(inApp, `python = ["3.10", "3.11"]`, `extension "app" {}`)
	cells := p.lockForGood(Options{})
	if extensions := cells[0].Build.Extensions; len(extensions) != 1 || extensions[0].Dir == nil {
		t.Errorf("the extensions are %+v", extensions)
	}
	expectFinding(t, cells[1], abi.Error, "a conflict")
}

func TestASetupScriptThatNeedsDistutilsGetsAnOlderPython(t *testing.T) {
	p, _ := newProjectWithSetupScript(t)
	read := p.readDir
	p.readDir = func(python string) (sdist.Metadata, error) {
		if !hasDistutils(python) {
			return sdist.Metadata{}, &sources.BuildError{Reason: "no distutils"}
		}
		return read(python)
	}
	p.writeStack(inApp)
	expectChoice(t, p.lockForGood(Options{})[0], stack.Python, "3.11")

	p.writeStack(inApp, `python = "3.12"`)
	if _, err := p.tryPlan(Options{UpdateAll: true}); err == nil || !strings.Contains(err.Error(), "no distutils") {
		t.Errorf("got %v", err)
	}
}

func TestAnUpdateSaysThatTheProjectsOwnLockPreventsIt(t *testing.T) {
	p := newProject(t)
	p.writeFile("app/pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['six']\n[tool.uv]\n")
	p.writeFile("app/uv.lock", "version = 1\n[[package]]\nname = \"app\"\n[[package]]\nname = \"six\"\n")
	p.exportedLock = "lock-version = '1.0'\n[[packages]]\nname = 'six'\nversion = '1.16.0'\n"
	p.versions["six"] = []string{"1.17.0", "1.16.0"}
	p.writeStack(inApp, tensorFlow214)
	expectWheel(t, p.lockForGood(Options{})[0], "six", "1.16.0")

	expectFix := func(options Options, severity abi.Severity, message, fix string) {
		t.Helper()
		if got := expectFinding(t, p.plan(options).Cells[0], severity, message).Fix; !strings.Contains(got, fix) {
			t.Errorf("the fix is %q, want %q", got, fix)
		}
	}
	expectFix(Options{Update: []string{"Six"}}, abi.Warning, "six does not move", "`uv lock --upgrade-package six`")
	expectFix(Options{UpdateAll: true}, abi.Warning, "that uv.lock pins do not move", "`uv lock --upgrade`")

	p.versions["six"] = []string{"1.15.0"}
	asOf := Options{UpdateAll: true, AsOf: time.Date(2021, time.January, 1, 0, 0, 0, 0, time.UTC)}
	expectFix(asOf, abi.Error, "no six", "--exclude-newer 2021-01-01")
}

func TestAPatchReleaseOfPythonIsCreditedToItsFile(t *testing.T) {
	p := newProject(t)
	p.writeFile("environment.yml", "dependencies:\n- python=3.10.13\n")
	p.writeStack(tensorFlow214, `requirements = ["environment.yml"]`)
	if reason := p.plan(Options{}).Cells[0].Reasons[stack.Python]; !strings.Contains(reason, "environment.yml") {
		t.Errorf("the reason is %q", reason)
	}
}
