package image

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// LineageLabel holds, in a SIF file or a squashfs, the Lineage of the image that it was made from.
const LineageLabel = "stackbuild.image-lineage"

// A Lineage links an image to the images that it contains.
// Image B contains image A if B's BuiltOn holds A's digest or one of A's IDs.
type Lineage struct {
	// IDs are what an image leaves in its copies and in the images built on it.
	IDs []digest.Digest `json:"ids,omitempty"`
	// BuiltOn holds the digests and IDs that were found in the image. It is nil if the image has not been read for them.
	BuiltOn []digest.Digest `json:"built_on,omitzero"`
}

// Lineage returns what the image's configuration shows of its origin.
//
// Layers identify a build exactly. An input hash does not, since a bad build shares it with its clean rebuild.
// So the hash links two images only where one of them has been flattened and has no record of its layers.
func (i *Image) Lineage() Lineage {
	labels := i.Config.Config.Labels
	inputHash := digest.Digest(labels[InputHashLabel])
	// Every image that shows its layers has this in place of the hash. Only a file that cannot show them has it as an ID.
	anyBuild := digest.FromString("any build of " + inputHash.String())

	// The configuration is the same in a copy whose layers are compressed differently.
	config := i.Manifest.Config.Digest
	ids := []digest.Digest{config}
	builtOn := []digest.Digest{config, digest.Digest(labels[SourceDigestLabel])}

	chain := identity.ChainIDs(slices.Clone(i.Config.RootFS.DiffIDs))
	if len(chain) > 0 {
		ids = append(ids, chain[len(chain)-1])
		builtOn = append(builtOn, chain[:len(chain)-1]...)
	}
	lastLayer, isLastStep := i.lastBuiltLayer()
	if lastLayer >= 0 && inputHash != "" {
		thisBuild := digest.FromString(inputHash.String() + " " + chain[lastLayer].String())
		builtOn = append(builtOn, thisBuild, anyBuild)
		if isLastStep {
			ids = append(ids, thisBuild, inputHash)
		}
	}

	var source Lineage
	isRecorded := json.Unmarshal([]byte(labels[LineageLabel]), &source) == nil
	builtOn = append(builtOn, source.BuiltOn...)
	switch {
	case i.MadeFrom() == "":
		builtOn = append(builtOn, slices.DeleteFunc(source.IDs, func(id digest.Digest) bool { return id == inputHash })...)
	case isRecorded:
		ids = append(ids, source.IDs...)
	case inputHash != "":
		ids = append(ids, inputHash, anyBuild)
	}

	if !slices.Contains(builtOn, anyBuild) {
		builtOn = append(builtOn, inputHash)
	}
	return Lineage{IDs: DigestSet(ids), BuiltOn: DigestSet(builtOn)}
}

// lastBuiltLayer returns the index of the layer with which stackbuild finished the image or its base, and whether no step followed.
// The index is -1 if there is no such layer, or if it has been merged with others.
func (i *Image) lastBuiltLayer() (index int, isLastStep bool) {
	isFinish := func(step ocispec.History) bool { return step.CreatedBy == HistoryPrefix+"manifest" }
	index = -1
	layers := 0
	for _, step := range i.Config.History {
		isLastStep = isFinish(step)
		if isFinish(step) && step.EmptyLayer {
			index = -1
		} else if isFinish(step) {
			index = layers
		}
		if !step.EmptyLayer {
			layers++
		}
	}
	if layers != len(i.Config.RootFS.DiffIDs) {
		return -1, false
	}
	return index, isLastStep
}

// DigestSet returns the valid digests of a list, sorted and once each. The result is never nil.
func DigestSet(digests []digest.Digest) []digest.Digest {
	set := []digest.Digest{}
	for _, each := range digests {
		if each.Validate() == nil {
			set = append(set, each)
		}
	}
	slices.Sort(set)
	return slices.Compact(set)
}
