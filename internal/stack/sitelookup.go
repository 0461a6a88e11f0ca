package stack

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/spelling"
)

// sitesByName maps each name that a stack may use to the kinds of node that it stands for.
// A site's name stands for the site and all of its partitions, and SITE.PARTITION for that partition alone.
type sitesByName map[string][]abi.Site

// lookUp returns one site or partition of a file, or all of them if name is "".
func (s sitesByName) lookUp(file, name string) ([]abi.Site, error) {
	if len(s) == 0 {
		return nil, fmt.Errorf("%s has no site block; add one", file)
	}
	if name == "" {
		return slices.Concat(slices.Collect(maps.Values(s))...), nil
	}
	if s[name] == nil {
		return nil, s.unknownNameError(name)
	}
	return s[name], nil
}

func (s sitesByName) unknownNameError(name string) error {
	return errors.New(spelling.Suggest(name, slices.Sorted(maps.Keys(s))))
}

// ReadSites reads the values of --site, and sorts the sites by name. FILE stands for every site in a file,
// and FILE#NAME for one site or partition.
func ReadSites(references []string) ([]abi.Site, error) {
	sites, err := ReadSitesInOrder(references)
	return sortedByName(sites), err
}

// ReadSitesInOrder is like [ReadSites], but keeps the order of the references. It sorts only the sites of each one.
func ReadSitesInOrder(references []string) ([]abi.Site, error) {
	var sites []abi.Site
	for _, reference := range references {
		found, err := readSiteReference(reference)
		if err != nil {
			return nil, err
		}
		sites = append(sites, sortedByName(found)...)
	}

	sites, clash := uniqueSites(sites)
	if clash != "" {
		return nil, errkind.Usage("two different sites are named %q; rename one of them", clash)
	}
	return sites, nil
}

// readSiteReference reads one value of --site.
func readSiteReference(reference string) ([]abi.Site, error) {
	// The path of an existing file may itself contain a #.
	file := reference
	var name string
	if _, err := os.Stat(reference); err != nil {
		file, name, _ = strings.Cut(reference, "#")
	}

	d, err := openDecoder(file)
	if err != nil {
		return nil, errkind.Usage("%w; `stackbuild probe` writes a site file", err)
	}
	d.decodeDeclarations(nil)
	if d.diagnostics.HasErrors() {
		return nil, d.fileError()
	}

	sites, err := d.sites.lookUp(file, name)
	if err != nil {
		return nil, errkind.Usage("%w", err)
	}
	return sites, nil
}

func sortedByName(sites []abi.Site) []abi.Site {
	return slices.SortedFunc(slices.Values(sites), func(a, b abi.Site) int { return strings.Compare(a.Name, b.Name) })
}

// uniqueSites drops repeated sites. It also returns a name that two different sites share, or "".
func uniqueSites(sites []abi.Site) (unique []abi.Site, clash string) {
	byName := map[string]abi.Site{}
	for _, site := range sites {
		earlier, isRepeated := byName[site.Name]
		if !isRepeated {
			byName[site.Name] = site
			unique = append(unique, site)
		} else if !reflect.DeepEqual(site, earlier) {
			clash = site.Name
		}
	}
	return unique, clash
}

// addSites lets the file's stacks name the sites of other files. The file's own sites take precedence.
func (d *decoder) addSites(others sitesByName) {
	merged := maps.Clone(others)
	maps.Copy(merged, d.sites)
	d.sites = merged
}

// decodeSitesAttribute returns the sites of a stack, and their names as the user wrote them.
func (d *decoder) decodeSitesAttribute(attribute *hcl.Attribute) ([]abi.Site, []string) {
	var names []string
	groups := decodeList(d, attribute, func(text string) ([]abi.Site, error) {
		names = append(names, text)
		return d.findSites(text)
	})

	sites, clash := uniqueSites(slices.Concat(groups...))
	if clash != "" {
		d.errorf(attribute.Expr.Range(), "Duplicate site",
			"Two different sites are named %q. Rename one of them.", clash)
	}
	return sortedByName(sites), set.Sorted(names)
}

// findSites resolves one entry of a stack's sites: the name of a block, FILE, or FILE#NAME.
func (d *decoder) findSites(text string) ([]abi.Site, error) {
	if sites, declared := d.sites[text]; declared {
		return sites, nil
	}

	file, name, _ := strings.Cut(text, "#")
	if !d.isSiteFilePath(file) {
		if len(d.sites) == 0 {
			return nil, fmt.Errorf(
				"there is no site %q; add a site block of that name, or give a site file's path", text)
		}
		return nil, d.sites.unknownNameError(text)
	}

	other, err := openDecoder(d.resolvePath(file))
	if err != nil {
		return nil, err
	}
	other.decodeDeclarations(d.overrides)
	if other.diagnostics.HasErrors() {
		// The errors are shown in the site file, and not at this entry.
		d.otherFileErrors = append(d.otherFileErrors, other.fileError())
		return nil, nil
	}
	return other.sites.lookUp(file, name)
}

// isSiteFilePath reports whether text is meant as a path, and not as the misspelled name of a site.
func (d *decoder) isSiteFilePath(text string) bool {
	if strings.HasSuffix(text, ".hcl") || strings.Contains(text, "/") {
		return true
	}
	info, err := os.Stat(d.resolvePath(text))
	return err == nil && !info.IsDir()
}
