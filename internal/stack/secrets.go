package stack

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
)

// privateAttributes lists, by block, the attributes whose values an image does not otherwise show.
// What --var gives them may be a secret, so a written stack has references in its place.
var privateAttributes = map[string][]string{
	"copy":      {"exclude", "include"},
	"directory": {"exclude", "include"},
	"extension": {"include"},
	"mpi":       {"configure"},
	"run":       {"command"},
	"test":      {"script", "args"},
	"waive":     {"reason"},
}

// secrets holds what a stack must not publish.
type secrets struct {
	// templates replace the private attributes that use a value from --var.
	templates map[attributeKey]template
	// extensionEnv holds the entries of each extension's env, by the extension's name.
	extensionEnv map[string]map[string]template
	// variables are those that --var set, and that a private attribute or a URL uses.
	variables map[string]value
	// credentials holds the values that the URLs of the dependencies take from the environment or from --var.
	// Its keys are the names that stand for them: NAME, or var.NAME.
	credentials map[string]string
}

// A blockKey names a block. Only copy and directory blocks can share a label, and occurrence tells those apart.
type blockKey struct {
	blockType, label string
	occurrence       int
}

// An attributeKey names an attribute of a block.
type attributeKey struct {
	block blockKey
	name  string
}

// A blockCounter hands out the keys of a file's blocks, in their order.
type blockCounter map[blockKey]int

func (c blockCounter) next(blockType string, labels []string) blockKey {
	key := blockKey{blockType: blockType, label: strings.Join(labels, " ")}
	// The count is stored under the key of the first occurrence.
	occurrence := c[key]
	c[key]++
	key.occurrence = occurrence
	return key
}

// attributesOf returns the attributes of a block that has already been checked.
func attributesOf(block *hcl.Block) hclsyntax.Attributes {
	return block.Body.(*hclsyntax.Body).Attributes
}

// findSecrets finds the places where a stack's blocks, and the file's sources, use a value from --var
// that must stay private. The stack must have been decoded without errors.
func (d *decoder) findSecrets(blocks hcl.Blocks, extensions []Extension) secrets {
	found := secrets{
		templates:    map[attributeKey]template{},
		extensionEnv: map[string]map[string]template{},
		variables:    map[string]value{},
	}
	counter := blockCounter{}
	for _, block := range slices.Concat(blocks, d.blocks["mpi"], d.blocks["wheel"], d.blocks["index"]) {
		key := counter.next(block.Type, block.Labels)
		for name, attribute := range attributesOf(block) {
			used := d.changedVariablesIn(attribute.Expr)
			switch {
			case block.Type == "extension" && name == "env":
				found.extensionEnv[key.label] = d.mapTemplates(attribute.Expr)
			case len(used) == 0:
				continue
			case block.Type == "extension" && name == "source":
				// The canonical source has already lost its credentials.
				if source, private := privateSource(extensions, key.label); private {
					found.templates[attributeKey{block: key, name: name}] = d.templateFromText(source, used)
				}
			case slices.Contains(privateAttributes[block.Type], name):
				found.templates[attributeKey{block: key, name: name}] = d.template(attribute.Expr)
			case name == "url":
				// A written stack has no URL, so this needs no template. Logs must still mask its variables.
			default:
				continue
			}
			for _, variable := range used {
				found.variables[variable] = d.variables[variable]
			}
		}
	}
	return found
}

// privateSource returns the canonical source of the named extension, if that is a directory or a git repository.
// Any other source is not private, because the lock shows it.
func privateSource(extensions []Extension, name string) (string, bool) {
	for _, e := range extensions {
		if e.Name == name && (e.Dir != nil || strings.HasPrefix(e.Source, "git+")) {
			return e.Source, true
		}
	}
	return "", false
}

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

// envVariable names the variable that stands for an entry of an extension's env in a published stack.
func envVariable(extension, name string) string {
	return "extension-" + strings.ReplaceAll(extension, ".", "_") + "-" + name
}

// redact replaces the private attributes of a written stack with references, and declares their variables.
// With hideEnv, it also replaces what the stack file itself wrote in an extension's env.
func (s secrets) redact(file *hclwrite.File, hideEnv bool) {
	// The first block of a written file is its stack.
	topLevel := file.Body().Blocks()
	blocks := slices.Concat(topLevel[0].Body().Blocks(), topLevel[1:])

	var referenced []string
	counter := blockCounter{}
	for _, block := range blocks {
		key := counter.next(block.Type(), block.Labels())
		referenced = append(referenced, s.redactAttributes(block, key)...)
		if block.Type() == "extension" {
			referenced = append(referenced, s.redactEnv(block, key.label, hideEnv)...)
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
	for _, name := range append([]string{"source"}, privateAttributes[block.Type()]...) {
		if replacement, private := s.templates[attributeKey{block: key, name: name}]; private {
			block.Body().SetAttributeRaw(name, replacement.tokens())
			referenced = append(referenced, replacement.variables()...)
		}
	}
	return referenced
}

// redactEnv replaces an extension's env, and returns the variables that it then refers to.
func (s secrets) redactEnv(block *hclwrite.Block, extension string, hideEnv bool) []string {
	var referenced []string
	entries := map[string]hclwrite.Tokens{}
	for name, replacement := range s.extensionEnv[extension] {
		if hideEnv && !replacement.isReference() {
			replacement = referenceTo(envVariable(extension, name))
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
