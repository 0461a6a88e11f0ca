package depfile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/abi"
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
