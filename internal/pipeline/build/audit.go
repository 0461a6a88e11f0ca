package build

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// An auditResult is what the audit of a finished image found.
type auditResult struct {
	manifest  abi.Manifest
	inventory []abi.Package
	// findings have had the waivers applied.
	findings []abi.Finding
}

// audit checks the image's files against the rules, and makes its ABI manifest. machineFindings are recorded with the
// audit's own. If the image breaks a rule, audit returns the findings as well as an error.
func (j *job) audit(
	ctx context.Context, r recipe.Recipe, contents imageContents, outputs *layer.Tree, machineFindings []abi.Finding,
) (auditResult, error) {
	declared := j.spec.Cell.Declared
	report, err := audit.Run(ctx, audit.Target{
		Root:      contents.root,
		Variables: jobenv.FromList(r.Env),
		Command:   defaultCommand,
		Sites:     declared.Sites,
	})
	if err != nil {
		return auditResult{}, err
	}
	manifest := report.Manifest
	manifest.Tests, err = passedTests(outputs)
	if err != nil {
		return auditResult{}, err
	}

	failedImports, err := failedImportFindings(outputs)
	if err != nil {
		return auditResult{}, err
	}

	allWaivers := declared.Waivers
	if pinned := j.spec.Cell.Inputs[lock.FromInput].Image; pinned != nil {
		if err := checkPinIntact(*pinned.Manifest, manifest); err != nil {
			return auditResult{}, err
		}
		allWaivers = slices.Concat(pinned.Manifest.Waivers, declared.Waivers)
	}

	// A pinned image's waivers cover its own files, and not what this stack adds to them.
	aboutImage := slices.Concat(report.Findings, machineFindings, unknownUserFindings(declared, contents.baseUser))
	aboutAdditions := slices.Concat(contents.findings, unsetVariableFindings(r), failedImports)
	findings := slices.Concat(rules.Waive(aboutImage, allWaivers), rules.Waive(aboutAdditions, declared.Waivers))
	if abi.VerdictOf(findings) == abi.Refused {
		broken := abi.Select(findings, abi.Error)[0].Rule
		return auditResult{findings: findings}, errkind.Rejected("the finished image breaks the rule %s", broken)
	}

	manifest.Warnings = abi.Select(findings, abi.Warning)
	manifest.Waivers = append([]abi.Waiver{}, allWaivers...) // Never nil, so that its JSON is [] and not null.
	return auditResult{manifest: manifest, inventory: report.Inventory, findings: findings}, nil
}

// passedTests reads the reports that the test steps wrote.
func passedTests(outputs *layer.Tree) ([]abi.Test, error) {
	var all []abi.Test
	for _, step := range recipe.TestSteps {
		tests, err := readTestReport(outputs, step)
		if err != nil {
			return nil, fmt.Errorf("read the report of the step %s: %w", step, err)
		}
		all = append(all, tests...)
	}
	if len(all) == 0 {
		return nil, errkind.Rejected("the test step reported no test")
	}
	return all, nil
}

// readTestReport returns no tests for a step that the recipe does not have.
func readTestReport(outputs *layer.Tree, step recipe.Name) ([]abi.Test, error) {
	report, err := outputs.ReadFile(outputDir(step) + recipe.TestReport)
	if report == nil {
		return nil, err
	}
	var tests []abi.Test
	err = json.Unmarshal(report, &tests)
	return tests, err
}

// checkPinIntact returns an error if the user's files or commands replaced part of the pinned image's stack.
func checkPinIntact(pinned, built abi.Manifest) error {
	before := plan.ChoicesOf(pinned)
	after := plan.ChoicesOf(built)
	for _, axis := range stack.Axes {
		if before[axis] != after[axis] {
			return errkind.Rejected(
				"the pin's %s is %s, and the finished image's is %s; have the copy and run blocks leave it alone",
				axis, before[axis], after[axis])
		}
	}
	return nil
}
