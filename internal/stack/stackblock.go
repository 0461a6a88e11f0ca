package stack

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/spelling"
	"stackbuild/internal/rules"
)

// The attributes and blocks that a stack block may hold.
var (
	stackAttributes = append(axisNames(),
		"packages", "requirements", "conda", "base", "sites", "env", "labels", "jit", "cxx11_abi",
		"from", "per_site", "compression", "devel", "debug", "constraints", "overrides", "implied")
	stackBlocks = append(
		[]hcl.BlockHeaderSchema{{Type: "cuda"}, {Type: "exclude"}, {Type: "resolver"}},
		namedBlocks("test", "waive", "copy", "run", "extension", "library", "project", "directory")...)
)

// decodeStack decodes a stack block for one of its platforms, which are counted from 0.
func (d *decoder) decodeStack(block *hcl.Block, sources Sources, platformIndex int) matrix {
	m := matrix{
		name:     d.blockName(block),
		values:   map[Axis][]string{},
		isList:   map[Axis]bool{},
		Settings: &Settings{Sources: sources, Range: block.DefRange, attributeRanges: map[string]hcl.Range{}},
	}
	content := d.content(block.Body, stackAttributes, stackBlocks...)
	attributes := content.Attributes
	m.recordRanges(attributes)

	if attributes["from"] != nil {
		m.From = decodeOne(d, attributes["from"], d.parseFrom)
		d.rejectPinnedSettings(content)
	} else if attributes[string(Framework)] == nil && !hasDependencies(content) {
		d.errorf(block.DefRange, "Missing framework", `Every stack needs one, such as framework = "torch==2.7.1", `+
			"or else a project block, requirements or packages that bring one.")
	}
	for _, axis := range Axes {
		if attribute := attributes[string(axis)]; attribute != nil {
			m.values[axis], m.isList[axis] = d.decodeAxis(attribute, sources.axisParser(axis))
		}
	}

	d.decodePlainAttributes(attributes, &m)
	d.choosePlatforms(&m)
	d.decodeInnerBlocks(content.Blocks.ByType(), &m)

	m.narrowToPlatform(platformIndex)
	credentials := d.decodeDependencies(content, &m)

	// The remaining steps assume that every expression is valid.
	if !d.failed() {
		m.secrets = d.findSecrets(withWrittenDirectories(content.Blocks, m.selections), m.Settings)
		m.secrets.credentials = credentials
		m.Waivers = m.secrets.redactWaivers(m.Waivers)
		m.variant = d.describeVariant(m, block, content)
	}
	return m
}

// decodePlainAttributes decodes the attributes of a stack that are neither axes nor dependencies.
func (d *decoder) decodePlainAttributes(attributes hcl.Attributes, m *matrix) {
	m.Conda = set.Sorted(decodeList(d, attributes["conda"], parseConda))
	m.Base = decodeOne(d, attributes["base"], parseImage)
	m.Sites, m.SiteNames = d.decodeSitesAttribute(attributes["sites"])
	m.Env = d.decodeMap(attributes["env"], checkEnvName)
	m.Labels = d.decodeMap(attributes["labels"], checkLabelName)
	m.JIT = decodeOne(d, attributes["jit"], parseBool)
	m.StringABI = decodeOne(d, attributes["cxx11_abi"], parseStringABI)
	m.Compression = decodeOne(d, attributes["compression"], parseCompression)
	m.Debug = d.decodeFlag(attributes["debug"])
	m.Devel = d.decodeFlag(attributes["devel"])
	m.perSite = d.decodeFlag(attributes["per_site"])
	if m.perSite && len(m.SiteNames) == 0 {
		d.errorf(attributes["per_site"].NameRange, "No sites",
			`Name them, as in sites = ["topaz"], or remove this line.`)
	}
}

// decodeInnerBlocks decodes the blocks in a stack, apart from those that list dependencies.
func (d *decoder) decodeInnerBlocks(blocks map[string]hcl.Blocks, m *matrix) {
	m.Libraries = d.decodeLibraries(blocks["library"])
	d.checkMPINeeds(*m)
	m.Extensions = d.decodeExtensions(blocks["extension"], m.Libraries)
	m.Copies = d.decodeCopies(blocks["copy"])
	m.Runs = d.decodeRuns(blocks["run"])
	d.decodeCUDA(blocks["cuda"], m.Settings)
	for _, exclude := range blocks["exclude"] {
		m.exclusions = append(m.exclusions, d.decodeExclusion(exclude, *m))
	}
	m.Tests = d.decodeTests(blocks["test"])
	m.Waivers = d.decodeWaivers(blocks["waive"])
}

// recordRanges saves the positions of attributes for [Settings.Location].
func (s *Settings) recordRanges(attributes hcl.Attributes) {
	for name, attribute := range attributes {
		s.attributeRanges[name] = attribute.NameRange
	}
}

// decodeAxis returns the sorted values of an axis, and whether they were written as a list.
func (d *decoder) decodeAxis(attribute *hcl.Attribute, parse parser[string]) ([]string, bool) {
	given, ok := d.evaluate(attribute.Expr)
	if ok && len(given.items) == 0 {
		d.errorf(attribute.Expr.Range(), "Empty list",
			"An empty list leaves no cell. Add a value, or remove the %s line.", attribute.Name)
	}
	return set.Sorted(decodeItems(d, attribute.Name, given.items, parse)), given.isList
}

// decodeWaivers decodes waive blocks, and sorts them by rule.
func (d *decoder) decodeWaivers(blocks hcl.Blocks) []abi.Waiver {
	waivers := []abi.Waiver{}
	for _, block := range d.uniqueBlocks(blocks) {
		id := block.Labels[0]
		rule := rules.ByID(id)
		switch {
		case rule == nil:
			d.errorf(block.LabelRanges[0], "Waiver for no rule", "%s", spelling.Suggest(id, rules.WaivableIDs()))
		case !rule.Waivable:
			d.errorf(block.LabelRanges[0], "Not a rule that can be waived",
				"Remove this block. `stackbuild explain %s` says what to do instead.", id)
		}

		attributes := d.attributes(block, nil, "reason")
		reason := decodeOne(d, attributes["reason"], parseText)
		if reason == "" {
			d.errorf(block.DefRange, "Waiver without a reason",
				`Add reason = "...". It is recorded in the image's manifest.`)
		}
		waivers = append(waivers, abi.Waiver{Rule: id, Reason: reason})
	}
	slices.SortFunc(waivers, func(a, b abi.Waiver) int { return strings.Compare(a.Rule, b.Rule) })
	return waivers
}
