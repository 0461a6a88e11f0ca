package cli

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/stack"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// The directories of testdata/formats have files as earlier releases wrote them, and are never edited.
// The first has every format. Each later one has only the formats whose schema changed.

// forEachFormatVersion runs a subtest on a machine with the files of each directory, on top of the earlier ones.
func forEachFormatVersion(t *testing.T, test func(*testing.T, harness.Machine)) {
	dirs := harness.Glob(harness.RepositoryPath("testdata/formats/[0-9]*"))
	if len(dirs) == 0 {
		t.Fatal("there are no samples")
	}
	for i, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			m := harness.NewMachine(t).WithoutIndexes()
			m.Dir = t.TempDir()
			for _, earlier := range dirs[:i+1] {
				harness.Shell(t, `cp -R "$1/." "$2"; chmod -R u+w "$2"`, earlier, m.Dir)
			}
			m.Write(t, "stack.lock.json", m.Read("lock-file.json"))
			m.Write(t, "pins.json", m.Read("pins-file.json"))
			test(t, m)
		})
	}
}

// writeLabelledImage writes an image that has nothing but an ABI manifest, and returns its reference.
func writeLabelledImage(t *testing.T, m harness.Machine, manifest string) string {
	config := ocispec.ImageConfig{Labels: map[string]string{abi.ManifestLabel: manifest}}
	m.SaveImage(t, harness.NewImage(t, config), "labelled", "sample")
	return "oci:labelled"
}

func TestStoredFormatsStillOpen(t *testing.T) {
	t.Parallel()
	forEachFormatVersion(t, func(t *testing.T, m harness.Machine) {
		var planned schema.Cells
		check.NoError(t, json.Unmarshal([]byte(m.Read("plan.json")), &planned))
		cell := m.Start(t, "plan", "--json", "--locked", "--offline", "stack.hcl").Expect(0).Cell()
		check.Equal(t, cell.Choices, planned.Cells[0].Choices)

		sites := check.Must(stack.ReadSites([]string{m.Path("site.hcl")}))
		check.Equal(t, len(sites), 2)

		// A lock is always written in the newest schema.
		expectValuesKept(t, m.Read("lock-file.json"), check.Must(m.ReadLock("stack").Marshal()), "schema")

		pinsFile := check.Must(pins.Read(m.Path("pins.json")))
		expectValuesKept(t, m.Read("pins-file.json"), check.Must(pinsFile.Marshal()))

		var manifest abi.Manifest
		m.Start(t, "inspect", "--json", writeLabelledImage(t, m, m.Read("manifest.json"))).Expect(0).Decode(&manifest)
		expectValuesKept(t, m.Read("manifest.json"), check.Must(json.Marshal(manifest)))

		m.Start(t, "report", "night", "-o", "merged").Expect(0, "1 cell")

		// The bundle is read, and then its build cannot start. The e2e tier, which has namespaces, checks the reason.
		m.Start(t, "build", "--bundle", "sample.bundle.tar").Expect(errkind.ExitEnvironment, "start the builder")
	})
}

func TestLocksShippedWithEarlierReleasesAreStillCurrent(t *testing.T) {
	t.Parallel()
	locks := harness.Glob(harness.RepositoryPath("testdata/formats/shipped-*/*.lock.json"))
	if len(locks) == 0 {
		t.Fatal("there are no samples")
	}
	m := harness.NewMachine(t).WithoutIndexes()
	for _, path := range locks {
		// They replace today's files, beside the test scripts that they name.
		stem := strings.TrimSuffix(path, ".lock.json")
		m.Write(t, filepath.Base(path), harness.ReadFile(path))
		stackFile := m.Write(t, filepath.Base(stem)+".hcl", harness.ReadFile(stem+".hcl"))

		m.Start(t, "lock", "--locked", "--offline", stackFile).Expect(0, "unchanged")
		check.Equal(t, m.Read(filepath.Base(path)) == harness.ReadFile(path), true)
	}
}

func TestFilesOfALaterSchemaAreRefused(t *testing.T) {
	t.Parallel()
	withSchema9 := func(text string) string {
		return regexp.MustCompile(`"schema": \d,`).ReplaceAllString(text, `"schema": 9,`)
	}
	forEachFormatVersion(t, func(t *testing.T, m harness.Machine) {
		labelled := writeLabelledImage(t, m, withSchema9(m.Read("manifest.json")))
		m.Start(t, "inspect", labelled).Expect(errkind.ExitUsage, "manifest has schema 9")

		for file, args := range map[string][]string{
			"stack.lock.json":   {"plan", "stack.hcl"},
			"pins.json":         {"pin", "--verify"},
			"night/report.json": {"report", "night"},
			"sample.bundle.tar": {"build", "--bundle", "sample.bundle.tar"},
		} {
			m.Write(t, file, withSchema9(m.Read(file)))
			m.Start(t, args...).Expect(errkind.ExitUsage, file, "schema 9")
		}
	})
}

// expectValuesKept checks that a JSON file that was read and written again has lost no value.
// It ignores the version of the writer, and any other top-level keys that are named.
func expectValuesKept(t *testing.T, stored string, rewritten []byte, ignoredKeys ...string) {
	t.Helper()
	var before, after map[string]any
	check.NoError(t, json.Unmarshal([]byte(stored), &before))
	check.NoError(t, json.Unmarshal(rewritten, &after))
	for _, key := range append(ignoredKeys, "stackbuild") {
		delete(before, key)
	}
	expectSubset(t, "", before, after)
}

// expectSubset checks that every value in one decoded JSON value is at the same path in another.
func expectSubset(t *testing.T, path string, before, after any) {
	t.Helper()
	switch before := before.(type) {
	case map[string]any:
		object, _ := after.(map[string]any)
		for key, value := range before {
			expectSubset(t, path+"."+key, value, object[key])
		}
	case []any:
		list, _ := after.([]any)
		for i, value := range before {
			var kept any
			if i < len(list) {
				kept = list[i]
			}
			expectSubset(t, fmt.Sprint(path, ".", i), value, kept)
		}
	default:
		if before != after {
			t.Errorf("%s was %v, and is %v", path, before, after)
		}
	}
}
