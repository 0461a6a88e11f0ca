package stack

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/stack/depfile"
)

// addIndexes adds the indexes that the files name to the stack's index blocks, which win where both speak.
// A block with the name of such an index takes its place, which is how a stack points one at a mirror.
func (f *flattener) addIndexes() {
	indexes := slices.Clone(f.declared.Indexes)
	blocks := len(indexes)
	var names []string
	for _, found := range f.found.Indexes {
		if found.Role == abi.ExplicitIndex && len(found.Packages) == 0 {
			continue
		}
		index := Index{Name: nameOfIndex(found, names), URL: found.URL, Role: found.Role}
		names = append(names, index.Name)
		index.Packages = f.unassigned(found, index.Name, indexes)

		if i := slices.IndexFunc(indexes[:blocks], func(block Index) bool { return block.Name == index.Name }); i >= 0 {
			indexes[i].Packages = set.Sorted(indexes[i].Packages, index.Packages)
			if indexes[i].Role == abi.ExplicitIndex {
				indexes[i].Role = index.Role
			}
			f.found.Remark(abi.Note, found.At, fmt.Sprintf("the index block %q replaces this index", index.Name),
				"rename the block to use both")
			continue
		}
		if index.isDefault() && slices.ContainsFunc(indexes, Index.isDefault) {
			index.Role = abi.ExplicitIndex
			f.found.Remark(abi.Note, found.At, "the stack's default index replaces this one",
				`give its block role = "extra" to use both`)
		}
		if index.Role != abi.ExplicitIndex || len(index.Packages) > 0 {
			indexes = append(indexes, index)
		}
	}
	sortIndexes(indexes)
	f.settings.Indexes = indexes
}

// unassigned returns those packages of a file's index that none of the earlier indexes has.
func (f *flattener) unassigned(found depfile.Index, name string, earlier []Index) []string {
	return slices.DeleteFunc(set.Sorted(found.Packages), func(pkg string) bool {
		other := Sources{Indexes: earlier}.IndexOf(pkg)
		if other != nil && other.Name != name {
			f.found.Remark(abi.Note, found.At,
				fmt.Sprintf("%s comes from the index %q, and not this one", pkg, other.Name),
				"list it in only one index")
		}
		return other != nil
	})
}

var indexNamePrefixes = map[abi.IndexRole]string{
	abi.ExplicitIndex: "locked",
	abi.ExtraIndex:    "extra",
	abi.DefaultIndex:  "default",
	abi.FindLinks:     "links",
}

// nameOfIndex returns a name that is not taken and holds no host, since locks and images show it.
func nameOfIndex(index depfile.Index, taken []string) string {
	name := index.Name
	if name == "" && index.Role == abi.DefaultIndex {
		name = indexNamePrefixes[abi.DefaultIndex]
	}
	for number := 1; !blockNamePattern.MatchString(name) || slices.Contains(taken, name); number++ {
		name = fmt.Sprintf("%s-%d", indexNamePrefixes[index.Role], number)
	}
	return name
}
