package compare

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// An Image is one to be compared byte for byte.
type Image struct {
	Digest      digest.Digest
	Config      ocispec.Image
	Annotations map[string]string
	// Layers are the hashes of the uncompressed layers. For an image that is not trusted, get them from HashLayers.
	Layers    []digest.Digest
	ReadLayer LayerReader
}

// A LayerReader streams one layer of an image, uncompressed.
type LayerReader func(ctx context.Context, index int, use func(tar io.Reader) error) error

// HashLayers reads every layer, since an image's digests are only what it says of itself.
func HashLayers(ctx context.Context, count int, read LayerReader) ([]digest.Digest, error) {
	hashes := make([]digest.Digest, count)
	for at := range hashes {
		if err := read(ctx, at, func(tar io.Reader) (err error) {
			hashes[at], err = digest.FromReader(tar)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return hashes, nil
}

// A Basis is what two images were compared by.
type Basis string

// The bases, strictest first.
const (
	ByDigest Basis = "digest"
	// ByLayers is the configuration and the files of each layer, however they are packed.
	ByLayers Basis = "layers"
	// ByFiles is the root filesystem, for a copy that was flattened.
	ByFiles Basis = "files"
)

// A Comparison says how an image differs from a rebuild.
type Comparison struct {
	Basis Basis `json:"compared_by"`
	// FilesDiffering counts them all, and Files describes the first few.
	FilesDiffering int               `json:"files_differing"`
	Files          []FileDifference  `json:"files"`
	Fields         []FieldDifference `json:"fields"`
	// Ignored lists what the image's format added.
	Ignored []string `json:"ignored,omitempty"`
}

// Same reports whether nothing differs.
func (c Comparison) Same() bool { return c.FilesDiffering == 0 && len(c.Fields) == 0 }

// describedFiles is enough to see past the checksum lists and bytecode that follow from one real difference.
const describedFiles = 10

// Content compares an image with its rebuild. The files that it describes are spooled in scratch.
func Content(ctx context.Context, given, rebuilt Image, scratch string) (Comparison, error) {
	c := Comparison{Basis: ByLayers, Files: []FileDifference{}, Fields: []FieldDifference{}}
	if given.Digest == rebuilt.Digest && slices.Equal(given.Layers, rebuilt.Layers) {
		c.Basis = ByDigest
		return c, nil
	}
	flattened := len(given.Layers) == 1 && len(rebuilt.Layers) > 1
	compareFiles := c.compareLayers
	if flattened {
		c.Basis, compareFiles = ByFiles, c.compareRoots
	} else if len(given.Layers) != len(rebuilt.Layers) {
		c.Fields = append(c.Fields, FieldDifference{"layers", Values{strconv.Itoa(len(given.Layers)), strconv.Itoa(len(rebuilt.Layers))}})
	}
	if err := compareFiles(ctx, given, rebuilt); err != nil {
		return c, err
	}
	fields, err := fieldDifferences(given, rebuilt, flattened)
	if err != nil {
		return c, err
	}
	c.Fields = append(c.Fields, fields...)
	return c, describeFiles(ctx, c.Files, given, rebuilt, scratch)
}

func (c *Comparison) compareLayers(ctx context.Context, given, rebuilt Image) error {
	for at := range max(len(given.Layers), len(rebuilt.Layers)) {
		if at < min(len(given.Layers), len(rebuilt.Layers)) && given.Layers[at] == rebuilt.Layers[at] {
			continue
		}
		var listings [2]listing
		for i, image := range []Image{given, rebuilt} {
			var err error
			if listings[i], err = listLayer(ctx, image, at); err != nil {
				return err
			}
		}
		c.compareListings(listings[0], listings[1], rebuilt)
	}
	return nil
}

func (c *Comparison) compareRoots(ctx context.Context, given, rebuilt Image) error {
	found, err := listRoot(ctx, given)
	if err != nil {
		return err
	}
	wanted, err := listRoot(ctx, rebuilt)
	if err != nil {
		return fmt.Errorf("read the rebuild: %w", err)
	}
	c.Ignored = dropAdditions(found, wanted, rebuilt.Config)
	c.compareListings(found, wanted, rebuilt)
	return nil
}

func (c *Comparison) compareListings(found, wanted listing, rebuilt Image) {
	for _, name := range pathsOf(found, wanted) {
		difference, differs := compareEntries(name, found[name], wanted[name], c.Basis == ByFiles)
		if !differs {
			continue
		}
		if c.FilesDiffering++; len(c.Files) < describedFiles {
			if c.Basis == ByLayers || wanted[name] != nil {
				difference.Layer = layerOf(rebuilt, found[name], wanted[name])
			}
			c.Files = append(c.Files, difference)
		}
	}
}
