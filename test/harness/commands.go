package harness

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/schematest"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/pipeline"
	"stackbuild/internal/report/schema"
	"stackbuild/test/check"
)

// Build builds one cell, which must succeed, and returns its report.
func (m Machine) Build(t *testing.T, args ...string) schema.Cell {
	t.Helper()
	return m.Start(t, append([]string{"build", "--json"}, args...)...).Expect(0).Cell()
}

// Run starts a command in an image. It needs user namespaces. The command is contained, so that it neither
// depends on the developer's home directory and variables nor leaves files in /tmp.
func (m Machine) Run(t *testing.T, image string, command ...string) *Process {
	t.Helper()
	return m.Start(t, append([]string{"run", "--contain", image, "--"}, command...)...)
}

// RunScript starts a shell script in an image. The script stops at the first command that fails.
func (m Machine) RunScript(t *testing.T, image, script string) *Process {
	t.Helper()
	return m.Run(t, image, "sh", "-ec", script)
}

// Check runs the check command, expects an exit status, and returns the report.
func (m Machine) Check(t *testing.T, status int, args ...string) schema.Check {
	t.Helper()
	var result schema.Check
	m.Start(t, append([]string{"check", "--json"}, args...)...).Expect(status).Decode(&result)
	return result
}

// AuditPasses runs an audit that must find no error, and returns the report.
func (m Machine) AuditPasses(t *testing.T, args ...string) schema.Audit {
	t.Helper()
	return m.audit(t, 0, nil, args)
}

// AuditFails runs an audit that must find exactly one error, under the given rule, and returns the report.
func (m Machine) AuditFails(t *testing.T, rule string, args ...string) schema.Audit {
	t.Helper()
	return m.audit(t, errkind.ExitRejected, []string{rule}, args)
}

func (m Machine) audit(t *testing.T, status int, wantRules, args []string) schema.Audit {
	t.Helper()
	var result schema.Audit
	m.Start(t, append([]string{"audit", "--json"}, args...)...).Expect(status).Decode(&result)

	var rules []string
	for _, finding := range abi.Select(result.Findings, abi.Error) {
		rules = append(rules, finding.Rule)
	}
	if !slices.Equal(rules, wantRules) {
		t.Errorf("%v: want errors of %v, got %+v", args, wantRules, result.Findings)
	}
	return result
}

// ExpectFindingSays checks that each text is in the finding's message or in its fix.
func ExpectFindingSays(t *testing.T, finding abi.Finding, texts ...string) {
	t.Helper()
	check.Contains(t, finding.Message+" "+finding.Fix, texts...)
}

// Manifest returns the ABI manifest of oci:images:TAG. It checks that the image's label, annotation and file agree
// with what inspect prints, and that this fits the schema.
func (m Machine) Manifest(t *testing.T, tag string) abi.Manifest {
	t.Helper()
	inspect := m.Start(t, "inspect", "--json", "oci:images:"+tag).Expect(0)
	check.NoError(t, schematest.Validate(RepositoryPath("docs/schemas/manifest.json"), inspect.Stdout()))
	var printed any
	inspect.Decode(&printed)

	built := m.OpenImage(t, "images", tag)
	copies := map[string]string{
		"label":      built.Config.Config.Labels[abi.ManifestLabel],
		"annotation": built.Manifest.Annotations[abi.ManifestLabel],
		"file":       string(check.Must(built.ReadFile(t.Context(), abi.ManifestPath))),
	}
	for place, text := range copies {
		var stored any
		check.NoError(t, json.Unmarshal([]byte(text), &stored))
		if !reflect.DeepEqual(stored, printed) {
			t.Errorf("the %s differs: %s", place, text)
		}
	}

	var manifest abi.Manifest
	inspect.Decode(&manifest)
	return manifest
}

// ExpectPassed checks that a manifest records a test as passed on the CPU.
func ExpectPassed(t *testing.T, manifest abi.Manifest, name, launcher string, ranks int) {
	t.Helper()
	want := abi.Test{Name: name, Launcher: launcher, Ranks: ranks, Device: "cpu"}
	isWanted := func(test abi.Test) bool {
		return test.Name == name && test.Launcher == launcher && test.Ranks == ranks && test.Device == want.Device
	}
	if !slices.ContainsFunc(manifest.Tests, isWanted) {
		t.Errorf("%v is not among %v", want, manifest.Tests)
	}
}

// Statuses returns the status of each cell.
func Statuses(cells []schema.Cell) []pipeline.Status {
	var statuses []pipeline.Status
	for _, cell := range cells {
		statuses = append(statuses, cell.Status)
	}
	return statuses
}

// TimingsByName returns the timings of a cell that was built with --timings.
func TimingsByName(cell schema.Cell) map[string]schema.Timing {
	timings := map[string]schema.Timing{}
	for _, timing := range cell.Timings.Work {
		timings[timing.Name] = timing
	}
	return timings
}
