package resolve

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
)

// uv sees each package that is on no index as a placeholder: a wheel that has the package's metadata and no files.
// That goes for what an image already has, for local packages, and for those from a URL.

// extrasPrefix starts the name of a placeholder that holds the extras of a package whose version is not known.
// Such a package is an override, so that it satisfies any range, and an override drops the extras that are asked for.
const extrasPrefix = "stackbuild-extras-of-"

// unknownVersion is the version of a placeholder that has none.
const unknownVersion = "0"

var (
	// extraMarker matches the name of an extra in a requirement's marker.
	extraMarker = regexp.MustCompile(`extra *== *['"]([^'"]+)`)
	// withExtrasPattern splits a requirement that has extras into its name, its extras and its marker.
	withExtrasPattern = regexp.MustCompile(`^([\w.-]+)\s*(\[[^\]]*\])[^;]*(;.*)?$`)
)

// isPlaceholder reports whether uv is given a package, and does not look for it on an index.
func (s *wheelSolver) isPlaceholder(pkg string) bool {
	_, isDirect := s.direct[pkg]
	return isDirect || isSupplied(s.request, pkg) || s.isFrameworkWheel(s.request, pkg) ||
		strings.HasPrefix(pkg, extrasPrefix) || strings.HasPrefix(pkg, flagPrefix)
}

// isSupplied reports whether the image gets a package without any file: it has it already, or it is a local one.
func isSupplied(request lock.Request, pkg string) bool {
	return hasSpecFor(request.Installed, pkg) || findLocal(request, pkg) != nil
}

func findLocal(request lock.Request, pkg string) *lock.LocalPackage {
	for i, local := range request.Local {
		if local.Name == pkg {
			return &request.Local[i]
		}
	}
	return nil
}

// hasUnknownVersion reports whether only a build, or fetching it, will tell a package's version.
func (s *wheelSolver) hasUnknownVersion(pkg string) bool {
	if local := findLocal(s.request, pkg); local != nil {
		return local.Version == ""
	}
	if direct, isDirect := s.direct[pkg]; isDirect {
		return direct.metadata.Version == ""
	}
	return s.isRedirected(pkg)
}

// addPlaceholders writes the placeholders, and makes uv use them.
func (s *wheelSolver) addPlaceholders(p *project) {
	for _, spec := range s.request.Installed {
		name, release, _ := strings.Cut(spec, "==")
		if findLocal(s.request, name) == nil {
			p.constrainTo(installedMetadata(name, release, s.options.Extras[name]), "")
		}
	}
	for _, local := range s.request.Local {
		s.addPackage(p, local.Metadata, "", true)
	}
	for _, name := range slices.Sorted(maps.Keys(s.direct)) {
		direct := s.direct[name]
		s.addPackage(p, direct.metadata, direct.wheelName(), false)
	}
	for _, flag := range slices.Sorted(maps.Keys(s.pending)) {
		p.constrainTo(sdist.Metadata{Name: flag}, "")
	}
}

// installedMetadata describes a package that an image has. Its requirements are met, except for those of its extras.
func installedMetadata(name, release string, extraRequirements []string) sdist.Metadata {
	metadata := sdist.Metadata{Name: name, Version: release, Requires: extraRequirements}
	for _, match := range extraMarker.FindAllStringSubmatch(strings.Join(extraRequirements, " "), -1) {
		metadata.Extras = append(metadata.Extras, match[1])
	}
	return metadata
}

// addPackage adds the placeholder of a local package, or of one from a URL.
func (s *wheelSolver) addPackage(p *project, metadata sdist.Metadata, fileName string, isTrusted bool) {
	metadata.Requires = s.translateAll(metadata.Requires, isTrusted)
	requirement := p.constrainTo(metadata, fileName)
	if metadata.Version != "" {
		return
	}

	p.overrides = slices.DeleteFunc(p.overrides, func(spec string) bool {
		return lock.PackageOf(spec) == metadata.Name
	})
	p.overrides = append(p.overrides, requirement)
	metadata.Requires = append(metadata.Requires, metadata.Name)
	metadata.Name = extrasPrefix + metadata.Name
	p.constrainTo(metadata, "")
}

// constrainTo writes a placeholder and constrains its package to it. It returns that constraint.
func (p *project) constrainTo(metadata sdist.Metadata, fileName string) string {
	requirement := metadata.Name + " @ " + p.writePlaceholder(metadata, fileName)
	p.constraints = append(p.constraints, requirement)
	return requirement
}

// writePlaceholder returns the URL of a new placeholder. A real wheel's fileName lets uv check its tags.
func (p *project) writePlaceholder(metadata sdist.Metadata, fileName string) string {
	metadata.Version = cmp.Or(metadata.Version, unknownVersion)
	stem := strings.ReplaceAll(metadata.Name, "-", "_") + "-" + strings.ReplaceAll(metadata.Version, "-", "_")
	path := filepath.Join(p.dir, filepath.Base(cmp.Or(fileName, stem+"-py3-none-any.whl")))
	p.err = cmp.Or(p.err, os.WriteFile(path, placeholderWheel(stem, metadata), 0o600))
	return fileURL(path)
}

func placeholderWheel(stem string, metadata sdist.Metadata) []byte {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)

	// The errors are ignored because writing to memory cannot fail.
	headers, _ := archive.Create(stem + ".dist-info/METADATA")
	fmt.Fprintf(headers, "Metadata-Version: 2.1\nName: %s\nVersion: %s\n", metadata.Name, metadata.Version)
	if metadata.Python != "" {
		fmt.Fprintf(headers, "Requires-Python: %s\n", metadata.Python)
	}
	for _, requirement := range metadata.Requires {
		fmt.Fprintf(headers, "Requires-Dist: %s\n", requirement)
	}
	for _, extra := range metadata.Extras {
		fmt.Fprintf(headers, "Provides-Extra: %s\n", extra)
	}
	_, _ = archive.Create(stem + ".dist-info/RECORD")
	_ = archive.Close()
	return content.Bytes()
}

// translateAll returns requirements as uv is to see them: with no URL, and with the extras of a package whose version
// is not known asked of the placeholder that has them. isTrusted is false for what a downloaded package requires.
func (s *wheelSolver) translateAll(requirements []string, isTrusted bool) []string {
	translated := make([]string, len(requirements))
	for i, requirement := range requirements {
		if wanted, isURL := lock.ParseURLSpec(requirement); isURL {
			requirement = s.withoutURL(wanted, isTrusted)
		}
		if match := withExtrasPattern.FindStringSubmatch(requirement); match != nil {
			if name := version.PackageName(match[1]); s.isPlaceholder(name) && s.hasUnknownVersion(name) {
				requirement = extrasPrefix + name + match[2] + match[3]
			}
		}
		translated[i] = requirement
	}
	return translated
}

// hidePlaceholders rewrites uv's explanation in terms of the packages that the placeholders stand for.
func (s *wheelSolver) hidePlaceholders(explanation string) string {
	explanation = strings.ReplaceAll(explanation, extrasPrefix, "")
	known := map[string]string{}
	for _, local := range s.request.Local {
		known[local.Name] = local.Version
	}
	for name, direct := range s.direct {
		known[name] = direct.metadata.Version
	}

	for _, name := range slices.Sorted(maps.Keys(known)) {
		pkg := `(^|\s)(` + regexp.QuoteMeta(name) + `(?:\[[^\]]*\])?)`
		// To uv, it is a step of the argument that a placeholder has no other versions.
		onlyVersion := regexp.MustCompile(`only` + pkg + `==\S+ is available and `)
		explanation = onlyVersion.ReplaceAllString(explanation, "")
		if known[name] == "" {
			explanation = regexp.MustCompile(pkg+`==`+unknownVersion+`\b`).ReplaceAllString(explanation, "$1$2")
			continue
		}
		outOfRange := regexp.MustCompile(`only` + pkg + `[<>]\S+ is available|there is no version of` + pkg + `==\S+`)
		explanation = outOfRange.ReplaceAllLiteralString(explanation, name+" is at version "+known[name])
	}
	return explanation
}

func fileURL(path string) string {
	location := url.URL{Scheme: "file", Path: path}
	return location.String()
}

func hasSpecFor(specs []string, pkg string) bool {
	return slices.ContainsFunc(specs, func(spec string) bool { return lock.PackageOf(spec) == pkg })
}
