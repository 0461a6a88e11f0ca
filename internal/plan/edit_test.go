package plan

import (
	"slices"
	"testing"

	"stackbuild/internal/base/version"
	"stackbuild/internal/stack"
)

func TestAnImpliedFrameworkIsChangedWhereItIsRequired(t *testing.T) {
	required := stack.Package{Requirement: version.Requirement{Name: "torch", Range: "==1.0"}, File: "needs.txt"}
	declared := declare(t, expand(`packages = ["torch==1.0"]`))[0]
	declared.Packages = []stack.Package{required}
	edits := []Edit{
		{Attribute: "packages", Drop: required.String(), File: required.File},
		{Attribute: string(stack.Framework), Set: "torch==2.7.1"},
	}

	got := inUsersFiles(declared, edits)
	if len(got) != 1 || got[0].String() != `require "torch==2.7.1" in needs.txt` {
		t.Errorf("got %v", got)
	}

	declared.Implied = nil
	if got := inUsersFiles(declared, edits); !slices.Equal(got, edits) || edits[1].File != "" {
		t.Errorf("a framework that the stack sets gives %v", got)
	}
}
