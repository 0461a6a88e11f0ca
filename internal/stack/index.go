package stack

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// An Index is the only source of the packages that it names.
type Index struct {
	Name     string
	URL      string
	Packages []string
	// Role says whether other packages are looked for on it too.
	Role abi.IndexRole
}

// IndexOf returns the index block that names a package, or nil.
func (s Sources) IndexOf(pkg string) *Index {
	for i, index := range s.Indexes {
		if slices.Contains(index.Packages, pkg) {
			return &s.Indexes[i]
		}
	}
	return nil
}

// decodeIndexes decodes index blocks, and checks that no package is in two of them.
func (d *decoder) decodeIndexes(blocks hcl.Blocks) []Index {
	var indexes []Index
	indexOfPackage := indexNames{}
	for _, block := range d.uniqueBlocks(blocks) {
		attributes := d.attributes(block, []string{"url"}, "packages", "role")
		index := Index{
			Name: d.blockName(block),
			URL:  decodeOne(d, attributes["url"], parseURL),
			Role: abi.IndexRole(decodeOne(d, attributes["role"], parseIndexRole)),
		}
		if attributes["packages"] == nil && attributes["role"] == nil {
			d.errorf(block.DefRange, "Missing packages",
				`Add packages = [...] for those that come from this index, or role = "extra" to search it for all. `+
					`An index of prebuilt extensions has role = "prebuilt".`)
		}
		if index.Role == abi.DefaultIndex && slices.ContainsFunc(indexes, Index.isDefault) {
			d.errorf(block.DefRange, "Duplicate default index", `Only one index is the default. Write role = "extra".`)
		}
		parsePackageName := func(text string) (string, error) { return indexOfPackage.add(text, index.Name) }
		index.Packages = set.Sorted(decodeList(d, attributes["packages"], parsePackageName))
		indexes = append(indexes, index)
	}
	sortIndexes(indexes)
	return indexes
}

// indexNames maps each package that an index block lists to the name of that block.
type indexNames map[string]string

// add parses an entry of a block's packages, and checks that no other block has listed it.
func (names indexNames) add(text, index string) (string, error) {
	requirement, err := version.ParseRequirement(text)
	pkg := requirement.Name
	previous := names[pkg]
	names[pkg] = index
	switch {
	case err != nil:
		return "", err
	case previous != "" && previous != index:
		return "", fmt.Errorf("%s already comes from the index %q; name it in only one", pkg, previous)
	case requirement.String() != pkg:
		return "", fmt.Errorf("write the name alone, %q; versions belong in the stack", pkg)
	}
	return pkg, nil
}

var parseIndexRole = oneOf(
	string(abi.ExtraIndex), string(abi.DefaultIndex), string(abi.FindLinks), string(abi.PrebuiltIndex))

func (i Index) isDefault() bool { return i.Role == abi.DefaultIndex }

func sortIndexes(indexes []Index) {
	// No name of a block sorts after a tilde.
	key := func(index Index) string {
		if index.Role == abi.ExplicitIndex {
			return index.Name
		}
		return "~"
	}
	slices.SortStableFunc(indexes, func(a, b Index) int { return strings.Compare(key(a), key(b)) })
}
