package rules

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
)

// A report collects the findings of the checks.
type report struct {
	// rule is the rule whose check is running.
	rule *Rule
	// framework names the framework that the facts describe.
	framework string
	findings  []abi.Finding
}

// add records a finding of the current rule. The check may change the returned finding until it adds
// another, for example to cite a more specific source than the rule's.
func (r *report) add(severity abi.Severity, fix, format string, args ...any) *abi.Finding {
	r.findings = append(r.findings, r.rule.findingAbout(r.framework, severity, fmt.Sprintf(format, args...), fix))
	return &r.findings[len(r.findings)-1]
}

// Check runs the checks of the given topics, or of every topic if none is given.
func Check(facts *Facts, topics ...Topic) []abi.Finding {
	r := report{framework: facts.Framework.Name}
	for _, rule := range allRules {
		if rule.check == nil {
			continue
		}
		if facts.Foreign && !rule.appliesToForeign {
			continue
		}
		if len(topics) > 0 && !slices.Contains(topics, rule.topic) {
			continue
		}
		r.rule = rule
		rule.check(facts, &r)
	}
	return r.findings
}

// CheckSites returns the findings that an image has only because of the given sites.
func CheckSites(manifest abi.Manifest, sites []abi.Site) []abi.Finding {
	return FactsOf(manifest).CheckSites(sites, manifest.Waivers)
}

// FactsOf returns the facts about an image of which only the manifest is at hand.
func FactsOf(manifest abi.Manifest) Facts {
	return Facts{Manifest: manifest, Foreign: !manifest.Toolchain.IsStackbuilds()}
}

// CheckSites returns the findings that an image has only because of the given sites, which replace those of f.
func (f Facts) CheckSites(sites []abi.Site, waivers []abi.Waiver) []abi.Finding {
	frameworkFlags := frameworks.Get(f.Framework.Name).Native.CPUFlags
	f.Requires.CPU = set.Sorted(f.Requires.CPU, frameworkFlags)

	f.Sites = nil
	withoutSites := Check(&f)
	f.Sites = sites
	findings := slices.DeleteFunc(Check(&f), func(finding abi.Finding) bool {
		return slices.Contains(withoutSites, finding)
	})

	// The image's waivers may have been meant for other sites, so a waived error remains a warning.
	waived := Waive(findings, waivers)
	for i, finding := range findings {
		if finding.Severity == abi.Error && waived[i].Severity == abi.Note {
			waived[i].Severity = abi.Warning
		}
	}
	return waived
}

// Waive returns a copy of findings in which those of waived rules are notes.
func Waive(findings []abi.Finding, waivers []abi.Waiver) []abi.Finding {
	findings = slices.Clone(findings)
	for i, finding := range findings {
		for _, waiver := range waivers {
			if waiver.Rule == finding.Rule && finding.Severity != abi.Note {
				findings[i].Severity = abi.Note
				findings[i].Message = fmt.Sprintf("%s (waived: %s)", finding.Message, waiver.Reason)
			}
		}
	}
	return findings
}
