package stack

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A decoder goes on after a mistake, so that the user sees them all at once.
type decoder struct {
	fileName    string
	source      []byte
	diagnostics hcl.Diagnostics
	// others are the mistakes in files that this one names.
	others []error
	// relocate, if set, says where each path of the file now leads.
	relocate func(text string) string

	blocks     map[string]hcl.Blocks
	overrides  Overrides
	overridden bool
	variables  map[string]value
	// changed holds the names of the variables to which --var gave another value than their default.
	changed  map[string]bool
	expanded int
	sites    sites
}

func (d *decoder) mistake(at hcl.Range, summary, format string, args ...any) {
	d.diagnostics = append(d.diagnostics, &hcl.Diagnostic{
		Severity: hcl.DiagError, Subject: &at, Summary: summary, Detail: fmt.Sprintf(format, args...),
	})
}

func (d *decoder) content(body hcl.Body, attributes []string, blocks ...hcl.BlockHeaderSchema) *hcl.BodyContent {
	schema := hcl.BodySchema{Blocks: blocks}
	for _, name := range attributes {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: name})
	}
	content, diagnostics := body.Content(&schema)
	d.diagnostics = append(d.diagnostics, diagnostics...)
	return content
}

// required returns the attributes of a block that holds no other block.
func (d *decoder) required(block *hcl.Block, needed []string, optional ...string) hcl.Attributes {
	attributes := d.content(block.Body, slices.Concat(needed, optional)).Attributes
	for _, name := range needed {
		if attributes[name] == nil {
			d.mistake(block.DefRange, "Missing "+name, "Every %s block needs one. Add %s = ....", block.Type, name)
		}
	}
	return attributes
}

func labelled(blockType string) hcl.BlockHeaderSchema {
	return hcl.BlockHeaderSchema{Type: blockType, LabelNames: []string{"name"}}
}

// distinct leaves out each block whose name an earlier one has.
func (d *decoder) distinct(blocks hcl.Blocks) hcl.Blocks {
	first := map[string]*hcl.Block{}
	return slices.DeleteFunc(slices.Clone(blocks), func(block *hcl.Block) bool {
		earlier, repeated := first[block.Labels[0]]
		if repeated {
			d.mistake(block.DefRange, "Duplicate "+block.Type, "Line %d already has %s %q. Remove or rename one of the two.",
				earlier.DefRange.Start.Line, block.Type, block.Labels[0])
		} else {
			first[block.Labels[0]] = block
		}
		return repeated
	})
}

// name returns a block's label, which may become part of an image tag or a file name.
func (d *decoder) name(block *hcl.Block) string {
	if !namePattern.MatchString(block.Labels[0]) {
		d.mistake(block.LabelRanges[0], "Invalid "+block.Type+" name",
			"Use up to 128 letters, digits, dots, dashes and underscores, starting with a letter or digit, as an image tag does.")
	}
	return block.Labels[0]
}

// declare parses the file, and reads what other files may use of it.
func (d *decoder) declare(overrides Overrides) {
	if d.diagnostics = checkNesting(d.fileName, d.source); d.diagnostics.HasErrors() {
		return
	}
	parsed, diagnostics := hclsyntax.ParseConfig(d.source, d.fileName, hcl.InitialPos)
	if d.diagnostics = diagnostics; diagnostics.HasErrors() {
		return
	}
	d.blocks = d.content(parsed.Body, nil,
		labelled("stack"), labelled("variable"), labelled("site"), labelled("wheel"), labelled("index"), labelled("toolchain"), labelled("mpi"),
	).Blocks.ByType()
	d.overrides, d.overridden = overrides, d.declareVariables(d.blocks["variable"], overrides)
	d.sites = d.siteBlocks(d.blocks["site"])
}

func (d *decoder) cells() []Cell {
	sources := d.sources(d.blocks)
	var matrices []matrix
	for _, block := range d.blocks["stack"] {
		matrices = append(matrices, d.stack(block, sources))
	}
	return d.expand(matrices)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
