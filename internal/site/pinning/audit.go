package pinning

import (
	"context"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/audit/targets"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/site/sitecheck"
)

// audit reads a whole image and checks it against sites, as `stackbuild check` does.
func (r Request) audit(
	ctx context.Context, reference oci.Reference, sites []abi.Site, acceptWaivers []string,
) (sitecheck.Result, error) {
	if r.OnAudit != nil {
		done := r.OnAudit()
		defer done()
	}
	options := targets.Options{
		Access:        r.Access,
		AcceptWaivers: acceptWaivers,
		Scratch:       func() string { return r.Scratch },
	}
	return sitecheck.Audit(ctx, reference.String(), sites, options)
}

// checkRecordedManifest checks an entry against sites without reading its image.
func (r Request) checkRecordedManifest(entry pins.Entry, sites []abi.Site) []abi.Finding {
	return r.checkFacts(rules.FactsOf(entry.Manifest), entry, sites)
}

// checkOpenedImage is like checkRecordedManifest, but also checks how the image's layers are compressed.
func (r Request) checkOpenedImage(opened *oci.Image, entry pins.Entry, sites []abi.Site) []abi.Finding {
	facts := rules.FactsOf(entry.Manifest)
	facts.HasZstdLayers = opened.HasZstdLayers()
	return r.checkFacts(facts, entry, sites)
}

func (r Request) checkFacts(facts rules.Facts, entry pins.Entry, sites []abi.Site) []abi.Finding {
	accepted := r.acceptedWaivers(entry)
	findings := facts.CheckSites(sites, audit.AcceptedWaivers(entry.Manifest.Waivers, accepted))
	return audit.MentionWaivers(findings, entry.Manifest.Waivers, accepted)
}

// acceptedWaivers returns the rules that an image waives and that the user accepts,
// either in this request or when the image was pinned.
func (r Request) acceptedWaivers(entry pins.Entry) []string {
	acceptable := slices.Concat(entry.AcceptedWaivers, r.AcceptWaivers)
	var accepted []string
	for _, waiver := range audit.AcceptedWaivers(entry.Manifest.Waivers, acceptable) {
		accepted = append(accepted, waiver.Rule)
	}
	slices.Sort(accepted)
	return slices.Compact(accepted)
}
