package sources

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/recipe"
)

// maxSteps ends the questioning of a backend that asks for something new every time.
const maxSteps = 10

// oldestPython is the oldest that runs the scripts of a step.
const oldestPython = "3.6"

// A backendRun questions the build backend of one source. Its query grows with what the backend turns out to need.
type backendRun struct {
	reader  *Reader
	request Request
	query   recipe.MetadataQuery
}

// complete returns the metadata of which a source has declared a part.
func (b *backendRun) complete(ctx context.Context, declared declaration) (sdist.Metadata, error) {
	if declared.isComplete {
		return declared.metadata, nil
	}

	core, err := b.findCore(ctx, declared)
	if failed, isFailure := errors.AsType[failure](err); isFailure {
		return sdist.Metadata{}, newBuildError(declared.title, failed.reason())
	}
	if err != nil {
		return sdist.Metadata{}, err
	}
	// This is what setuptools calls a package that has no name.
	if core.Name == "" || core.Name == "UNKNOWN" {
		reason := "it has no name; add one to [project] in its pyproject.toml"
		return sdist.Metadata{}, newBuildError(declared.title, reason)
	}

	metadata := b.query.Known.WithCore(core)
	return withBuildRequires(metadata, b.request.ExtraBuildRequires[metadata.Name]), nil
}

// findCore does without the framework, which would take gigabytes. If the backend needs it, findCore takes what the
// source recorded, or else imitates the framework.
func (b *backendRun) findCore(ctx context.Context, declared declaration) (sdist.CoreMetadata, error) {
	known := &b.query.Known
	if !declared.needsFramework {
		core, err := b.ask(ctx)
		failed, isFailure := errors.AsType[failure](err)
		if !isFailure {
			return core, err
		}
		known.Framework = cmp.Or(known.Framework, failed.missingFramework())
		mayUseRecord := declared.recorded != nil && known.Native && failed.lacksTool()
		if known.Framework == "" && !mayUseRecord {
			return core, err
		}
	}

	if declared.recorded != nil {
		// The real build checks these against the wheel that it makes.
		*known = withBuildRequires(*known, declared.setupRequires)
		return *declared.recorded, nil
	}

	framework := frameworks.Get(known.Framework)
	b.query.Mock = framework.ImportName
	core, err := b.ask(ctx)
	if failed, isFailure := errors.AsType[failure](err); isFailure && mayBeDueToMock(failed, framework) {
		reason := fmt.Sprintf("%s; its metadata is read with an imitation of %s, so if it needs the real one, "+
			"declare its name and dependencies in [project], or build it in an extension block with a version or "+
			"a source", failed.reason(), framework.ImportName)
		return core, newBuildError(declared.title, reason)
	}
	known.BuildRequires = withoutMockVersion(known.BuildRequires)
	core.Requires = withoutMockVersion(core.Requires)
	// A local version describes the framework's build, as "+cpu" does.
	core.Version = version.Public(core.Version)
	return core, err
}

func mayBeDueToMock(failed failure, framework frameworks.Spec) bool {
	output := strings.ToLower(string(failed))
	return strings.Contains(output, "mock") || strings.Contains(output, framework.ImportName)
}

// withoutMockVersion drops the ranges that a source derived from the version of a mock.
func withoutMockVersion(requirements []string) []string {
	requirements = slices.Clone(requirements)
	for i, text := range requirements {
		requirement, err := sdist.ParseRequirement(text)
		if err == nil && strings.Contains(string(requirement.Range), version.Truncate(recipe.MockVersion, 2)) {
			requirement.Range = ""
			requirements[i] = requirement.String()
		}
	}
	return requirements
}

// ask runs the step until the backend has all that it asks for, and all that it is known to need.
// If a hook still fails, the error is a failure.
func (b *backendRun) ask(ctx context.Context) (sdist.CoreMetadata, error) {
	known := &b.query.Known
	for range maxSteps {
		report, err := b.runStep(ctx)
		if err != nil {
			return sdist.CoreMetadata{}, err
		}
		if report.Failure != "" {
			report, err = b.retryWithRemedies(ctx, failure(report.Failure))
			if err != nil {
				return sdist.CoreMetadata{}, err
			}
		}
		if len(report.Asked) == 0 {
			return sdist.ParseCoreMetadata([]byte(report.Metadata)), nil
		}
		b.query.Answered = append(b.query.Answered, report.Asked...)
		*known = withBuildRequires(*known, report.Asked)
	}
	return sdist.CoreMetadata{}, failure("its build backend keeps asking for more build requirements")
}

// retryWithRemedies adds well-known build requirements until the backend answers. If it never does, the query keeps
// none of the limits on versions that were tried, and the error is the failure that they did not end.
func (b *backendRun) retryWithRemedies(ctx context.Context, failed failure) (recipe.MetadataReport, error) {
	known := &b.query.Known
	kept := *known
	reported := failed
	tried := slices.Clone(known.BuildRequires)
	for remedy := failed.remedy(tried); remedy != ""; remedy = failed.remedy(tried) {
		tried = append(tried, remedy)
		*known = withBuildRequires(*known, []string{remedy})
		report, err := b.runStep(ctx)
		if _, isUnavailable := errors.AsType[*BuildError](err); isUnavailable {
			break
		}
		if err != nil || report.Failure == "" {
			return report, err
		}

		failed = failure(report.Failure)
		// An old setuptools fails in its own ways on a new Python, which would hide the real cause.
		if !strings.Contains(remedy, "<") || failed.missingFramework() != "" {
			kept = *known
			reported = failed
		}
	}
	*known = kept
	return recipe.MetadataReport{}, reported
}

// runStep puts the query, as it now stands, to the backend.
func (b *backendRun) runStep(ctx context.Context) (recipe.MetadataReport, error) {
	var report recipe.MetadataReport
	if version.Compare(b.query.Python, oldestPython) < 0 {
		reason := fmt.Sprintf("it would need Python %s, and steps run on %s or later", b.query.Python, oldestPython)
		return report, newBuildError(b.query.Title, reason)
	}
	b.reader.progress.Step(b.request.Cell, "read the metadata of "+b.query.Title, -1)
	inputs, err := b.resolveInputs(ctx)
	if err != nil {
		return report, err
	}

	// It would cost a step to be asked for what is installed already, as old setuptools asks for wheel.
	query := b.query
	query.Answered = slices.Concat(query.Answered, query.Known.BuildRequires)

	outputs := layer.NewTree(b.reader.workspace.Home.Scratch())
	defer outputs.Close()
	err = b.reader.run(ctx, b.request.Cell, query.Recipe(inputs), outputs)
	if step, ok := errors.AsType[*buildkit.StepError](err); ok && step.Status == recipe.MetadataTimeoutStatus {
		reason := fmt.Sprintf("its build backend gave no metadata in %d seconds", recipe.MetadataTimeoutSeconds)
		return report, newBuildError(query.Title, reason)
	}
	if err != nil {
		return report, err
	}

	content, err := outputs.ReadFile(recipe.MetadataReportPath)
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(content, &report); err != nil {
		return report, fmt.Errorf("read the metadata of %s: %w", query.Title, err)
	}
	return report, nil
}
