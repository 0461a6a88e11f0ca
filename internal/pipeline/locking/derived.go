package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/pins"
)

// lockOnPin locks the image that a cell builds on, and resolves the user's packages to fit that image.
func (c *cellLocker) lockOnPin(ctx context.Context) (Cell, error) {
	findings, err := c.pinParentImage(ctx)
	if errors.Is(err, errOffline) {
		return Cell{Cell: plan.OnPin(c.declared, plan.KnownPin{}), Inputs: c.inputs}, nil
	}
	if err != nil {
		return Cell{}, err
	}

	if unresolved := c.planOnPin(findings); unresolved.Build == nil {
		// The locked packages are kept, so that --locked reports the refusal and not a lock that would change.
		inputs := lock.Cell{}
		maps.Copy(inputs, c.stored.Inputs)
		maps.Copy(inputs, c.inputs)
		return Cell{Cell: unresolved, Inputs: inputs, complete: true}, nil
	}

	refusals, err := c.resolveOnPin(ctx)
	isOffline := errors.Is(err, errOffline)
	if err != nil && !isOffline {
		return Cell{}, err
	}
	findings = slices.Concat(findings, refusals, c.checkSourcesOnPin(), c.known.Findings)

	cell := Cell{Cell: c.planOnPin(findings), Inputs: c.inputs, complete: !isOffline}
	if !hasLocalFiles(cell.Build) {
		return cell, nil
	}
	c.known.Sources, cell.LeftOut, err = c.hashLocalFiles(ctx, cell.Build, c.known.Sources)
	if err != nil {
		return Cell{}, err
	}
	cell.Cell = c.planOnPin(findings)
	return cell, nil
}

// planOnPin plans the cell from what has been pinned so far.
func (c *cellLocker) planOnPin(findings []abi.Finding) plan.Cell {
	known := plan.KnownPin{Image: c.inputs[lock.FromInput].Image, Findings: findings, Sources: c.known.Sources}
	for _, wheel := range c.inputs[lock.WheelsInput].All() {
		known.AddedWheels = append(known.AddedWheels, version.PackageName(wheel.Name))
	}
	return plan.OnPin(c.declared, known)
}

// pinParentImage pins the image that the cell builds on, and checks that it has not been revoked.
func (c *cellLocker) pinParentImage(ctx context.Context) ([]abi.Finding, error) {
	source := workspace.SourceOf(c.declared, lock.FromInput)
	request := requestFor(source)
	input, err := c.pinInput(lock.FromInput, request, func() (lock.Input, error) {
		facts, err := c.planner.measureParentImage(ctx, c.declared.Name, source)
		return lock.Input{Request: request, Image: facts}, locateUsageError(c.declared.Location(lock.FromInput), err)
	})
	if err != nil {
		return nil, err
	}
	c.inputs[lock.FromInput] = input

	findings, err := c.planner.checkRevocation(ctx, c.declared.Range.Filename, source, input.Image)
	if input.Image.Vendor != nil {
		findings = append(findings, c.releaseUsersPins(input.Image)...)
	}
	return findings, err
}

// resolveOnPin pins the packages that a build adds to its parent image.
// If some cannot be had, there is no other choice to try, so it returns a finding that refuses the cell.
func (c *cellLocker) resolveOnPin(ctx context.Context) ([]abi.Finding, error) {
	parent := c.inputs[lock.FromInput].Image
	c.mayCompile = true
	if err := c.readLocalPackages(ctx, []string{version.Truncate(parent.Manifest.Python.Version, 2)}); err != nil {
		return nil, err
	}
	if parent.Vendor != nil {
		// Its local packages have been checked against every Python, and only the image's matters.
		c.known.RuledOut = nil
		c.learnStoredWheels()
	}
	if refusals, err := c.resolveWheelsOnPin(ctx); refusals != nil || err != nil || c.current.Build == nil {
		return refusals, err
	}

	build := *c.current.Build
	others := recipe.Requests(build, parent)
	c.dropUnrequestedInputs(others)
	delete(others, lock.WheelsInput)
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if refusals, err := c.pinOnParent(ctx, name, others[name]); refusals != nil || err != nil {
			return refusals, err
		}
	}

	rejection, err := c.pinTestPackages(ctx, build)
	if rejection == nil {
		return nil, err
	}
	return []abi.Finding{rejection.Finding(c.declared.Settings)}, nil
}

// resolveWheelsOnPin pins the wheels and the extensions, on which the other requests depend, and leaves the plan in
// c.current. Either of the two can add to the other, so it plans again until it learns nothing new.
func (c *cellLocker) resolveWheelsOnPin(ctx context.Context) ([]abi.Finding, error) {
	for range maxRounds {
		c.current = c.planOnPin(nil)
		if c.current.Build == nil {
			return nil, nil
		}
		if c.vendor() != nil {
			learned, err := c.learnExtensionsOnVendor(ctx)
			switch {
			case err != nil:
				return nil, err
			case len(c.known.RuledOut) > 0:
				return []abi.Finding{c.known.RuledOut[0].Finding(c.declared.Settings)}, nil
			case learned:
				continue
			}
		}

		request, isNeeded := recipe.Requests(*c.current.Build, c.inputs[lock.FromInput].Image)[lock.WheelsInput]
		if input, isPinned := c.inputs[lock.WheelsInput]; !isNeeded || isPinned && input.Satisfies(request) {
			return nil, nil
		}
		if refusals, err := c.pinOnParent(ctx, lock.WheelsInput, request); refusals != nil || err != nil {
			return refusals, err
		}
		c.learnWheels(c.inputs[lock.WheelsInput])
	}
	return nil, fmt.Errorf("the indexes' answers for %s do not converge; give its packages exact versions",
		c.declared.Name)
}

// pinOnParent pins one input of a cell that builds on a pinned image, or else returns the refusal.
func (c *cellLocker) pinOnParent(ctx context.Context, name string, request lock.Request) ([]abi.Finding, error) {
	input, err := c.pinPackages(ctx, c.resolverOptionsFor(name), name, request)
	if failure, ok := errors.AsType[*resolve.UnavailableError](err); ok {
		c.inputs[name] = lock.Input{Request: request, Unavailable: failure.Reason, Blamed: failure.Package}
		fix, err := c.fixOnParent(ctx, name, failedRequest{request: request, failure: failure})
		refusal := rules.Unavailable.Finding(abi.Error, failure.Reason, fix)
		refusal.Location = c.declared.Location(attributeOf(c.declared, name, failure.Package))
		return []abi.Finding{refusal}, err
	}
	if err != nil {
		return nil, err
	}
	c.inputs[name] = input
	return nil, nil
}

// fixOnParent says what to do about an input that cannot be had on top of a pinned image.
func (c *cellLocker) fixOnParent(ctx context.Context, name string, failed failedRequest) (string, error) {
	named := imagePackagesIn(failed.failure.Reason, c.inputs[lock.FromInput].Image)
	general := "choose versions that fit the pin's, which stay as they are"
	if c.vendor() != nil {
		general = fixOnVendor(named)
	}
	if name != lock.WheelsInput || !c.options.mayAskIndexes() {
		return general, nil
	}
	edit, err := c.findWorkingEdit(ctx, failed)
	if edit != "" && len(named) > 0 {
		edit += fmt.Sprintf(" (the image has %s, and its packages stay as they are)", strings.Join(named, ", "))
	}
	return cmp.Or(edit, general), err
}

// measureParentImage audits the image that a cell builds on, and returns what the lock records about it.
func (p *Planner) measureParentImage(ctx context.Context, cell string, source workspace.Source) (*abi.Image, error) {
	p.progress.Step(cell, "read "+source.Reference, -1)
	opened, digest, err := p.workspace.OpenSource(ctx, source, "", nil)
	if err != nil {
		return nil, err
	}
	audited, err := targets.AuditImage(ctx, opened, p.workspace.Home.Scratch())
	if err != nil {
		return nil, err
	}
	vendor, err := describeVendor(source, opened, audited)
	if err != nil {
		return nil, err
	}
	lineage, err := pins.ReadLineage(ctx, opened)
	if err != nil {
		return nil, err
	}

	facts := &abi.Image{
		Digest:   digest,
		GLIBC:    audited.Manifest.Provides.GLIBC,
		Env:      opened.Config.Config.Env,
		Manifest: &audited.Manifest,
		Conda:    lockedCondaPackages(audited.Inventory),
		Vendor:   vendor,
	}
	visible := slices.DeleteFunc(slices.Clone(audited.Environment.Packages), func(pkg *inventory.Package) bool {
		return vendor != nil && !slices.Contains(vendor.Sites, pkg.Site)
	})
	facts.Wheels, facts.Extras = installedWheels(visible)
	for _, ancestor := range lineage.BuiltOn {
		facts.BuiltOn = append(facts.BuiltOn, ancestor.String())
	}
	return facts, nil
}

// installedWheels lists the Python packages in site-packages as NAME==VERSION, and what their extras require.
func installedWheels(packages []*inventory.Package) (wheels []string, extras map[string][]string) {
	extras = map[string][]string{}
	for _, pkg := range packages {
		if pkg.Kind != abi.PythonPackage || pkg.Site == "" || pkg.Version == "" {
			continue
		}
		wheels = append(wheels, version.PackageName(pkg.Name)+"=="+version.AsPEP440(pkg.Version))
		for _, requirement := range pkg.Requires {
			if strings.Contains(requirement.Marker, "extra") {
				extras[pkg.Name] = append(extras[pkg.Name], requirement.String())
			}
		}
	}
	return set.Sorted(wheels), extras
}

// lockedCondaPackages lists, as NAME==VERSION, the conda packages that an audit took from an image's own lock.
func lockedCondaPackages(audited []abi.Package) []string {
	var packages []string
	for _, pkg := range audited {
		if pkg.Kind == abi.CondaPackage && pkg.Path == abi.LockPath {
			packages = append(packages, pkg.Name+"=="+pkg.Version)
		}
	}
	return set.Sorted(packages)
}
