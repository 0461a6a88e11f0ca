package stack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"stackbuild/internal/base/set"
	"stackbuild/internal/stack/depfile"
)

var resolverAttributes = []string{
	"prereleases", "first_index", "only_binary", "no_binary", "exclude_newer", "build_constraints", "build_requires",
}

// decodeResolver decodes a stack's resolver block. Its lists add to what the files say, and its other settings win.
func (d *decoder) decodeResolver(blocks hcl.Blocks, found *depfile.Found) {
	for i, block := range blocks {
		if i > 0 {
			d.errorf(block.DefRange, "Duplicate resolver block",
				"A stack has one resolver block. Move these settings into the first.")
		}
		attributes := d.attributes(block, nil, resolverAttributes...)
		policy := &found.Policy
		policy.Prereleases = *cmp.Or(decodeOne(d, attributes["prereleases"], parseBool), &policy.Prereleases)
		policy.FirstIndex = *cmp.Or(decodeOne(d, attributes["first_index"], parseBool), &policy.FirstIndex)
		policy.ExcludeNewer = cmp.Or(decodeOne(d, attributes["exclude_newer"], parseDate), policy.ExcludeNewer)
		policy.OnlyBinary = append(policy.OnlyBinary, decodeList(d, attributes["only_binary"], parseNameOrAll)...)
		policy.NoBinary = append(policy.NoBinary, decodeList(d, attributes["no_binary"], parseNameOrAll)...)
		found.BuildConstraints = append(found.BuildConstraints,
			decodeList(d, attributes["build_constraints"], depfile.ParseBuildRequirement)...)
		d.decodeBuildRequires(attributes["build_requires"], found)
	}
}

func (d *decoder) decodeBuildRequires(attribute *hcl.Attribute, found *depfile.Found) {
	checkName := func(key string) error {
		_, err := parseName(key)
		return err
	}
	entries := decodeEntries(d, attribute, checkName, func(expression hcl.Expression) []string {
		list, _ := d.evaluate(expression)
		return decodeItems(d, attribute.Name, list.items, depfile.ParseBuildRequirement)
	})
	for key, requirements := range entries {
		found.AddBuildRequires(key, requirements...)
	}
}

func parseDate(text string) (string, error) {
	if !depfile.IsDate(text) {
		return "", errors.New(`write a date such as "2024-03-01", or a time such as "2024-03-01T12:00:00Z"`)
	}
	return text, nil
}

func parseNameOrAll(text string) (string, error) {
	if text == depfile.AllPackages {
		return text, nil
	}
	return parseName(text)
}

// writeRequirements writes the attributes of the stack block that say what is installed.
func (c Cell) writeRequirements(body *hclwrite.Body) {
	setList(body, "implied", slices.Sorted(maps.Keys(c.Implied)), func(axis Axis) cty.Value {
		return cty.StringVal(string(axis))
	})

	// Where the packages decide an axis, their order can too.
	packages := slices.Clone(c.Packages)
	if len(c.Implied) > 0 {
		slices.SortStableFunc(packages, func(a, b Package) int { return cmp.Compare(a.Position, b.Position) })
	}
	setList(body, "packages", append(stringsOf(packages), stringsOf(c.LocalPackages)...), cty.StringVal)
	setList(body, "constraints", stringsOf(c.Constraints), cty.StringVal)
	setList(body, "overrides", stringsOf(c.Overrides), cty.StringVal)
}

func stringsOf[T fmt.Stringer](values []T) []string {
	var texts []string
	for _, each := range values {
		texts = append(texts, each.String())
	}
	return texts
}

// writeResolver writes the resolver block, unless it would be empty.
func (c Cell) writeResolver(stack *hclwrite.Body) {
	block := hclwrite.NewBlock("resolver", nil)
	body := block.Body()
	if c.Policy.Prereleases {
		body.SetAttributeValue("prereleases", cty.True)
	}
	if c.Policy.FirstIndex {
		body.SetAttributeValue("first_index", cty.True)
	}
	setList(body, "only_binary", c.Policy.OnlyBinary, cty.StringVal)

	// Locking adds the required extensions to this list, and will do so again.
	isAdded := func(name string) bool {
		return slices.ContainsFunc(c.Extensions, func(e Extension) bool {
			return e.Required && !e.Automatic && e.Package() == name
		})
	}
	setList(body, "no_binary", slices.DeleteFunc(set.Sorted(c.Policy.NoBinary), isAdded), cty.StringVal)
	setText(body, "exclude_newer", c.Policy.ExcludeNewer)
	setList(body, "build_constraints", c.BuildConstraints, cty.StringVal)

	lists := map[string]hclwrite.Tokens{}
	for name, requirements := range c.ExtraBuildRequires {
		var values []cty.Value
		for _, requirement := range requirements {
			values = append(values, cty.StringVal(requirement))
		}
		lists[name] = hclwrite.TokensForValue(cty.TupleVal(values))
	}
	setMapTokens(body, "build_requires", lists)

	if len(body.Attributes()) > 0 {
		stack.AppendBlock(block)
	}
}
