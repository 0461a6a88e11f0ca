// Package bundle packs everything that some cells are built from into one tar file, so that they can be built on a
// machine with no network, or years later. write.go makes a bundle, and read.go unpacks one.
package bundle

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/buildinfo"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/stack"
)

const schema = 1

// The members of a bundle. The index, the program and the cells come first, in that order.
// Downloads and blobs are named by their SHA-256.
const (
	indexMember   = "bundle.json"
	programMember = "stackbuild"
	cellsMember   = "cells.tar"
	downloadsDir  = "downloads/"
	blobsDir      = "blobs/"
)

const (
	// runningProgram is the path of this program, even if its file has since been replaced.
	runningProgram = "/proc/self/exe"
	maxIndexBytes  = 64 << 20
	bufferBytes    = 1 << 20
)

// An Index says what a bundle holds.
type Index struct {
	Schema     int    `json:"schema"`
	Stackbuild string `json:"stackbuild"`
	// Program is the hash of the stackbuild program inside, and CellsDigest is that of cells.tar.
	Program     digest.Digest `json:"program"`
	CellsDigest digest.Digest `json:"cells_digest"`
	Cells       []Cell        `json:"cells"`
	// Images are the bases, toolchains, toolkits and pinned images whose blobs are in the bundle.
	Images []image.Pulled `json:"images"`
	// Members counts the members after the index. It reveals a file that was truncated exactly between two.
	Members int `json:"members"`
}

// id is equal for bundles that hold the same cells and make the same claims about their images.
func (i Index) id() string {
	text, _ := json.Marshal(i) // It was decoded from JSON, so it can be encoded.
	return digest.FromBytes(text).Encoded()
}

// A Cell has a directory in cells.tar, which holds its stack, its lock and the local files that it names.
type Cell struct {
	Name string `json:"name"`
	// Files gives a number, counting from 1, to each path in the stack. The path's content is under files/NUMBER.
	Files map[string]int `json:"files,omitempty"`
	// Copies has the number of each copy block, and then of each extension whose source is a directory.
	Copies []int `json:"copies,omitempty"`
}

// filePath returns the path in cells.tar of one of the cell's numbered files.
func (c Cell) filePath(number int) string {
	return fmt.Sprintf("/%s/files/%d", c.Name, number)
}

// hashedPath is the key in Cell.Files for a path that has a secret in it.
func hashedPath(path string) string {
	return digest.FromString(path).String()
}

// readIndex decodes and validates the index. path is the bundle's, for messages.
func readIndex(path string, content io.Reader) (Index, error) {
	var index Index
	err := json.NewDecoder(io.LimitReader(content, maxIndexBytes)).Decode(&index)
	// The schema is checked first, because a newer one may be the reason that decoding failed.
	if index.Schema > schema {
		return Index{}, errkind.Usage(
			"%s has bundle schema %d, and stackbuild %s reads schema %d; use the one inside it: tar -xf %s %s",
			path, index.Schema, buildinfo.Version, schema, path, programMember)
	}
	if err != nil {
		return Index{}, corruptError(path, err)
	}
	if len(index.Cells) > stack.MaxCells {
		return Index{}, errkind.Usage("%s is over the limit of %d cells; bundle fewer with --cell",
			path, stack.MaxCells)
	}

	hasDigests := index.CellsDigest.Validate() == nil && index.Program.Validate() == nil
	if index.Schema != schema || len(index.Cells) == 0 || !hasDigests {
		return Index{}, notABundleError(path)
	}
	return index, nil
}

func corruptError(path string, cause any) error {
	return errkind.Usage("%s is corrupt: %v; copy it again, or make it again with `stackbuild bundle`", path, cause)
}

func notABundleError(path string) error {
	return errkind.Usage("%s is not a bundle; give the file that `stackbuild bundle` wrote, uncompressed", path)
}
