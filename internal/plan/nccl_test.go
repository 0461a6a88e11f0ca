package plan

import (
	"slices"
	"testing"

	"stackbuild/internal/abi"
)

func TestAPlanSaysHowNCCLGetsItsPlugin(t *testing.T) {
	const (
		plain     = `horovod = "none";mpi = "none";nccl = "none";`
		slingshot = ` | fabric = "slingshot";`
	)
	for name, test := range map[string]struct {
		stack         string
		severity      abi.Severity
		rule, pattern string
	}{
		"none for a pinned NCCL": {
			stack:    torch27 + plain + slingshot,
			severity: abi.Warning, rule: "site-nccl-fabric", pattern: "NCCL 2.26.2 lacks a plugin",
		},
		"none for an NCCL that the wheel links": {
			stack:    `framework = "mxnet-cu112==1.9.1";` + plain + slingshot,
			severity: abi.Warning, rule: "site-nccl-fabric", pattern: "NCCL lacks a plugin",
		},
		"the host's": {
			stack:    torch27 + plain + slingshot + `nccl_plugin = "/ofi/lib/libnccl-net.so"`,
			severity: abi.Note, rule: "unjudged", pattern: "binds its own libraries for NCCL",
		},
		"by the site's binds": {
			stack:    torch27 + plain + slingshot + `binds = ["/ofi"];env = { LD_LIBRARY_PATH = "/ofi/lib" }`,
			severity: abi.Note, rule: "unjudged", pattern: "binds its own libraries for NCCL",
		},
		"by a hook": {
			stack:    torch27 + plain + slingshot + `runtime = "shifter"`,
			severity: abi.Note, rule: "unjudged", pattern: "shifter brings in NCCL's plugin",
		},
		"by a hook that does not exist": {
			stack:    torch27 + plain + slingshot + `nccl_plugin = "hook"`,
			severity: abi.Error, rule: "site-nccl-plugin", pattern: "apptainer has no hook",
		},
		"perhaps from a library block": {
			stack:    torch27 + plain + `library "ofi" { path = "." }` + slingshot,
			severity: abi.Note, rule: "unjudged", pattern: "not known until it is built",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cell := planStack(t, test.stack, Known{})
			expectFinding(t, cell, test.severity, test.rule, test.pattern)
			warnsOfTCP := slices.ContainsFunc(cell.Findings, func(finding abi.Finding) bool {
				return finding.Rule == "site-nccl-fabric"
			})
			if warnsOfTCP && test.severity != abi.Warning {
				t.Errorf("it also warns of TCP: %+v", cell.Findings)
			}
		})
	}
}
