package matrix

import (
	"testing"

	"stackbuild/internal/pipeline/build"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/stack"
)

func TestABlockNamedLikeABuiltInTestHasItsOwnJUnitCase(t *testing.T) {
	builtIn := build.TestResult{Name: "self-test", Launcher: stack.Mpirun, Ranks: 2, Status: build.TestPassed}
	block := builtIn
	block.Status = build.TestFailed
	outcome := &schema.Outcome{Tests: []build.TestResult{builtIn, block}}

	cases := junitCasesOf(Cell{Cell: schema.Cell{Outcome: outcome}})
	const name = "self-test (2 ranks under mpirun)"
	if cases[0].Name != name || cases[1].Name != name+" #2" || cases[1].Failure == nil {
		t.Errorf("the cases are %+v", cases)
	}
}
