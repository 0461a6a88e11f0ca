package targets

import (
	"context"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/jobenv"
	"stackbuild/internal/audit/measure"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/shellenv"
	"stackbuild/internal/lock"
	"stackbuild/internal/rules"
)

func openImage(ctx context.Context, reference oci.Reference, options Options) (*openTarget, error) {
	scratch := options.Scratch()
	opened, err := options.Access.Open(ctx, reference, scratch)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return readImage(ctx, opened, scratch, options)
}

// readImage reads an image's files and configuration.
func readImage(ctx context.Context, opened *oci.Image, scratch string, options Options) (*openTarget, error) {
	layers, err := options.KnownLayers.read(ctx, opened, scratch)
	if err != nil {
		return nil, err
	}
	root := rootfs.Empty()
	for _, layer := range layers {
		root.Apply(layer)
	}

	config := opened.Config.Config
	target := &openTarget{
		Target:   audit.Target{Root: root, Variables: jobenv.Apply(options.Variables, containerVariables(opened))},
		labels:   config.Labels,
		findings: undeterminedFindings(opened.Undetermined, options.Variables),
	}
	target.hasZstdLayers = opened.HasZstdLayers()
	if command := slices.Concat(config.Entrypoint, config.Cmd); len(command) > 0 {
		target.Command = command[0]
	}
	target.claims = appendClaim(target.claims, "the label", []byte(config.Labels[abi.ManifestLabel]))
	target.claims = appendClaim(target.claims, "the annotation", []byte(opened.Manifest.Annotations[abi.ManifestLabel]))
	return target, nil
}

// containerVariables returns the environment variables that a container of the image starts with.
func containerVariables(opened *oci.Image) map[string]string {
	config := opened.Config.Config
	variables := environ.Parse(config.Env)
	variables["PWD"] = config.WorkingDir

	runsAsRoot := config.User == "" || config.User == "root" || config.User == "0"
	if _, isSet := variables["HOME"]; !isSet && runsAsRoot {
		variables["HOME"] = "/root"
	}
	return variables
}

// undeterminedFindings warns of each audited variable whose value an image's scripts do not show,
// unless the job gives that value. undetermined maps a variable's name to the place that sets it.
func undeterminedFindings(undetermined, job map[string]string) []abi.Finding {
	const fix = "save the variables with `apptainer exec IMAGE env -0 >FILE`, and audit with --env FILE; " +
		"or set them plainly in %environment"
	var findings []abi.Finding

	// Apptainer always sets these two, so a job that has both was saved inside the container.
	isSavedInside := jobenv.Replaces(job, "PATH") && jobenv.Replaces(job, "LD_LIBRARY_PATH")
	if place := undetermined[shellenv.AnyVariable]; place != "" && !isSavedInside {
		message := place + " runs shell code that may set any variable, and the audit went without what it sets"
		findings = append(findings, audit.Unchecked(message, fix))
	}

	for _, name := range jobenv.Audited {
		if place := undetermined[name]; place != "" && !jobenv.Replaces(job, name) {
			message := place + " sets " + name + " by a command or a condition, and the audit went without that value"
			findings = append(findings, audit.Unchecked(message, fix))
		}
	}
	return findings
}

// appendClaim adds a copy of the manifest to a list, unless it is empty.
func appendClaim(claims []audit.Claim, place string, content []byte) []audit.Claim {
	if len(content) == 0 {
		return claims
	}
	return append(claims, audit.Claim{Place: place, Content: content})
}

// withImageMetadata completes a report with what stackbuild records in the images that it builds.
// It checks the manifest, reads the lock, and applies the image's waivers of the accepted rules.
func (t *openTarget) withImageMetadata(report audit.Report, acceptedWaivers []string) Result {
	manifest, _ := t.Root.ReadFile(abi.ManifestPath)
	claims := appendClaim(t.claims, abi.ManifestPath, manifest)
	result := Result{Report: report.WithClaims(claims, t.labels), Kind: Image}
	result.Facts.HasZstdLayers = t.hasZstdLayers

	if content, _ := t.Root.ReadFile(abi.LockPath); content != nil {
		parsed, err := lock.Parse(abi.LockPath, content)
		if err != nil {
			result.Findings = append(result.Findings, audit.Unchecked(
				"the inventory lacks the conda packages, as "+abi.LockPath+" cannot be read",
				"build the image again, or use a newer stackbuild"))
		}
		result.Lock = parsed
		result.Inventory = measure.SortInventory(append(result.Inventory, condaPackages(parsed)...))
	}

	result.Findings = applyWaivers(result.Findings, result.Manifest.Waivers, acceptedWaivers)
	return result
}

// applyWaivers honours those of an image's waivers whose rules are accepted, and mentions the others.
func applyWaivers(findings []abi.Finding, claimed []abi.Waiver, accepted []string) []abi.Finding {
	return audit.MentionWaivers(rules.Waive(findings, audit.AcceptedWaivers(claimed, accepted)), claimed, accepted)
}

// condaPackages lists the conda packages of an image's lock.
func condaPackages(parsed lock.Lock) []abi.Package {
	var packages []abi.Package
	for _, cell := range parsed {
		for _, file := range cell.CondaPackages() {
			pkg := abi.Package{Name: file.Name, Version: file.Version, Kind: abi.CondaPackage, Path: abi.LockPath}
			if file.Kind == lock.Deb {
				pkg.Kind = abi.DebPackage
			}
			packages = append(packages, pkg)
		}
	}
	return packages
}
