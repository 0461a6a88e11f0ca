package buildkit

import (
	"maps"
	"testing"

	"github.com/moby/buildkit/solver/pb"

	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/recipe"
)

func TestOnlyTheTestsAreMarkedForLoopback(t *testing.T) {
	r := recipe.Recipe{Steps: []recipe.Step{
		{Name: "run", Command: []string{"run"}, Env: []string{"HOSTNAME=" + engine.LoopbackHostname}},
		{Name: "test", Command: []string{"test"}, IsTest: true},
	}}
	graph, err := Graph(t.Context(), r, nil)
	if err != nil {
		t.Fatal(err)
	}
	operations, err := Operations(graph)
	if err != nil {
		t.Fatal(err)
	}

	hostnames := map[string]string{}
	for _, operation := range operations {
		step := operation.Op.GetExec()
		if step == nil {
			continue
		}
		hostnames[step.Meta.Args[0]] = step.Meta.Hostname
		// A remote builder ignores the host name, and isolates a step only if this mode is set.
		if step.Network != pb.NetMode_NONE {
			t.Errorf("%s has the network mode %s", step.Meta.Args[0], step.Network)
		}
	}
	if want := map[string]string{"run": "", "test": engine.LoopbackHostname}; !maps.Equal(hostnames, want) {
		t.Errorf("got %v, want %v", hostnames, want)
	}
}
