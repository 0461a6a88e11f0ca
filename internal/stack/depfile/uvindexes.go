package depfile

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
)

type uvIndex struct {
	Name, URL, Format string
	Explicit, Default bool
}

// roleIfExplicit returns the role that an index has if it is not searched. Only a role can say that it is flat.
func (i uvIndex) roleIfExplicit() abi.IndexRole {
	if i.Format == "flat" {
		return abi.FindLinks
	}
	return abi.ExplicitIndex
}

// readIndexes adds the indexes that are searched for every package.
func (w *walk) readIndexes() {
	s := w.settings
	var searched []Index
	for i, declared := range s.Index {
		if !declared.Explicit {
			searched = append(searched, w.indexIn(s, i))
		}
	}
	for i, address := range s.ExtraIndexURL {
		searched = append(searched, Index{URL: address, Role: abi.ExtraIndex, At: s.placeOf("extra-index-url", i)})
	}
	hasDefault := slices.ContainsFunc(searched, func(index Index) bool { return index.Role == abi.DefaultIndex })
	if s.IndexURL != "" && !hasDefault {
		searched = append(searched, Index{URL: s.IndexURL, Role: abi.DefaultIndex, At: s.placeOf("index-url")})
	}
	if len(searched) > 0 && !strings.HasPrefix(s.IndexStrategy, "unsafe-") {
		w.Policy.FirstIndex = true
	}
	for i, address := range s.FindLinks {
		searched = append(searched, Index{URL: address, Role: abi.FindLinks, At: s.placeOf("find-links", i)})
	}

	first := len(w.Indexes)
	for _, index := range searched {
		if err := w.addIndex(index, s.dir()); err != nil {
			w.Fail(index.At, "index", err)
		}
	}
	if s.NoIndex {
		w.keepOnlyLinks(first, s.placeOf("no-index"))
	}
}

var notInVariableName = regexp.MustCompile(`[^A-Z0-9]`)

// indexIn returns one of a file's indexes, with the credentials that uv's environment variables give it.
func (w *walk) indexIn(file settingsFile, position int) Index {
	declared := file.Index[position]
	index := Index{Name: declared.Name, URL: declared.URL, Role: abi.ExtraIndex, At: file.placeOf("index", position)}
	if declared.Explicit || declared.Format == "flat" {
		index.Role = declared.roleIfExplicit()
	} else if declared.Default {
		index.Role = abi.DefaultIndex
	}

	prefix := "UV_INDEX_" + notInVariableName.ReplaceAllString(strings.ToUpper(declared.Name), "_")
	user := os.Getenv(prefix + "_USERNAME")
	password := os.Getenv(prefix + "_PASSWORD")
	address, err := url.Parse(declared.URL)
	if err == nil && address.Host != "" && user+password != "" {
		address.User = url.UserPassword(user, password)
		index.URL = address.String()
		w.Secrets[prefix+"_PASSWORD"] = password
	}
	return index
}

// assignToIndex makes the index that a source names the only one for a package.
func (w *walk) assignToIndex(source uvSource, pkg string) error {
	for _, file := range []settingsFile{settingsOf(source.owner), settingsOf(w.rootOf(source.owner)), w.settings} {
		i := slices.IndexFunc(file.Index, func(index uvIndex) bool { return index.Name == source.Index })
		if i < 0 {
			continue
		}
		index := w.indexIn(file, i)
		index.Packages = []string{pkg}
		if file.path != w.settings.path {
			// uv searches only the indexes of the workspace's root.
			index.Role = file.Index[i].roleIfExplicit()
		}
		if file.Index[i].Explicit && index.Role == abi.FindLinks {
			w.Remark(abi.Note, index.At,
				fmt.Sprintf("the flat index %q is searched for other packages too", index.Name),
				"to take one of those from another index, list it in the packages of an index block")
		}
		if err := w.addIndex(index, file.dir()); err != nil {
			return err
		}
		return w.checkOneIndex(pkg)
	}
	return fmt.Errorf("there is no index named %q; declare it in a [[tool.uv.index]] table", source.Index)
}

func (f *Found) checkOneIndex(pkg string) error {
	var names []string
	for _, index := range f.Indexes {
		if slices.Contains(index.Packages, pkg) {
			names = append(names, index.Name)
		}
	}
	if len(names) > 1 {
		return fmt.Errorf("%s would come from both %s; choose the extras or groups that lead to one of them",
			pkg, strings.Join(names, " and "))
	}
	return nil
}
