package depfile

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// uvSettings are the settings that may be in [tool.uv] or in a uv.toml.
type uvSettings struct {
	Index         []uvIndex
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	FindLinks     []string `toml:"find-links"`
	NoIndex       bool     `toml:"no-index"`
	IndexStrategy string   `toml:"index-strategy"`
	NoSources     bool     `toml:"no-sources"`

	Prerelease      string
	ExcludeNewer    any      `toml:"exclude-newer"`
	NoBuild         bool     `toml:"no-build"`
	NoBuildPackage  []string `toml:"no-build-package"`
	NoBinary        bool     `toml:"no-binary"`
	NoBinaryPackage []string `toml:"no-binary-package"`
	// ExtraBuildDependencies holds requirements, and tables with a requirement.
	ExtraBuildDependencies map[string][]any `toml:"extra-build-dependencies"`

	// The rest have no effect, and are read only to say so.
	Resolution            string
	ExcludeNewerPackage   any `toml:"exclude-newer-package"`
	DependencyMetadata    any `toml:"dependency-metadata"`
	ConfigSettings        any `toml:"config-settings"`
	ConfigSettingsPackage any `toml:"config-settings-package"`
	ExtraBuildVariables   any `toml:"extra-build-variables"`
}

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

// A settingsFile is uv's settings, and where they were read.
type settingsFile struct {
	uvSettings
	*tomlFile
	// table holds the keys that lead to the settings.
	table []any
}

func settingsOf(p *project) settingsFile {
	return settingsFile{uvSettings: p.uv().uvSettings, tomlFile: p.file, table: []any{"tool", "uv"}}
}

func (s settingsFile) placeOf(keys ...any) Place { return s.at(slices.Concat(s.table, keys)...) }

func (s settingsFile) dir() string { return filepath.Dir(s.path) }

// readSettings reads what holds for the whole workspace. A uv.toml takes the place of the settings in [tool.uv].
func (w *walk) readSettings() error {
	w.settings = settingsOf(w.root)
	if path := filepath.Join(w.root.dir, "uv.toml"); exists(path) {
		var settings uvSettings
		file, err := readTOML(path, &settings)
		if err != nil {
			return err
		}
		w.settings = settingsFile{uvSettings: settings, tomlFile: file}
	}

	w.readIndexes()
	w.readPolicy()
	w.readExtraBuildDependencies()
	w.remarkOnIgnoredSettings()
	w.readLimits()
	return nil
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

// readPolicy reads the settings that choose among the releases and files of a package.
func (w *walk) readPolicy() {
	s := w.settings
	if s.Prerelease == "allow" {
		w.Policy.Prereleases = true
	}
	if s.NoBuild {
		selectFormat(AllPackages, &w.Policy.OnlyBinary, &w.Policy.NoBinary)
	}
	if s.NoBinary {
		selectFormat(AllPackages, &w.Policy.NoBinary, &w.Policy.OnlyBinary)
	}
	selectFormat(strings.Join(s.NoBuildPackage, ","), &w.Policy.OnlyBinary, &w.Policy.NoBinary)
	selectFormat(strings.Join(s.NoBinaryPackage, ","), &w.Policy.NoBinary, &w.Policy.OnlyBinary)

	if s.ExcludeNewer == nil {
		return
	}
	text := fmt.Sprint(s.ExcludeNewer)
	if instant, isTime := s.ExcludeNewer.(time.Time); isTime {
		text = instant.Format(time.RFC3339)
	}
	if IsDate(text) && s.ExcludeNewerPackage == nil {
		w.Policy.ExcludeNewer = text
	} else if !exists(filepath.Join(w.root.dir, uvLockName)) {
		w.Remark(abi.Warning, s.placeOf("exclude-newer"),
			"exclude-newer has no effect unless it is one fixed date for all packages", useUVLock)
	}
}

// IsDate reports whether text is a date, or a time as RFC 3339 writes it.
func IsDate(text string) bool {
	_, dateErr := time.Parse(time.DateOnly, text)
	_, timeErr := time.Parse(time.RFC3339, text)
	return dateErr == nil || timeErr == nil
}

const useUVLock = "run `uv lock`, whose versions are honoured"

func (w *walk) remarkOnIgnoredSettings() {
	s := w.settings
	remark := func(isSet bool, key, fix string) {
		if isSet {
			w.Remark(abi.Warning, s.placeOf(key), "uv's setting "+key+" has no effect", fix)
		}
	}
	const useExtension = "set the variables that the build reads in the env of an extension block"
	isLocked := exists(filepath.Join(w.root.dir, uvLockName))
	remark(strings.HasPrefix(s.Resolution, "lowest") && !isLocked, "resolution", useUVLock)
	remark(s.ExcludeNewerPackage != nil && !isLocked, "exclude-newer-package", useUVLock)
	remark(s.DependencyMetadata != nil, "dependency-metadata",
		"if a package's own requirements are wrong, correct them in override-dependencies")
	remark(s.ConfigSettings != nil, "config-settings", useExtension)
	remark(s.ConfigSettingsPackage != nil, "config-settings-package", useExtension)
	remark(s.ExtraBuildVariables != nil, "extra-build-variables", useExtension)
}

func (w *walk) readExtraBuildDependencies() {
	table := w.settings.ExtraBuildDependencies
	for _, key := range slices.Sorted(maps.Keys(table)) {
		for i, entry := range table[key] {
			text, err := buildRequirement(entry)
			if err != nil {
				w.Fail(w.settings.placeOf("extra-build-dependencies", key, i), "requirement", err)
				continue
			}
			w.AddBuildRequires(key, text)
		}
	}
}

// AddBuildRequires adds to the build requirements of a package.
func (f *Found) AddBuildRequires(pkg string, requirements ...string) {
	if f.ExtraBuildRequires == nil {
		f.ExtraBuildRequires = map[string][]string{}
	}
	name := version.PackageName(pkg)
	f.ExtraBuildRequires[name] = set.Sorted(f.ExtraBuildRequires[name], requirements)
}

// buildRequirement returns the canonical form of a requirement, or of the one in a table.
func buildRequirement(entry any) (string, error) {
	if table, isTable := entry.(map[string]any); isTable {
		entry = table["requirement"]
	}
	text, _ := entry.(string)
	return ParseBuildRequirement(text)
}

// ParseBuildRequirement returns the canonical form of a requirement that must be on an index.
func ParseBuildRequirement(text string) (string, error) {
	requirement, err := ParseRequirement(text)
	if err == nil && requirement.IsDirect() {
		err = errors.New("only wheels on an index can be locked here; write a name and a version")
	}
	return requirement.String(), err
}

// neverMarker makes an override remove a package.
const neverMarker = `sys_platform == "never"`

// readLimits reads the constraints, overrides and exclusions, of which uv heeds only those at the workspace's root.
func (w *walk) readLimits() {
	root := w.root
	uv := root.uv()
	w.Constraints = append(w.Constraints, w.requirementsIn("constraint-dependencies", uv.ConstraintDependencies)...)
	for _, override := range w.requirementsIn("override-dependencies", uv.OverrideDependencies) {
		for _, sourced := range w.applySources(part{project: root}, override) {
			if sourced.IsDirectory() {
				w.Requirements = append(w.Requirements, sourced)
				sourced.Path = ""
			}
			w.Overrides = append(w.Overrides, sourced)
		}
	}
	for _, excluded := range w.requirementsIn("exclude-dependencies", uv.ExcludeDependencies) {
		excluded.Requirement = version.Requirement{Name: excluded.Name, Marker: neverMarker}
		w.Overrides = append(w.Overrides, excluded)
	}
	for i, entry := range uv.BuildConstraintDependencies {
		text, err := buildRequirement(entry)
		if err != nil {
			w.Fail(root.file.at("tool", "uv", "build-constraint-dependencies", i), "requirement", err)
		}
		w.BuildConstraints = append(w.BuildConstraints, text)
	}
}

// requirementsIn parses a list in the [tool.uv] of the workspace's root.
func (w *walk) requirementsIn(key string, entries []any) []Requirement {
	var requirements []Requirement
	for i, entry := range entries {
		at := w.root.file.at("tool", "uv", key, i)
		text, isText := entry.(string)
		if !isText {
			w.Fail(at, "requirement", errors.New("only an entry that holds for all packages can be honoured; "+
				"write it as a requirement in quotes"))
			continue
		}
		requirement, err := parseIn(w.root, Value{Text: text, At: at})
		if err != nil {
			w.Fail(at, "requirement", err)
			continue
		}
		requirements = append(requirements, requirement)
	}
	return requirements
}
