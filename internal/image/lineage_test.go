package image

import (
	"maps"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/image/squashfs"
)

// withStep describes an image with one more step. A step with no content adds no layer.
func withStep(base *Image, createdBy, content string) *Image {
	next := &Image{Config: base.Config}
	next.Config.History = append(slices.Clone(base.Config.History), ocispec.History{CreatedBy: createdBy, EmptyLayer: content == ""})
	if content != "" {
		next.Config.RootFS.DiffIDs = append(slices.Clone(base.Config.RootFS.DiffIDs), digest.FromString(content))
	}
	next.Manifest.Config.Digest = digest.FromString(base.Manifest.Config.Digest.String() + createdBy + content)
	next.Descriptor.Digest = digest.FromString(next.Manifest.Config.Digest.String())
	return next
}

// asFile describes a SIF file of an image, with some labels left out.
func asFile(source *Image, without ...string) *Image {
	flat := &Image{filesystem: new(squashfs.FS)}
	flat.Config.Config.Labels = source.flatLabels()
	maps.DeleteFunc(flat.Config.Config.Labels, func(name, _ string) bool { return slices.Contains(without, name) })
	flat.Descriptor.Digest = digest.FromString("file of " + source.Descriptor.Digest.String())
	flat.Config.RootFS.DiffIDs = []digest.Digest{flat.Descriptor.Digest}
	return flat
}

func TestLineageTellsABuildFromItsRebuild(t *testing.T) {
	empty := &Image{}
	empty.Config.Config.Labels = map[string]string{InputHashLabel: digest.FromString("inputs").String()}
	build := func(content string) *Image {
		return withStep(withStep(empty, HistoryPrefix+"packages", content), HistoryPrefix+"manifest", "manifest")
	}
	bad, clean := build("bad"), build("clean")
	child := withStep(bad, "RUN make", "child")
	inAnotherForm := func(source *Image) *Image {
		copied := *source
		copied.Descriptor.Digest = digest.FromString("copy")
		return &copied
	}
	unrecordedLayer := withStep(clean, "", "tampered")
	unrecordedLayer.Config.History = clean.Config.History
	definition := asFile(bad)
	definition.Config.Config.Labels["org.label-schema.build-date"] = "today"
	definition.Config.RootFS.DiffIDs = []digest.Digest{digest.FromString("definition")}

	for name, c := range map[string]struct {
		revoked, other *Image
		want           bool
	}{
		"a child":                                 {bad, child, true},
		"a child with no new layer":               {bad, withStep(bad, "ENV A=1", ""), true},
		"a copy":                                  {bad, inAnotherForm(bad), true},
		"a copy of a child":                       {child, inAnotherForm(child), true},
		"a file of a child":                       {bad, asFile(child), true},
		"a definition on a file":                  {bad, definition, true},
		"a file that another program made":        {bad, asFile(bad, LineageLabel, SourceDigestLabel), true},
		"a child of a file's source":              {asFile(bad), child, true},
		"a child of an older file's source":       {asFile(bad, LineageLabel), child, true},
		"a rebuild":                               {bad, clean, false},
		"a rebuild's child":                       {bad, withStep(clean, "RUN make", "child"), false},
		"a rebuild's file":                        {bad, asFile(clean), false},
		"a file's rebuild":                        {asFile(bad), asFile(clean), false},
		"the base of a file's source":             {asFile(child), bad, false},
		"the base of a definition":                {definition, bad, false},
		"the base of a child with no new layer":   {withStep(bad, "ENV A=1", ""), bad, false},
		"the original of a tampered copy":         {withStep(clean, HistoryPrefix+"manifest", "tampered"), clean, false},
		"the original of a copy with old history": {unrecordedLayer, clean, false},
	} {
		builtOn := c.other.Lineage().BuiltOn
		marks := append(c.revoked.Lineage().IDs, c.revoked.Descriptor.Digest)
		got := slices.ContainsFunc(marks, func(id digest.Digest) bool { return slices.Contains(builtOn, id) })
		if got != c.want {
			t.Errorf("%s: reached is %v, want %v", name, got, c.want)
		}
	}
}
