package rules

import "stackbuild/internal/abi"

// A Rule is one reason that stackbuild can give for a finding.
// `stackbuild explain` and docs/rules.md are generated from its text.
type Rule struct {
	// ID appears in findings and waive blocks, so it never changes.
	ID    string `json:"rule"`
	Title string `json:"title"`
	// Explanation says when the rule fires and why that matters.
	Explanation string `json:"explanation"`
	// Fix says what the user can do about it.
	Fix string `json:"cure"`
	// Source is the URL of public evidence for the rule.
	Source string `json:"source"`
	// Waivable is false if nothing could be built despite the finding, or if there is nothing to waive.
	Waivable bool `json:"waivable"`

	// sourceIsAbout names a framework, or Horovod, if Source is evidence about that alone.
	// A finding then cites Source only if it is known to be about the same.
	sourceIsAbout string
	// check adds the rule's findings to a report. It is nil for a rule that another package reports.
	check func(*Facts, *report)
	// topic says during which of the planner's choices check runs.
	topic Topic
	// appliesToForeign is set if check also holds for images and environments that stackbuild did not build.
	// The other checks are about what stackbuild can compile.
	appliesToForeign bool
}

// Finding returns a finding of the rule. It cites the rule's source if that holds for every framework.
func (r *Rule) Finding(severity abi.Severity, message, fix string) abi.Finding {
	return r.findingAbout("", severity, message, fix)
}

// findingAbout returns a finding about a framework, which is "" if it is unknown.
func (r *Rule) findingAbout(framework string, severity abi.Severity, message, fix string) abi.Finding {
	finding := abi.Finding{Rule: r.ID, Severity: severity, Message: message, Fix: fix}
	if r.sourceIsAbout == "" || r.sourceIsAbout == framework {
		finding.Source = r.Source
	}
	return finding
}

// A Topic is a group of choices that the planner makes together.
// No error may depend on the choices of two topics, because the planner searches each topic separately.
type Topic int

// The topics, in the order in which the planner decides them.
const (
	OnWheel Topic = iota
	OnPython
	OnHorovod
	OnCompilers
	OnNCCL
	OnMPI

	// TopicCount is the number of topics.
	TopicCount
)
