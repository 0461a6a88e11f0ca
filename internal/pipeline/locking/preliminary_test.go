package locking

import (
	"strings"
	"testing"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/stack"
)

// newProjectWithModels returns a project whose indexes have a package for each of two frameworks.
func newProjectWithModels(t *testing.T) project {
	p := newProject(t)
	p.versions["mxnet"] = []string{"1.9.1"}
	p.requires = map[string][]string{"tf-models": {"tensorflow-cpu"}, "mx-models": {"mxnet"}}
	return p
}

func expectRefused(t *testing.T, cell Cell) {
	t.Helper()
	if cell.Verdict() != abi.Refused {
		t.Errorf("%s is not refused", cell.Declared.Name)
	}
}

func TestTheFrameworkIsFoundAmongTheDependencies(t *testing.T) {
	p := newProjectWithModels(t)
	p.writeStack(`packages = ["tf-models"]`)
	if _, err := p.tryPlan(Options{Offline: true}); err == nil || !strings.Contains(err.Error(), "needs the network") {
		t.Errorf("got %v offline", err)
	}

	cell := p.lockForGood(Options{})[0]
	expectChoice(t, cell, stack.Framework, "tensorflow-cpu==2.15.1")
	expectChoice(t, cell, stack.Horovod, stack.None)
	expectChoice(t, cell, stack.MPI, stack.None)
	if len(p.resolved) > 0 {
		t.Errorf("the last lock resolved %v", p.resolved)
	}
}

func TestPackagesThatNeedNoFrameworkAreAnError(t *testing.T) {
	p := newProject(t)
	p.writeStack(`packages = ["six"]`)
	if _, err := p.tryPlan(Options{}); err == nil || !strings.Contains(err.Error(), "none of the stack's packages") {
		t.Errorf("got %v", err)
	}
}

func TestTheLockedFrameworkLastsWhileAPackageRequiresIt(t *testing.T) {
	p := newProjectWithModels(t)
	p.writeStack(`packages = ["tf-models", "six"]`)
	p.lockForGood(Options{})

	p.versions["tensorflow-cpu"] = []string{"2.16.2", "2.15.1"}
	p.versions["six"] = []string{"1.17.0", "1.16.0"}
	p.writeStack(`packages = ["tf-models", "six", "tqdm"]`)
	cell := p.lockForGood(Options{})[0]
	expectChoice(t, cell, stack.Framework, "tensorflow-cpu==2.15.1")
	expectWheel(t, cell, "six", "1.16.0")

	p.writeStack(`packages = ["mx-models"]`)
	_, err := p.tryPlan(Options{Locked: true})
	expectStale(t, err, "mx-models")
	expectChoice(t, p.lockForGood(Options{})[0], stack.Framework, "mxnet==1.9.1")
}

func TestARefusedCellNeedsNoLockToKnowItsFramework(t *testing.T) {
	p := newProjectWithModels(t)
	p.writeStack(`packages = ["tf-models"]`, `horovod = ["0.1", "none"]`)
	cells := p.lockForGood(Options{})
	expectRefused(t, cells[0])
	expectChoice(t, cells[1], stack.Framework, "tensorflow-cpu==2.15.1")
}

func TestRequirementsThatDoNotResolveRefuseOnlyTheirCell(t *testing.T) {
	p := newProjectWithModels(t)
	p.conflict = func(request lock.Request, chosen map[string]string) *resolve.UnavailableError {
		if request.Python == "3.11" && chosen["tf-models"] != "" {
			return &resolve.UnavailableError{Reason: "a conflict", Package: "tf-models"}
		}
		return nil
	}
	p.writeStack(`python = ["3.10", "3.11"]`, `packages = ["tf-models"]`)
	cells := p.lockForGood(Options{})
	expectChoice(t, cells[0], stack.Python, "3.10")
	expectRefusal(t, cells[1], "a conflict")
}

func TestAConstraintDecidesTheFrameworksRelease(t *testing.T) {
	p := newProjectWithModels(t)
	p.writeStack(`packages = ["tf-models"]`, `constraints = ["tensorflow-cpu==2.13.1"]`)
	expectChoice(t, p.lockForGood(Options{})[0], stack.Framework, "tensorflow-cpu==2.13.1")
}

func TestThePythonIsTheOneThatSuitsTheReleaseThatWasFound(t *testing.T) {
	p := newProject(t)
	// On Python 3.11, this release cannot compile models.
	p.versions["torch"] = []string{"2.0.1"}
	p.requires = map[string][]string{"models": {"torch"}}
	p.conflict = func(request lock.Request, _ map[string]string) *resolve.UnavailableError {
		if version.Compare(request.Python, "3.11") > 0 {
			return &resolve.UnavailableError{Reason: "no wheel"}
		}
		return nil
	}
	p.writeStack(`packages = ["models"]`)
	expectChoice(t, p.lockForGood(Options{})[0], stack.Python, "3.10")
}

func TestAPackageMayRequireAPreReleaseOfTheFramework(t *testing.T) {
	p := newProjectWithModels(t)
	p.versions["mxnet"] = []string{"2.0.0b1", "1.9.1"}
	p.conflict = func(_ lock.Request, chosen map[string]string) *resolve.UnavailableError {
		if chosen["mx-models"] != "" && chosen["mxnet"] != "2.0.0b1" {
			return &resolve.UnavailableError{Reason: "a conflict", Package: "mx-models"}
		}
		return nil
	}
	p.writeStack(`packages = ["mx-models"]`)
	for _, options := range []Options{{}, {Update: []string{"mxnet"}}} {
		expectChoice(t, p.lockForGood(options)[0], stack.Framework, "mxnet==2.0.0b1")
	}
}

func TestAReleaseThatCannotBeBuiltIsRefusedBeforeAnythingIsResolved(t *testing.T) {
	p := newProject(t)
	p.writeStack(`packages = ["tensorflow-cpu==2.14.1", "six"]`, `horovod = "0.1"`)
	expectRefused(t, p.plan(Options{}).Cells[0])
	if len(p.resolved) > 0 {
		t.Errorf("resolved %v", p.resolved)
	}
}

func TestADateHoldsBackThePythonUnlessTheStackNamesOne(t *testing.T) {
	asOf := Options{UpdateAll: true, AsOf: time.Date(2022, time.July, 1, 0, 0, 0, 0, time.UTC)}
	for line, want := range map[string]string{
		tensorFlow214:                         "3.10",
		`packages = ["tf-models"]`:            "3.10",
		tensorFlow214 + "\npython = \"3.11\"": "3.11",
	} {
		p := newProjectWithModels(t)
		p.writeStack(line)
		expectChoice(t, p.lockForGood(asOf)[0], stack.Python, want)
	}
}

func TestADateLeavesALockedCommitWhereItIs(t *testing.T) {
	for _, framework := range []string{tensorFlow214, ""} {
		p := newProjectWithModels(t)
		p.urls = map[string]string{"six": "git+https://example.org/six"}
		p.writeStack(framework, `packages = ["tf-models", "six"]`)
		p.lockForGood(Options{})

		p.versions["six"] = []string{"1.17.0", "1.16.0"}
		expectWheel(t, p.lockForGood(Options{UpdateAll: true, AsOf: time.Now()})[0], "six", "1.16.0")
		expectWheel(t, p.lockForGood(Options{UpdateAll: true})[0], "six", "1.17.0")
	}
}
