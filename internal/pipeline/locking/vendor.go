package locking

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// describeVendor returns the facts about a vendor image, or nil if stackbuild installed the image's framework.
func describeVendor(source workspace.Source, opened *oci.Image, audited targets.Result) (*abi.Vendor, error) {
	if len(audited.Manifest.Tests) > 0 && audited.Environment.Python.Prefix == abi.StackPrefix {
		return nil, nil
	}
	config := opened.Config.Config
	vendor, err := audited.Vendor(environ.Parse(config.Env))
	if err != nil {
		return nil, errkind.Usage("%s %w", source.Reference, err)
	}

	config.Env = nil
	config.User = ""
	config.Labels = maps.Clone(config.Labels)
	maps.DeleteFunc(config.Labels, func(name, _ string) bool { return strings.HasPrefix(name, "stackbuild.") })
	vendor.Config = config
	return vendor, nil
}

// vendor returns the facts about the vendor image that the cell builds on, or nil if it builds on none.
func (c *cellLocker) vendor() *abi.Vendor {
	if parent := c.inputs[lock.FromInput].Image; parent != nil {
		return parent.Vendor
	}
	return nil
}

// probeVendorTools finds out what a vendor image has for compiling, if the cell has extensions.
// It runs the image, which a builder has to unpack first, so other cells do without.
func (c *cellLocker) probeVendorTools(ctx context.Context) (learned bool, err error) {
	if len(c.declared.Extensions) == 0 || c.vendor().Tools != nil {
		return false, nil
	}
	source := workspace.SourceOf(c.declared, lock.FromInput)
	input := c.inputs[lock.FromInput]
	tools := lock.Group{Name: "tools", Specs: []string{input.Image.Digest}}
	request := lock.Request{Kind: lock.Image, Groups: []lock.Group{tools}}
	if c.options.Locked {
		return false, c.staleError(lock.FromInput, "the extensions")
	}

	probed, err := c.resolveOnce(lock.FromInput, request, func() (lock.Input, error) {
		opened, _, err := c.planner.workspace.OpenSource(ctx, source, input.Image.Digest, nil)
		if err != nil {
			return lock.Input{}, err
		}
		probe := recipe.VendorProbe(*c.current.Build, input.Image)
		report, err := c.planner.runProbe(ctx, c.declared.Name, probe, opened)
		if errkind.ExitStatus(err) == errkind.ExitRejected {
			err = errkind.Usage("%s: the Python or a compiler in %s does not run: %w",
				c.declared.Location(lock.FromInput), source.Reference, err)
		}
		// Other cells share the image's facts, so the tools go into a copy.
		image, vendor := *input.Image, *input.Image.Vendor
		vendor.Tools = audit.ReadVendorProbe(report)
		image.Vendor = &vendor
		return lock.Input{Image: &image}, err
	})
	if err != nil {
		return false, err
	}
	input.Image = probed.input.Image
	c.inputs[lock.FromInput] = input
	return true, nil
}

// releaseUsersPins drops the pins that a project's own lock has on the packages of a vendor image, and says where that
// changes a version. No index has a vendor's own builds, so such a lock could never agree with the image.
// The project's requirements still apply.
func (c *cellLocker) releaseUsersPins(image *abi.Image) []abi.Finding {
	installed := map[string]string{}
	for _, spec := range image.Wheels {
		name, release, _ := strings.Cut(spec, "==")
		installed[name] = release
	}

	// A lock may pin other releases for other Pythons.
	markers := version.LinuxEnvironment(c.declared.Platform.Get().Arch).WithPython(image.Manifest.Python.Version, "")
	var changed []string
	var first stack.Package
	isReleased := func(pin stack.Package) bool {
		release, isInstalled := installed[pin.Name]
		if !isInstalled || !isFromUsersLock(pin) {
			return false
		}
		_, applies := version.ReduceMarker(pin.Marker, markers)
		if pinned := pin.Range.Exact(); applies && version.ComparePEP440(pinned, release) != 0 {
			changed = append(changed, fmt.Sprintf("%s %s for %s", pin.Name, release, pinned))
			first = pin
		}
		return true
	}
	settings := *c.written.Settings
	settings.Constraints = slices.DeleteFunc(slices.Clone(settings.Constraints), isReleased)
	settings.Packages = slices.DeleteFunc(slices.Clone(settings.Packages), isReleased)
	c.written.Settings = &settings
	c.declared.Settings = &settings
	if len(changed) == 0 {
		return nil
	}

	message := fmt.Sprintf("the image's own packages take the place of those that %s pins: %s",
		filepath.Base(first.File), strings.Join(set.Sorted(changed), ", "))
	return []abi.Finding{rules.ProjectFiles.Finding(abi.Note, message, "")}
}

// learnExtensionsOnVendor finds out one more thing about the extensions of a cell that builds on a vendor image.
func (c *cellLocker) learnExtensionsOnVendor(ctx context.Context) (learned bool, err error) {
	if learned, err := c.probeVendorTools(ctx); learned || err != nil {
		return learned, err
	}
	return c.readExtensions(ctx)
}

// checkSourcesOnPin is checkSourcesCanBeBuilt for a cell with from. On a vendor image, only Horovod cannot be compiled.
func (c *cellLocker) checkSourcesOnPin() []abi.Finding {
	if c.vendor() == nil {
		return c.checkSourcesCanBeBuilt()
	}
	if versionsOf(c.wheels)[horovodPackage] == "" {
		return nil
	}
	finding := rules.Unsupported.Finding(abi.Error,
		"one of the packages requires Horovod, which the image lacks and a stack with from cannot compile",
		"build on an image that has it, or set framework in place of from")
	finding.Location = c.written.Location(attributeOf(c.written, lock.WheelsInput, horovodPackage))
	return []abi.Finding{finding}
}

// imagePackagesIn returns, as NAME==VERSION, the packages of an image that a resolver's reason for a failure mentions.
// The reason itself does not say which are the image's, or at which versions.
func imagePackagesIn(reason string, image *abi.Image) []string {
	var named []string
	for _, spec := range image.Wheels {
		withRange := regexp.MustCompile(`\s` + regexp.QuoteMeta(lock.PackageOf(spec)) + `(\[[^\]]*\])?[<>=!~]`)
		if withRange.MatchString(reason) {
			named = append(named, spec)
		}
	}
	return named
}

// fixOnVendor says what to do about requirements that conflict with the named packages of a vendor image.
func fixOnVendor(named []string) string {
	if len(named) == 0 {
		return "choose versions that fit the image's, which stay as they are"
	}
	return fmt.Sprintf("choose versions that fit the image's %s; or add %q to overrides, "+
		"to take the image's release whatever requires another", strings.Join(named, ", "), lock.PackageOf(named[0]))
}
