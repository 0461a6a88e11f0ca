package build

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// Supersede merges the findings that were predicted for an image with those that were measured in it.
// Where both have findings of the same rule, only the measured ones are kept.
func Supersede(predicted, measured []abi.Finding) []abi.Finding {
	kept := slices.DeleteFunc(slices.Clone(predicted), func(finding abi.Finding) bool {
		return hasRule(measured, finding.Rule)
	})
	return append(kept, measured...)
}

// UsedHostLoopback reports whether an image's findings say that its tests shared the build machine's network.
func UsedHostLoopback(findings []abi.Finding) bool {
	return hasRule(findings, rules.HostNetwork.ID)
}

func hasRule(findings []abi.Finding, rule string) bool {
	return slices.ContainsFunc(findings, func(finding abi.Finding) bool { return finding.Rule == rule })
}

func hostLoopbackFindings(usesHostLoopback bool) []abi.Finding {
	if !usesHostLoopback {
		return nil
	}
	message := "the build machine forbids network namespaces, so the tests shared the host's network; " +
		"the steps that made the image's files had none"
	fix := "ask for `sysctl user.max_net_namespaces=15000`, or build on another machine"
	return []abi.Finding{rules.HostNetwork.Finding(abi.Warning, message, fix)}
}

func unsetVariableFindings(r recipe.Recipe) []abi.Finding {
	if len(r.UnsetVariables) == 0 {
		return nil
	}
	message := "env has references that the image cannot fill in, so programs will see them as text: " +
		strings.Join(r.UnsetVariables, ", ")
	fix := "set those variables in the job instead, or write $$NAME if the dollar sign is meant"
	return []abi.Finding{rules.UnsetVariable.Finding(abi.Warning, message, fix)}
}

// failedImportFindings warns of each module that the test could not import, and that may yet work on a cluster.
func failedImportFindings(outputs *layer.Tree) ([]abi.Finding, error) {
	report, err := outputs.ReadFile(recipe.FailedImportsReport)
	if report == nil {
		return nil, err
	}
	var failures []recipe.FailedImport
	if err := json.Unmarshal(report, &failures); err != nil {
		return nil, fmt.Errorf("read which imports failed: %w", err)
	}

	var findings []abi.Finding
	for _, failure := range failures {
		message := fmt.Sprintf("%s is installed but not tested, because importing it failed during the build: %s",
			failure.Module, failure.Reason)
		fix := "if it lacks a package, add that to the requirements; if it needs a GPU, a display or arguments, " +
			"which a build does not have, waive this. `stackbuild run` with `python -c 'import " + failure.Module +
			"'` shows the traceback"
		findings = append(findings, rules.UntestedImport.Finding(abi.Warning, message, fix))
	}
	return findings, nil
}

// unknownUserFindings warns if the stored copy of a base does not say which user it runs as.
// That happens only offline, where the base cannot be pulled again.
func unknownUserFindings(declared stack.Cell, baseUser string) []abi.Finding {
	if declared.Base == "" || baseUser != "" {
		return nil
	}
	message := "the stored copy of " + declared.Base + " does not say which user it runs as, so the image runs as root"
	fix := "build once with --no-cache and without --offline, or make the bundle again"
	return []abi.Finding{rules.NotChecked(abi.Warning, message, fix)}
}
