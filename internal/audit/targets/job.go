package targets

import (
	"context"
	"slices"

	"stackbuild/internal/audit"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/audit/rootfs"
)

// InJob audits an image or an environment again, as a job sees it that adds some mounts and variables.
// It reads none of the target's files a second time. The result's manifest has only what is measured.
func (r Result) InJob(ctx context.Context, mounts []rootfs.Mount, variables map[string]string) (Result, error) {
	target := r.target
	target.Root = target.Root.WithMounts(mounts)
	target.Variables = jobenv.Apply(variables, target.Variables)
	report, err := audit.Run(ctx, target)
	if err != nil {
		return Result{}, err
	}

	// What an image says of itself is about the image alone, so those findings stay as they were.
	report.Findings = slices.Concat(
		applyWaivers(report.Findings, r.Manifest.Waivers, r.acceptedWaivers), r.Findings[r.auditFindings:])
	r.Report = report
	return r, nil
}
