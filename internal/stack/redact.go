package stack

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
)

// redactWaivers returns the waivers with references in place of the secrets in their reasons,
// which go into the image's manifest.
func (s secrets) redactWaivers(waivers []abi.Waiver) []abi.Waiver {
	redacted := slices.Clone(waivers)
	for i, waiver := range waivers {
		key := attributeKey{block: blockKey{blockType: "waive", label: waiver.Rule}, name: "reason"}
		if reason, private := s.templates[key]; private {
			redacted[i].Reason = reason.display()
		}
	}
	return redacted
}

// envVariable names the variable that stands for an entry of a block's env in a published stack.
func envVariable(blockType, label, name string) string {
	return blockType + "-" + strings.ReplaceAll(label, ".", "_") + "-" + name
}

// redact replaces the private attributes of a written stack with references, and declares their variables.
// With hideEnv, it also replaces what the stack file itself wrote in a block's env.
func (s secrets) redact(file *hclwrite.File, hideEnv bool) {
	// The first block of a written file is its stack.
	topLevel := file.Body().Blocks()
	blocks := slices.Concat(topLevel[0].Body().Blocks(), topLevel[1:])

	var referenced []string
	counter := blockCounter{}
	for _, block := range blocks {
		key := counter.next(block.Type(), block.Labels())
		referenced = append(referenced, s.redactAttributes(block, key)...)
		if hasBuildEnv(block.Type()) {
			referenced = append(referenced, s.redactEnv(block, key, hideEnv)...)
		}
	}

	for _, name := range set.Sorted(referenced) {
		if file.Body().FirstMatchingBlock("variable", []string{name}) != nil {
			continue
		}
		declaration := appendBlock(file.Body(), "variable", name)
		if s.variables[name].isList {
			declaration.SetAttributeRaw("type", hclwrite.TokensForIdentifier(listType))
		}
	}
}

// redactAttributes replaces a block's private attributes, and returns the variables that they then refer to.
func (s secrets) redactAttributes(block *hclwrite.Block, key blockKey) []string {
	var referenced []string
	for _, name := range append([]string{"source", "path"}, privateAttributes[block.Type()]...) {
		if replacement, private := s.templates[attributeKey{block: key, name: name}]; private {
			block.Body().SetAttributeRaw(name, replacement.tokens())
			referenced = append(referenced, replacement.variables()...)
		}
	}
	return referenced
}

// redactEnv replaces a block's env, and returns the variables that it then refers to.
func (s secrets) redactEnv(block *hclwrite.Block, key blockKey, hideEnv bool) []string {
	var referenced []string
	entries := map[string]hclwrite.Tokens{}
	for name, replacement := range s.buildEnv[key] {
		if hideEnv && !replacement.isReference() {
			replacement = referenceTo(envVariable(key.blockType, key.label, name))
		}
		entries[name] = replacement.tokens()
		referenced = append(referenced, replacement.variables()...)
	}
	setMapTokens(block.Body(), "env", entries)
	return referenced
}

// PackedVariables names the variables that a build from a bundle of this cell must be given again.
func (c Cell) PackedVariables() []string {
	declared := declaredVariables(c.PackedHCL())
	private := slices.Sorted(maps.Keys(c.secrets.variables))
	return slices.DeleteFunc(private, func(name string) bool { return !slices.Contains(declared, name) })
}
