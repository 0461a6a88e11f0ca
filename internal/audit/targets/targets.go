// Package targets opens what a user names for an audit, and audits it. A target is a wheel (wheel.go),
// a Python environment or an unpacked root filesystem (directory.go), or an image (image.go).
package targets

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/image"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
)

// Options say how to audit a target.
type Options struct {
	// Against names the target that a wheel is to be installed into.
	Against string
	// Variables are a job's environment variables, from package jobenv. They are added to an image's own.
	Variables map[string]string
	// Access says how to reach a registry or containerd.
	Access image.Access
	// AcceptWaivers lists the rules for which the waivers in an image's manifest are trusted.
	AcceptWaivers []string
	// Scratch returns the directory for temporary files. It is not called for a target that needs none.
	Scratch func() string
	// KnownLayers, if it is set, has the layers of earlier audits, and gets those of this one.
	KnownLayers KnownLayers
}

// A Result is an audit's report, with the lock that the target holds, if any.
type Result struct {
	audit.Report
	Lock lock.Lock
	Kind Kind

	// target and acceptedWaivers let [Result.InJob] repeat the audit.
	target          audit.Target
	acceptedWaivers []string
	// auditFindings counts the findings, at the start of the list, that a repeated audit replaces.
	auditFindings int
}

// Files returns the target's files. Of an image's, only those that an audit reads have their content.
func (r Result) Files() *rootfs.Root {
	return r.target.Root
}

// A Kind says what was audited.
type Kind int

// The kinds of target. An unpacked root filesystem counts as an image.
const (
	Image Kind = iota
	Environment
	// Wheel is a wheel by itself, or as it would be in another target.
	Wheel
)

// Audit opens the named target and audits it.
func Audit(ctx context.Context, name string, options Options) (Result, error) {
	if options.Against != "" {
		return auditWheelAgainst(ctx, name, options)
	}
	target, err := open(ctx, name, options)
	if err != nil {
		return Result{}, err
	}
	return target.audit(ctx, options.AcceptWaivers)
}

// AuditImage audits an image that is already open.
func AuditImage(ctx context.Context, opened *oci.Image, scratch string) (Result, error) {
	target, err := readImage(ctx, opened, scratch, Options{})
	if err != nil {
		return Result{}, err
	}
	return target.audit(ctx, nil)
}

// An openTarget is a target's files, and what an image states about itself outside them.
type openTarget struct {
	audit.Target
	// claims are the copies of the manifest in an image's label and annotation.
	claims []audit.Claim
	labels map[string]string
	// hasZstdLayers is set if the target is an image with a layer in zstd.
	hasZstdLayers bool
	// findings are the problems that were met while opening the target.
	findings []abi.Finding
}

// open works out what kind of target a name refers to, and opens it.
func open(ctx context.Context, name string, options Options) (*openTarget, error) {
	if IsWheel(name) {
		return openWheel(ctx, name, options.Scratch())
	}
	// The path of an interpreter selects that Python in its prefix.
	dir := filepath.Dir(name)
	base := filepath.Base(name)
	if strings.HasPrefix(base, "python") && filepath.Base(dir) == "bin" {
		return openDirectory(dir+"/..", base, options.Variables)
	}

	reference, err := image.ParseReference(name)
	if errors.Is(err, image.ErrNotAnImage) {
		return openDirectory(name, "", options.Variables)
	}
	if err != nil {
		return nil, err
	}
	return openImage(ctx, reference, options)
}

func (t *openTarget) audit(ctx context.Context, acceptedWaivers []string) (Result, error) {
	report, err := audit.Run(ctx, t.Target)
	if err != nil {
		return Result{}, err
	}
	auditFindings := len(report.Findings)
	report.Findings = append(report.Findings, t.findings...)

	var result Result
	switch {
	case t.WheelsOnly:
		result = Result{Report: report, Kind: Wheel}
	case t.Prefix != "":
		result = Result{Report: report, Kind: Environment}
	default:
		result = t.withImageMetadata(report, acceptedWaivers)
	}
	result.target = t.Target
	result.acceptedWaivers = acceptedWaivers
	result.auditFindings = auditFindings
	return result, nil
}
