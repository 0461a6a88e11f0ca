// Package sitecheck checks an image, an environment or a wheel against the sites where it is to run.
//
// [Audit] returns the findings. [Check], which implements `stackbuild check`, adds a verdict and
// a launch line for each site.
package sitecheck

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/runtimes"
)

// An Outcome says whether a target runs on each site, and how to start it there.
type Outcome struct {
	Target string `json:"target"`
	// Verdict is the worst of the sites' verdicts.
	Verdict abi.Verdict `json:"verdict"`
	// Findings has the errors first, then the warnings, then the notes.
	Findings []abi.Finding `json:"findings"`
	Manifest abi.Manifest  `json:"manifest"`
	Sites    []SiteOutcome `json:"sites"`

	// Failed is set if a site is refused, or has a warning and the request is strict.
	Failed bool `json:"-"`
	// SkippedSites names the sites that FirstSiteOnly left out.
	SkippedSites []string `json:"-"`
}

// A SiteOutcome is the verdict on one site. There is no launch line or script for a refused site, or for a wheel.
type SiteOutcome struct {
	Name    string      `json:"name"`
	Verdict abi.Verdict `json:"verdict"`
	// Launch is Command, quoted for a shell.
	Launch  string   `json:"launch,omitempty"`
	Command []string `json:"command,omitempty"`
	// EDF is the file that Launch refers to, where the runtime needs one. A job script writes it by itself.
	EDF *runtimes.Definition `json:"edf,omitempty"`
	// Advice says what to do before the line is used.
	Advice string `json:"advice,omitempty"`
	// Sbatch or Qsub is the job script, if the request asked for one for the site's scheduler.
	Sbatch string `json:"sbatch,omitempty"`
	Qsub   string `json:"qsub,omitempty"`
}

// Script returns the job script, whichever scheduler it is for.
func (o SiteOutcome) Script() string {
	return cmp.Or(o.Sbatch, o.Qsub)
}

func (o *SiteOutcome) setScript(site abi.Site, script string) {
	if site.UsesPBS() {
		o.Qsub = script
	} else {
		o.Sbatch = script
	}
}

// Check audits a target, checks it against each site, and writes the commands that start it there.
func Check(ctx context.Context, request Request) (Outcome, error) {
	if err := request.checkCommand(); err != nil {
		return Outcome{}, err
	}
	sites, skipped, err := request.readSites()
	if err != nil {
		return Outcome{}, err
	}
	if request.WantsScript() && !slices.ContainsFunc(sites, request.wantsScriptFor) {
		return Outcome{}, wrongScheduler(sites[0])
	}

	result, err := Audit(ctx, request.Target, sites, request.Options)
	if err != nil {
		return Outcome{}, err
	}

	if result.Kind == targets.Wheel && (request.WantsScript() || request.Command != nil) {
		return Outcome{}, errkind.Usage(
			"%s is a wheel, which cannot be launched; check the image or environment that it is installed in",
			request.Target)
	}

	verdict := abi.VerdictOf(result.Findings)
	outcome := Outcome{
		Target:       request.Target,
		Verdict:      verdict,
		Findings:     findingsToShow(result.Findings),
		Manifest:     result.Manifest,
		Failed:       verdict == abi.Refused || request.Strict && verdict == abi.Warn,
		SkippedSites: skipped,
	}
	for _, site := range sites {
		siteOutcome, err := outcomeOn(site, result, request)
		if err != nil {
			return Outcome{}, err
		}
		outcome.Sites = append(outcome.Sites, siteOutcome)
	}
	return outcome, nil
}

// findingsToShow sorts findings by severity. It leaves out the notes about optional plugins that do not load,
// which say nothing about a site and which `stackbuild audit` shows.
func findingsToShow(findings []abi.Finding) []abi.Finding {
	notes := slices.DeleteFunc(abi.Select(findings, abi.Note), func(note abi.Finding) bool {
		return note.Rule == rules.OptionalPart.ID
	})
	shown := append(abi.Select(findings, abi.Error), abi.Select(findings, abi.Warning)...)
	return append(shown, notes...)
}

// outcomeOn returns the verdict on one site, and unless that is a refusal, the commands that start a job there.
func outcomeOn(site abi.Site, result Result, request Request) (SiteOutcome, error) {
	outcome := SiteOutcome{Name: site.Name, Verdict: abi.VerdictOf(result.FindingsOn(site.Name))}
	if outcome.Verdict == abi.Refused || result.Kind == targets.Wheel {
		return outcome, nil
	}

	job := result.Job(site)
	var advice []string
	if result.Kind == targets.Image {
		var imageAdvice string
		job.Image, imageAdvice = imageNameOn(site, request.Target)
		if imageAdvice != "" {
			advice = append(advice, imageAdvice)
		}
		if request.Variables != nil {
			advice = append(advice, "give the container the variables of --env, which the line does not set")
		}
	}
	if job.HostMPI != nil && job.HostMPI.Err != nil {
		// No command would work. A finding says why, but a missing script must also fail the check.
		if request.wantsScriptFor(site) {
			return SiteOutcome{}, job.HostMPI.Err
		}
		return outcome, nil
	}

	outcome.Command = job.LaunchCommand(request.Ranks, request.Command)
	outcome.Launch = launch.Line(outcome.Command)
	outcome.EDF = job.Definition()
	if request.wantsScriptFor(site) {
		outcome.setScript(site, job.Script(request.Nodes, request.Command))
		advice = append(advice, job.ScriptAdvice(request.Nodes, request.Command)...)
	} else {
		advice = append(advice, job.LaunchAdvice(request.Ranks, request.Command)...)
	}
	outcome.Advice = strings.Join(advice, "; also ")
	return outcome, nil
}

// imageNameOn returns the name by which a site's runtime knows the target, and what the user must do first.
func imageNameOn(site abi.Site, target string) (name, advice string) {
	reference, err := image.ParseReference(target)
	if err != nil {
		// The audit has accepted the target, so it is an unpacked root.
		dir, _ := filepath.Abs(target)
		return dir, ""
	}
	return runtimes.Of(site).ImageName(reference)
}
