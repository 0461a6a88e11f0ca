package stack

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// privateAttributes lists, by block, the attributes whose values an image does not otherwise show.
// What --var gives them may be a secret, so a written stack has references in its place.
var privateAttributes = map[string][]string{
	"copy":      {"exclude", "include"},
	"directory": {"exclude", "include"},
	"extension": {"include"},
	"library":   {"include", "configure", "make", "install"},
	"mpi":       {"configure"},
	"run":       {"command"},
	"test":      {"command", "script", "args", "setup", "files", "outputs"},
	"waive":     {"reason"},
}

// hasBuildEnv reports whether a type of block has an env that only its own step sees, and that is never published.
func hasBuildEnv(blockType string) bool {
	return blockType == "extension" || blockType == "library" || blockType == "test"
}

// secrets holds what a stack must not publish.
type secrets struct {
	// templates replace the private attributes that use a value from --var.
	templates map[attributeKey]template
	// buildEnv holds the entries of the env of each extension, library and test.
	buildEnv map[blockKey]map[string]template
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
func (d *decoder) findSecrets(blocks hcl.Blocks, settings *Settings) secrets {
	found := secrets{
		templates: map[attributeKey]template{},
		buildEnv:  map[blockKey]map[string]template{},
		variables: map[string]value{},
	}
	counter := blockCounter{}
	for _, block := range slices.Concat(blocks, d.blocks["mpi"], d.blocks["wheel"], d.blocks["index"]) {
		key := counter.next(block.Type, block.Labels)
		for name, attribute := range attributesOf(block) {
			used := d.changedVariablesIn(attribute.Expr)
			switch {
			case hasBuildEnv(block.Type) && name == "env":
				found.buildEnv[key] = d.mapTemplates(attribute.Expr)
			case len(used) == 0:
				continue
			case block.Type == "extension" && name == "source", block.Type == "library" && name == "path":
				// The canonical source has already lost its credentials.
				if source, private := privateSource(settings, key); private {
					found.templates[attributeKey{block: key, name: name}] = d.templateFromText(source, used)
				}
			case slices.Contains(privateAttributes[block.Type], name):
				found.templates[attributeKey{block: key, name: name}] = d.template(attribute.Expr)
			case holdsURL(settings, key, name):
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

// holdsURL reports whether an attribute of a block has a URL in it.
func holdsURL(settings *Settings, block blockKey, attribute string) bool {
	switch attribute {
	case "prebuilt":
		return hasPrebuiltURL(settings, block)
	case "toolkit":
		return settings.Toolkit.hasURL()
	}
	return attribute == "url"
}

// privateSource returns the canonical source of an extension or a library, if that is a directory or a git
// repository. Any other source is not private, because the lock shows it.
func privateSource(settings *Settings, block blockKey) (string, bool) {
	if block.blockType == "library" {
		library, _ := settings.Library(block.label)
		if library.Dir == nil {
			return "", false
		}
		return library.Dir.Source, true
	}
	for _, e := range settings.Extensions {
		if e.Name == block.label && (e.Dir != nil || strings.HasPrefix(e.Source, "git+")) {
			return e.Source, true
		}
	}
	return "", false
}
